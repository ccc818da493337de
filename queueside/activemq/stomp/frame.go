// Package stomp is the framing of STOMP 1.2, as ActiveMQ Classic speaks it.
package stomp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The most that ActiveMQ reads. It ends a connection that sends more.
const (
	MaxHeaders    = 1000
	MaxHeaderLine = 10 << 10
)

// maxHeadBytes bounds the command and headers of a frame that is read. Each header
// counts headerCost more than its text, for its place in the list.
const maxHeadBytes, headerCost = 16 << 20, 64

// Header is one line of a frame. ActiveMQ escapes values but not names, so a
// name must hold no colon or line end.
type Header struct{ Name, Value string }

// Frame is a command with its headers and body.
type Frame struct {
	Command string
	Headers []Header
	Body    []byte
}

// Get returns the value of the first header of that name, or "".
func (f *Frame) Get(name string) string {
	for _, h := range f.Headers {
		if h.Name == name {
			return h.Value
		}
	}
	return ""
}

// Error is what an ERROR frame says.
type Error struct {
	Message string
	// Exception is the class of the Java exception, if the broker named one.
	Exception string
}

func (e *Error) Error() string { return "the broker said: " + e.Message }

// Err returns an *Error for an ERROR frame, and otherwise nil.
func (f *Frame) Err() error {
	if f.Command != "ERROR" {
		return nil
	}
	exception, _, _ := bytes.Cut(f.Body, []byte(":"))
	return &Error{Message: f.Get("message"), Exception: string(exception)}
}

var (
	escaper   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, ":", `\c`)
	unescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\c`, ":")
)

// Len is the length of the header's line as it is written.
func (h Header) Len() int { return len(h.Name) + 1 + len(escaper.Replace(h.Value)) }

// writeHead writes all that comes before a body of the given size, or before no
// body if that is negative. A bufio.Writer keeps its error for Flush.
func writeHead(w *bufio.Writer, command string, headers []Header, size int64) {
	b := append(append(w.AvailableBuffer(), command...), '\n')
	for _, h := range headers {
		b = append(append(b, h.Name...), ':')
		b = append(append(b, escaper.Replace(h.Value)...), '\n')
	}
	if size >= 0 {
		b = append(strconv.AppendInt(append(b, "content-length:"...), size, 10), '\n')
	}
	_, _ = w.Write(append(b, '\n'))
}

// ErrTooLarge means that a frame is larger than its reader allows.
var ErrTooLarge = errors.New("a STOMP frame is too large")

// readFrame reads the next frame, passing over heartbeats.
func readFrame(r *bufio.Reader, maxBody int64) (*Frame, error) {
	f := &Frame{}
	for left := int64(maxHeadBytes); ; {
		line, err := readUntil(r, '\n', left)
		if err != nil {
			return nil, err
		}
		text := string(bytes.TrimSuffix(line, []byte("\r")))
		switch {
		case f.Command == "":
			f.Command = text
		case text == "":
			f.Body, err = readBody(r, f.Get("content-length"), maxBody)
			return f, err
		default:
			name, value, _ := strings.Cut(text, ":")
			if strings.Contains(value, `\`) {
				value = unescaper.Replace(value)
			}
			f.Headers = append(f.Headers, Header{name, value})
			left -= int64(len(text)) + headerCost
		}
	}
}

func readBody(r *bufio.Reader, length string, limit int64) ([]byte, error) {
	if length == "" {
		body, err := readUntil(r, 0, limit)
		return bytes.Clone(body), err
	}
	size, err := strconv.ParseInt(length, 10, 64)
	if err != nil || size < 0 {
		return nil, fmt.Errorf("a STOMP frame has the content-length %q", length)
	}
	if size > limit {
		return nil, fmt.Errorf("%w: its body has %d bytes, and the limit is %d", ErrTooLarge, size, limit)
	}
	// The buffer grows with what arrives, not with what is claimed.
	body := bytes.NewBuffer(make([]byte, 0, min(size, bufferBytes)+1+bytes.MinRead))
	if _, err := io.CopyN(body, r, size+1); err != nil {
		return nil, err
	}
	if body.Bytes()[size] != 0 {
		return nil, errors.New("a STOMP frame is longer than its content-length")
	}
	return body.Bytes()[:size], nil
}

// readUntil returns the bytes before a delimiter, valid until the next read.
func readUntil(r *bufio.Reader, delimiter byte, limit int64) ([]byte, error) {
	var long []byte
	for {
		piece, err := r.ReadSlice(delimiter)
		if int64(len(long)+len(piece))-1 > limit {
			return nil, ErrTooLarge
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			long = append(long, piece...)
			continue
		}
		if err != nil {
			return nil, err
		}
		if long != nil {
			piece = append(long, piece...)
		}
		return piece[:len(piece)-1], nil
	}
}
