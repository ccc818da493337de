package servertest

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// Patience bounds every wait. It is long because it only matters on failure.
const Patience = 2 * time.Minute

// Server is a child process that can be stopped, killed and started again. On
// Linux it dies with this process. Its methods are safe for concurrent use.
type Server struct {
	// Args is the program and its arguments. Env adds to our environment.
	Args, Env []string
	// Dir is the working directory. Close removes it.
	Dir string
	// Addr is the host:port of the main listener.
	Addr string
	// ReadyLine is part of the line that the server prints once it serves. If
	// it is empty, the server is ready when Addr accepts a connection.
	ReadyLine string
	// Log has its standard output and error.
	Log Log

	stopSignal, killSignal syscall.Signal
	owner                  *account
	helper                 *Server // closed with this one

	mu  sync.Mutex
	run *run
}

// run is one life of a server.
type run struct {
	process *os.Process
	exited  chan struct{}
	err     error // set before exited is closed
}

// account is a user for a child to run as.
type account struct{ uid, gid int }

func (s *Server) base() *Server { return s }

func (s *Server) current() *run {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.run
}

// Start starts the server, at first or after Stop or Kill, and waits until it serves.
func (s *Server) Start() error {
	if s.Running() {
		return fmt.Errorf("%s is already running", s.Args[0])
	}
	offset := s.Log.Len()
	if err := s.spawn(); err != nil {
		return err
	}
	var err error
	if s.ReadyLine != "" {
		_, err = s.WaitLog(offset, s.ReadyLine)
	} else {
		err = s.waitListening()
	}
	if err != nil {
		s.Kill()
		return fmt.Errorf("%w; it printed:\n%s", err, s.Log.Tail())
	}
	return nil
}

func (s *Server) spawn() error {
	cmd := exec.Command(s.Args[0], s.Args[1:]...)
	cmd.Dir, cmd.Env = s.Dir, append(os.Environ(), s.Env...)
	cmd.Stdout, cmd.Stderr = &s.Log, &s.Log
	cmd.WaitDelay = 5 * time.Second
	tieToParent(cmd, cmp.Or(s.killSignal, syscall.SIGKILL), s.owner)

	r := &run{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		r.process = cmd.Process
		started <- err
		if err == nil {
			r.err = cmd.Wait()
			close(r.exited)
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.run = r
	return nil
}

func (s *Server) waitListening() error {
	r, deadline := s.current(), time.After(Patience)
	for {
		conn, err := net.Dial("tcp", s.Addr)
		if err == nil {
			return conn.Close()
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-r.exited:
			return fmt.Errorf("%s ended (%v) before it listened", s.Args[0], r.err)
		case <-deadline:
			return fmt.Errorf("%s does not listen: %w", s.Args[0], err)
		}
	}
}

// WaitLog returns the first line past an offset of the log that contains every
// part, waiting for it as long as the server runs.
func (s *Server) WaitLog(offset int, parts ...string) (string, error) {
	r, deadline := s.current(), time.After(Patience)
	for {
		wasRunning := s.Running()
		line, grown := s.Log.find(&offset, parts)
		if grown == nil {
			return line, nil
		}
		if !wasRunning {
			return "", fmt.Errorf("%s ended (%v) without printing %q", s.Args[0], r.err, parts)
		}
		select {
		case <-grown:
		case <-r.exited:
		case <-deadline:
			return "", fmt.Errorf("%s did not print %q within %v", s.Args[0], parts, Patience)
		}
	}
}

// Running reports whether the process is alive.
func (s *Server) Running() bool {
	r := s.current()
	if r == nil {
		return false
	}
	select {
	case <-r.exited:
		return false
	default:
		return true
	}
}

// PID is the process id of the latest start.
func (s *Server) PID() int { return s.current().process.Pid }

// Signal sends the process a signal.
func (s *Server) Signal(signal os.Signal) error { return s.current().process.Signal(signal) }

// Wait waits for the process to end, and returns an error unless its status was 0.
func (s *Server) Wait() error {
	r := s.current()
	select {
	case <-r.exited:
		return r.err
	case <-time.After(Patience):
		_ = r.process.Kill()
		<-r.exited
		return errors.New(s.Args[0] + " did not end, and was killed")
	}
}

// Stop asks for a clean stop, and returns what Wait does.
func (s *Server) Stop() error {
	_ = s.Signal(cmp.Or(s.stopSignal, syscall.SIGTERM))
	return s.Wait()
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	if s.Running() {
		_ = s.Signal(cmp.Or(s.killSignal, syscall.SIGKILL))
		_ = s.Wait()
	}
}

// Restart kills the server if it runs, and starts it on the same data and ports.
func (s *Server) Restart() error {
	s.Kill()
	return s.Start()
}

// Close kills the server and removes its directory.
func (s *Server) Close() {
	s.Kill()
	if s.helper != nil {
		s.helper.Close()
	}
	_ = os.RemoveAll(s.Dir)
}

// launch is the first Start, which leaves nothing behind if it fails.
func (s *Server) launch() error {
	err := s.Start()
	if err != nil {
		s.Close()
	}
	return err
}
