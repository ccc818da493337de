//go:build !linux

package servertest

import (
	"errors"
	"os/exec"
	"syscall"
)

func tieToParent(*exec.Cmd, syscall.Signal, *account) {}

func detach(*exec.Cmd) {}

// Pause needs Linux.
func (s *Server) Pause() error { return errors.ErrUnsupported }

// Resume needs Linux.
func (s *Server) Resume() error { return errors.ErrUnsupported }
