package broker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
)

const maxUpgradeBytes = 32 << 10

var (
	errNotWebSocket = errors.New("not a WebSocket handshake")
	errWrongPath    = errors.New("no MQTT at this path")
)

// upgrade makes the WebSocket handshake. It reads the one request itself, so
// that these connections have the same caps and deadline as any other.
func (c *conn) upgrade(stream net.Conn, setting configs.Listener) (net.Conn, error) {
	reader := bufio.NewReader(io.LimitReader(stream, maxUpgradeBytes))
	if first, err := reader.Peek(1); err == nil && first[0] != http.MethodGet[0] {
		// Waiting for the end of a line that never comes would look like a hang.
		c.refused("WebSocket", queueside.Refuse(queueside.BadCommand, "It is not a WebSocket handshake. Check the client's scheme against the listener's."))
		return nil, errNotWebSocket
	}
	request, err := http.ReadRequest(reader)
	if err != nil {
		return nil, err
	}
	response := &upgradeResponse{stream: stream, reader: reader, header: http.Header{}}
	if setting.Path != "" && strings.TrimSuffix(request.URL.Path, "/") != setting.Path {
		http.Error(response, errWrongPath.Error(), http.StatusNotFound)
		c.refused("WebSocket", queueside.Refuse(queueside.BadCommand, "The path %.100q is not the listener's. Use %s.", request.URL.Path, setting.Path))
		return nil, errWrongPath
	}
	// An Origin that equals the Host is let in, since client libraries send one.
	// So would be a site that has pointed its own name at this machine.
	host := (&url.URL{Host: request.Host}).Hostname()
	if configs.Loopback(setting.Address) && !configs.Loopback(net.JoinHostPort(host, "0")) {
		request.Host = stream.LocalAddr().String()
	}
	socket, err := websocket.Accept(response, request, &websocket.AcceptOptions{
		Subprotocols: []string{"mqtt", "mqttv3.1"}, OriginPatterns: c.b.gateway.Config.MQTT.Origins,
	})
	if err != nil {
		c.refused("WebSocket", queueside.Refuse(queueside.NotAuthenticated, "%.300v. A page of another site needs its origin in mqtt.origins.", err))
		return nil, err
	}
	return websocket.NetConn(context.Background(), socket, websocket.MessageBinary), nil
}

// upgradeResponse is the http.ResponseWriter of a handshake. A failure to write
// shows at the next read.
type upgradeResponse struct {
	stream net.Conn
	reader *bufio.Reader
	header http.Header
}

func (r *upgradeResponse) Header() http.Header { return r.header }

func (r *upgradeResponse) Write(body []byte) (int, error) { return r.stream.Write(body) }

func (r *upgradeResponse) WriteHeader(status int) {
	var head strings.Builder
	fmt.Fprintf(&head, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status))
	_ = r.header.Write(&head)
	_, _ = io.WriteString(r.stream, head.String()+"\r\n")
}

func (r *upgradeResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return r.stream, bufio.NewReadWriter(r.reader, bufio.NewWriter(r.stream)), nil
}
