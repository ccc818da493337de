package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
)

// acceptPause is the wait after a failed accept, such as for want of descriptors.
const acceptPause = 100 * time.Millisecond

// Start opens the listeners of the config, once the manager has started, and
// returns their URLs.
func (b *Broker) Start(ctx context.Context) (urls []string, err error) {
	settings := b.gateway.Config.MQTT.Listen
	for _, setting := range settings {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", setting.Address)
		if err != nil {
			b.closeListeners()
			return nil, fmt.Errorf("cannot listen on %s: %w; stop what uses that address, or change mqtt.listen", setting, err)
		}
		b.listeners = append(b.listeners, listener)
		setting.Address = listener.Addr().String()
		urls = append(urls, setting.String())
	}
	for i, listener := range b.listeners {
		b.running.Go(func() { b.accept(listener, settings[i]) })
	}
	return urls, nil
}

func (b *Broker) closeListeners() {
	for _, listener := range b.listeners {
		_ = listener.Close()
	}
}

func (b *Broker) accept(listener net.Listener, setting configs.Listener) {
	for failing := false; ; {
		socket, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			if !failing {
				b.gateway.Log.Error("connections cannot be accepted for now; check the limit on open files", "listener", setting.String(), "error", err)
			}
			time.Sleep(acceptPause)
		default:
			b.take(socket, setting)
		}
		failing = err != nil
	}
}

// take serves a new socket, unless too many have yet to log in.
func (b *Broker) take(socket net.Conn, setting configs.Listener) {
	c := newConn(b, socket)
	b.counters.accepted.Add(1)
	if refusal := b.enterLobby(c); refusal != nil {
		c.refused("connection", refusal)
		_ = socket.Close()
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		b.leaveLobby(c)
		_ = socket.Close()
		return
	}
	b.sockets[c] = struct{}{}
	b.running.Go(func() {
		c.serve(setting)
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.sockets, c)
	})
}

// open makes the TLS and WebSocket handshakes that the listener calls for.
func (c *conn) open(setting configs.Listener) (stream net.Conn, certName string, err error) {
	stream = c.socket
	if setting.Secure() {
		secure := tls.Server(stream, c.b.tls)
		if err := secure.HandshakeContext(c.b.ctx); err != nil {
			if !errors.Is(err, io.EOF) {
				c.refused("TLS handshake", queueside.Refuse(queueside.NotAuthenticated, "%v. Check that the client uses TLS, and both sides' certificates.", err))
			}
			return nil, "", err
		}
		state := secure.ConnectionState()
		stream, certName = secure, configs.CertName(&state)
	}
	if setting.WebSocket() {
		stream, err = c.upgrade(stream, setting)
	}
	return stream, certName, err
}
