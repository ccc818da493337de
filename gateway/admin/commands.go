package admin

import (
	"cmp"
	"io"
	"net/http"
	"strings"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

const (
	// smallCommand is what any request may send. Larger ones need a login, and
	// share readingBytes.
	smallCommand = 64 << 10
	readingBytes = 256 << 20
)

type commandInput struct {
	Client string `path:"client" doc:"Any name. Transactions and remembered ids belong to the user and this name."`
}

type commandInPathInput struct {
	commandInput
	Levels string `path:"levels" doc:"The verb and each key=value, joined by unescaped slashes."`
}

func (d *Door) command(c *call, in commandInput) error {
	return d.execute(c, gateway.Input{Client: in.Client})
}

func (d *Door) commandInPath(c *call, in commandInPathInput) error {
	// The parser decodes each level itself, so %2F must reach it as it came.
	parts := strings.SplitN(c.URL.EscapedPath(), "/", len([]string{"", "api", "commands", "client", "levels"}))
	input := gateway.Input{Client: in.Client, Levels: parts[len(parts)-1]}
	// This is what curl says of every body unless told otherwise.
	if mediaType := c.Header.Get("Content-Type"); mediaType != "application/x-www-form-urlencoded" {
		input.ContentType = mediaType
	}
	return d.execute(c, input)
}

func (d *Door) execute(c *call, in gateway.Input) error {
	in.Sender, in.Door = c.sender, gateway.HTTP
	limit := int64(d.g.Config.Limits.Packet)
	size := c.ContentLength
	if size < 0 {
		size = limit
	}
	if size > smallCommand && in.Principal == nil {
		return errNoLogin
	}
	tooLarge := func() error {
		return problemf(http.StatusRequestEntityTooLarge, "A command has at most %d bytes. Send fragments, or raise limits.packet.", limit)
	}
	if size > limit {
		return tooLarge()
	}
	if size > smallCommand {
		if !d.reading.TryAcquire(size) {
			return problemf(http.StatusServiceUnavailable, "Too many large commands are in progress. Send it again later.")
		}
		defer d.reading.Release(size)
	}
	var err error
	if in.Payload, err = io.ReadAll(io.LimitReader(c.Body, limit+1)); err != nil {
		return problemf(http.StatusBadRequest, "The request broke off: %v. Send it again.", err)
	} else if int64(len(in.Payload)) > limit {
		return tooLarge()
	}
	anonymous := false
	if in.Principal == nil || in.Principal.Name() == access.Anonymous {
		command, _ := wire.ParseUpTo(d.g.Config.Limits.Operations, in.Levels, in.Payload)
		if anonymous = command.User == ""; anonymous && in.Principal == nil {
			return errNoLogin
		}
	}
	reply, err := d.g.Execute(c.Context(), in)
	if err != nil {
		return err
	}
	status, mediaType := statusOf(reply), "text/plain; charset=utf-8"
	if status == http.StatusForbidden && anonymous && !d.g.Config.Open {
		status = http.StatusUnauthorized
	}
	text := reply.Append(nil)
	if reply.JSON {
		mediaType = jsonType
	}
	// A line end suits a terminal, but would become part of a message's body.
	if reply.JSON || reply.Message == nil {
		text = append(text, '\n')
	}
	write(c.w, status, mediaType, text)
	return nil
}

// refusalStatuses has every code that is not a conflict with a transaction's state.
var refusalStatuses = map[queueside.Code]int{
	queueside.BadCommand:        http.StatusBadRequest,
	queueside.Unsupported:       http.StatusBadRequest,
	queueside.NotAuthenticated:  http.StatusUnauthorized,
	queueside.PutNotAllowed:     http.StatusForbidden,
	queueside.PublishNotAllowed: http.StatusForbidden,
	queueside.GetNotAllowed:     http.StatusForbidden,
	queueside.CallNotAllowed:    http.StatusForbidden,
	queueside.NoSuchQueue:       http.StatusNotFound,
	queueside.NoSuchGroup:       http.StatusNotFound,
	queueside.NoSuchService:     http.StatusNotFound,
	queueside.TxUnknown:         http.StatusNotFound,
	queueside.TooLarge:          http.StatusRequestEntityTooLarge,
	queueside.LimitExceeded:     http.StatusTooManyRequests,
	queueside.QueueFull:         http.StatusTooManyRequests,
	queueside.Unavailable:       http.StatusServiceUnavailable,
	queueside.StoreFull:         http.StatusInsufficientStorage,
}

func statusOf(reply *wire.Reply) int {
	switch {
	case reply.Refusal != nil:
		return cmp.Or(refusalStatuses[reply.Refusal.Code], http.StatusConflict)
	case reply.State == queueside.Pending:
		return http.StatusAccepted
	default:
		return http.StatusOK
	}
}
