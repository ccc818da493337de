package servertest

import (
	"os/exec"
	"syscall"
)

// tieToParent has the child get a signal when we die, and run as owner if not nil.
func tieToParent(cmd *exec.Cmd, signal syscall.Signal, owner *account) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: signal}
	if owner != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(owner.uid), Gid: uint32(owner.gid)}
	}
}

// detach keeps signals meant for our process group from the child.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// Pause freezes the server's main process until Resume.
func (s *Server) Pause() error { return s.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Server) Resume() error { return s.Signal(syscall.SIGCONT) }
