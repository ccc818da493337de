package call

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/net/http/httpguts"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
)

// service is a configured server, and how to speak to it.
type service struct {
	*configs.Service
	name, address string
	udp           bool
	web           *http.Client
	// exchange is set if each call has a connection and one answer of its own.
	exchange func(ctx context.Context, call *queueside.Message, body []byte) (*queueside.Message, error)
}

func newService(name string, settings *configs.Service) (*service, error) {
	u, err := url.Parse(settings.URL)
	if err != nil {
		return nil, fmt.Errorf("services.%s.url is not a URL", name)
	}
	s := &service{Service: settings, name: name, address: u.Host, udp: u.Scheme == "udp"}
	switch {
	case u.Scheme == "tcp" && s.Framing == configs.FramingClose:
		s.exchange = s.exchangeUntilClose
	case u.Scheme == "http" || u.Scheme == "https":
		secure, err := s.TLS.Load()
		if err != nil {
			return nil, err
		}
		const idleConnections = 64
		// No proxy and no redirect: only the configured address is ever reached.
		s.exchange, s.web = s.exchangeHTTP, &http.Client{
			Transport:     &http.Transport{TLSClientConfig: secure, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: s.Timeout, MaxResponseHeaderBytes: 64 << 10},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
	}
	return s, nil
}

// check refuses a call that the service's framing cannot carry.
func (s *service) check(call *queueside.Message) *queueside.Refusal {
	switch {
	case s.web != nil && !httpguts.ValidHeaderFieldValue(call.Type):
		return queueside.Refuse(queueside.BadCommand, "The type cannot be an HTTP header. Remove its control characters.")
	case s.exchange != nil:
	case s.udp && call.Size() > maxDatagram:
		return queueside.Refuse(queueside.TooLarge, "The service takes UDP, which carries at most %d bytes. Send less.", maxDatagram)
	case s.udp:
	case s.Framing == configs.FramingLength && s.LengthBytes == 2 && call.Size() > math.MaxUint16:
		return queueside.Refuse(queueside.TooLarge, "The service takes at most %d bytes. Send less.", math.MaxUint16)
	case s.Framing == configs.FramingLines && bytes.ContainsRune(bytes.TrimSuffix(call.Body, newline), '\n'):
		return queueside.Refuse(queueside.BadCommand, "The service takes one line for each call. Send the lines as separate calls.")
	}
	return nil
}

var newline = []byte("\n")

func (s *service) frame(body []byte) []byte {
	switch {
	case s.udp:
		return body
	case s.Framing == configs.FramingLines:
		return slices.Concat(bytes.TrimSuffix(body, newline), newline)
	default:
		return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(body)))[4-s.LengthBytes:], body)
	}
}

func (s *service) tooLong() error {
	return fmt.Errorf("the answer exceeds the service's max_answer of %s", s.MaxAnswer)
}

// unframe reads one answer from a TCP connection.
func (s *service) unframe(r *bufio.Reader) ([]byte, error) {
	if s.Framing == configs.FramingLines {
		return s.readLine(r)
	}
	var prefix [4]byte
	if _, err := io.ReadFull(r, prefix[4-s.LengthBytes:]); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(prefix[:]))
	if length > int64(s.MaxAnswer) {
		return nil, s.tooLong()
	}
	body, err := io.ReadAll(io.LimitReader(r, length))
	if err == nil && int64(len(body)) < length {
		err = io.ErrUnexpectedEOF
	}
	return body, err
}

// readLine takes a last line without its line feed for whole only if the server
// closed the connection cleanly.
func (s *service) readLine(r *bufio.Reader) (line []byte, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull) && int64(len(line)) <= int64(s.MaxAnswer)+1; {
		var piece []byte
		piece, err = r.ReadSlice('\n')
		line = append(line, piece...)
	}
	if errors.Is(err, io.EOF) && len(line) > 0 {
		err = nil
	}
	if line = bytes.TrimSuffix(bytes.TrimSuffix(line, newline), []byte("\r")); int64(len(line)) > int64(s.MaxAnswer) {
		return nil, s.tooLong()
	}
	return line, err
}

func (s *service) readAnswer(r io.Reader) (*queueside.Message, error) {
	body, err := io.ReadAll(io.LimitReader(r, int64(s.MaxAnswer)+1))
	if int64(len(body)) > int64(s.MaxAnswer) {
		return nil, backoff.Permanent(s.tooLong())
	}
	if err != nil {
		return nil, err
	}
	return answer(s.name, body), nil
}

func (s *service) exchangeUntilClose(ctx context.Context, _ *queueside.Message, body []byte) (*queueside.Message, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	if _, err := conn.Write(body); err != nil {
		return nil, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite() // A failure shows in the read.
	}
	return s.readAnswer(conn)
}

func (s *service) exchangeHTTP(ctx context.Context, call *queueside.Message, body []byte) (*queueside.Message, error) {
	request, err := http.NewRequestWithContext(ctx, s.Method, s.URL, bytes.NewReader(body))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	request.Header.Set("Content-Type", cmp.Or(call.Type, "application/octet-stream"))
	request.Header.Set("Idempotency-Key", strconv.Quote(call.ID.String()))
	response, err := s.web.Do(request)
	if urlErr := (*url.Error)(nil); errors.As(err, &urlErr) {
		return nil, urlErr.Err // The URL's query may hold a secret.
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	msg, err := s.readAnswer(response.Body)
	if err != nil {
		return nil, err
	}
	msg.Props = []queueside.Property{{Name: "status", Value: strconv.Itoa(response.StatusCode)}}
	if kind := response.Header.Get("Content-Type"); len(kind) <= queueside.MaxNameBytes {
		msg.Type = strings.ToValidUTF8(kind, "")
	}
	return msg, nil
}

// brief gives an error's cause without the addresses, which are not a device's business.
func brief(err error) string {
	if opErr := (*net.OpError)(nil); errors.As(err, &opErr) {
		err = opErr.Err
	}
	if dnsErr := (*net.DNSError)(nil); errors.As(err, &dnsErr) {
		return dnsErr.Err
	}
	return err.Error()
}
