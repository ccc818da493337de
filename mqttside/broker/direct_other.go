//go:build !unix

package broker

import "net"

// directWriter needs a write that never waits, which only Unix has.
type directWriter struct{}

func newDirectWriter(net.Conn) *directWriter { return nil }

func (*directWriter) write([]byte) int { return 0 }
