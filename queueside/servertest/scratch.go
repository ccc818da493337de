package servertest

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
)

// held keeps alive, until the process ends, what the collector would close.
var held struct {
	sync.Mutex
	closers []io.Closer
}

func hold(c io.Closer) {
	held.Lock()
	defer held.Unlock()
	held.closers = append(held.closers, c)
}

// FreeAddr returns a loopback TCP address that stays free while its server
// restarts. The port lies below the range given to outgoing connections, and
// holding the UDP port of the same number keeps other test processes off it.
func FreeAddr() string {
	const lowest, count = 12000, 20000
	var err error
	for range count {
		addr := "127.0.0.1:" + strconv.Itoa(lowest+rand.IntN(count))
		var claim net.PacketConn
		if claim, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", addr); err != nil {
			_ = claim.Close()
			continue
		}
		_ = probe.Close()
		hold(claim)
		return addr
	}
	panic(fmt.Sprintf("no free port on loopback: %v", err))
}

// Port returns the port of a host:port address.
func Port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}

// TempDir makes a directory under parent ("" for the system's temporary one)
// that is removed when this process ends, however it ends.
func TempDir(parent, name string) (string, error) {
	dir, err := os.MkdirTemp(parent, "txgate-"+name+"-")
	if err != nil {
		return "", err
	}
	// The pause lets servers die first. Without a shell the directory stays.
	sweeper := exec.Command("sh", "-c", `read -r _; sleep 1; rm -rf -- "$0"`, dir)
	detach(sweeper)
	if lifeline, err := sweeper.StdinPipe(); err == nil && sweeper.Start() == nil {
		hold(lifeline)
	}
	return dir, nil
}

var scratch = sync.OnceValues(func() (string, error) {
	dir, err := TempDir("", "servers")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o711) // PostgreSQL may run as another user.
})

// serverDir makes a server's directory and fills it with files.
func serverDir(name string, files map[string]string) (string, error) {
	parent, err := scratch()
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, name)
	if err != nil {
		return "", err
	}
	for file, content := range files {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	return dir, nil
}
