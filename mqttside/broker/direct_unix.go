//go:build unix

package broker

import (
	"net"
	"syscall"
)

// directWriter writes what a TCP socket takes without waiting. For a lone
// client, that saves waking a goroutine for every reply.
type directWriter struct {
	socket  syscall.RawConn
	attempt func(fd uintptr) bool
	data    []byte
	written int
}

// newDirectWriter returns nil unless the stream is plain TCP.
func newDirectWriter(stream net.Conn) *directWriter {
	tcp, plain := stream.(*net.TCPConn)
	if !plain {
		return nil
	}
	socket, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	w := &directWriter{socket: socket}
	w.attempt = func(fd uintptr) bool {
		w.written, _ = syscall.Write(int(fd), w.data)
		return true
	}
	return w
}

// write leaves any error for the blocking write of the rest to find.
func (w *directWriter) write(data []byte) int {
	w.data, w.written = data, 0
	_ = w.socket.Write(w.attempt)
	w.data = nil
	return max(0, w.written)
}
