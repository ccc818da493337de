package load

import (
	"context"
	"net"
)

// Dial opens a TCP connection that is closed when ctx ends. That frees a blocked
// client without the cost of a deadline on every read.
func Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}
