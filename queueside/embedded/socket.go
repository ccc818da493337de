package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/txgate/txgate/queueside"
)

// A running store writes a backup to whoever connects to its socket. Only the
// owner of the data, who could read the files anyway, can enter its directory.
const (
	socketDirectory = "private"
	socketName      = "backup.sock"
	// maxSocketPath is the least that the systems allow.
	maxSocketPath = 103
	// backupPatience cuts off a reader that stalls, since the file grows for as
	// long as a backup keeps pages from being reused.
	backupPatience = time.Minute
)

// withSocketPath names the socket in a way that fits an address.
func withSocketPath(root string, use func(path string) error) error {
	path := filepath.Join(root, socketDirectory, socketName)
	if len(path) <= maxSocketPath || runtime.GOOS != "linux" {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}

func (s *Store) serveBackups(ctx context.Context) error {
	private := s.dir.path(socketDirectory)
	if err := errors.Join(os.MkdirAll(private, 0o700), os.Chmod(private, 0o700)); err != nil {
		return err
	}
	remove := func() { _ = os.Remove(filepath.Join(private, socketName)) }
	remove() // A killed process leaves it behind.
	var listener *net.UnixListener
	if err := withSocketPath(s.dir.root, func(path string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		return err
	}); err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	s.background.Go(func() {
		defer remove()
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				s.background.Go(func() { s.serveBackup(ctx, conn) })
			} else if ctx.Err() == nil {
				time.Sleep(watchInterval) // Out of descriptors, most likely.
			}
		}
	})
	return nil
}

func (s *Store) serveBackup(ctx context.Context, conn net.Conn) {
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := s.writeBackup(impatient{conn}); err != nil {
		s.log.Warn("a backup was not completed", "error", err)
	} else {
		s.log.Info("a backup was read")
	}
}

// writeBackup holds up the writer only while it takes its snapshot.
func (s *Store) writeBackup(w io.Writer) error {
	s.space.snapshots.Add(1)
	defer s.space.snapshots.Add(-1)

	s.mu.Lock()
	var v *view
	frozen, active, err := s.frozen, s.active.Clone(), s.err
	if err == nil {
		v, err = s.tree.view()
	}
	s.mu.Unlock()

	var state treeState
	if err == nil {
		defer v.close()
		state, err = v.state()
	}
	if err != nil {
		return writeArchive(w, 0, func(visitor) error { return err })
	}
	all := newSnapshot(v, state.records, frozen, active)
	return writeArchive(w, all.estimate(), func(visit visitor) error { return withRemedy(all.each(visit, stopAtDamage)) })
}

type impatient struct{ conn net.Conn }

func (w impatient) Write(b []byte) (int, error) {
	if err := w.conn.SetWriteDeadline(time.Now().Add(backupPatience)); err != nil {
		return 0, err
	}
	return w.conn.Write(b)
}

// backupRunning copies a running store's backup, checking it on the way.
func backupRunning(root string, w io.Writer, progress Progress) (Summary, error) {
	var conn net.Conn
	if err := withSocketPath(root, func(path string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: path, Net: "unix"})
		return err
	}); err != nil {
		return Summary{}, fmt.Errorf("%w, which does not answer; try again when it has started or finished: %w", ErrInUse, err)
	}
	defer func() { _ = conn.Close() }()
	summary, err := VerifyBackup(io.TeeReader(conn, w), progress)
	// The socket damages nothing, so the stream must have ended early.
	if errors.Is(err, queueside.ErrDamaged) || errors.Is(err, ErrNotBackup) {
		err = fmt.Errorf("the gateway stopped, or had to wait more than %v for this reader; try again", backupPatience)
	}
	return summary, err
}
