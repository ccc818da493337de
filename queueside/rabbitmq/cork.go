package rabbitmq

import (
	"net"
	"sync"
)

// corkBytes is small, so that the broker works while the rest is being written.
const corkBytes = 16 << 10

// corkedConn gathers writes while it is corked. The library makes a system call
// for each message, which costs both sides more than the message does.
type corkedConn struct {
	net.Conn

	mu     sync.Mutex // guards the rest
	corked bool
	held   []byte
}

func (c *corkedConn) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.corked {
		return c.Conn.Write(b)
	}
	if c.held = append(c.held, b...); len(c.held) >= corkBytes {
		return len(b), c.flush()
	}
	return len(b), nil
}

// together sends what write writes in few system calls. It must await no answer.
func (c *corkedConn) together(write func() error) error {
	c.mu.Lock()
	c.corked = true
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = false
	if err := c.flush(); err != nil {
		return err
	}
	return err
}

func (c *corkedConn) flush() error {
	_, err := c.Conn.Write(c.held)
	c.held = c.held[:0]
	return err
}
