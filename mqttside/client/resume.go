package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"

	"github.com/txgate/txgate/gateway/wire"
)

// Resume is Do for a large message whose upload must outlive this process. Each
// call with the same name sends only what the gateway lacks, and the message
// commits once. The message, Options.Name and Options.FragmentBytes must be the
// same each time, and the name must never be used for another message.
//
// A Stream must be able to seek. Progress is told only of the end.
func (c *Client) Resume(ctx context.Context, name string, op Operation) (err error) {
	u := &upload{client: c, op: &op, msg: name, source: op.message.Stream, buffer: make([]byte, c.options.FragmentBytes)}
	if u.source == nil {
		u.source = bytes.NewReader(op.message.Body)
	}
	if u.open(); u.seeker == nil || op.destination.Verb == wire.Call {
		return errors.New("only a put, publish or multicast from a Body or a Stream that can seek can be resumed; use Do")
	}
	defer func() { c.outbox.abandon(err, u.inFlight...) }()

	// The last part goes first, and its reply lists the gaps.
	hash := sha256.New()
	for part := uint32(1); ; part++ {
		body, last, err := u.read()
		if err != nil {
			return err
		}
		hash.Write(body)
		if last {
			_, err = u.complete(ctx, u.lastFragment(part, body, hash.Sum(nil)))
			return err
		}
		u.stored += int64(len(body))
	}
}
