package soap

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/txgate/txgate/configs"
)

// Client posts messages. It follows no redirect and uses no proxy, so it
// contacts only the URLs that it is given. It is safe for concurrent use.
type Client struct {
	http     http.Client
	maxReply int64
}

// NewClient returns a client that reads replies of up to maxReply bytes.
func NewClient(config *tls.Config, maxReply int64) *Client {
	return &Client{maxReply: maxReply, http: http.Client{
		Transport:     &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Post sends a message to a URL, whose user and password go as HTTP Basic. It
// returns the reply, or nil for an empty one. A fault comes as a *Fault error,
// together with the reply that carried it. Only the context limits the wait.
func (c *Client) Post(ctx context.Context, address string, message *Envelope) (*Envelope, error) {
	reply, err := c.post(ctx, address, message)
	if err != nil {
		// Its own text would repeat the URL, with the query.
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		err = fmt.Errorf("%s: %w", configs.RedactURL(address), err)
	}
	return reply, err
}

func (c *Client) post(ctx context.Context, address string, message *Envelope) (*Envelope, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(message.Bytes()))
	if err != nil {
		return nil, err
	}
	if action := strconv.Quote(message.Action); message.Version == SOAP11 {
		request.Header.Set("Content-Type", message.ContentType())
		request.Header.Set("SOAPAction", action)
	} else {
		request.Header.Set("Content-Type", message.ContentType()+"; action="+action)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, c.maxReply))
	if err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	accepted := response.StatusCode/100 == 2
	if accepted && len(data) == 0 {
		return nil, nil
	}
	reply, unreadable := Parse(data, ParseMediaType(response.Header.Get("Content-Type")))
	if fault := ReadFault(reply.Body); unreadable == nil && fault != nil {
		return reply, fault
	}
	switch {
	case !accepted:
		return nil, fmt.Errorf("the answer is HTTP %s", response.Status)
	case unreadable != nil:
		return nil, fmt.Errorf("the answer is not a SOAP message: %s", unreadable.Reason)
	}
	return reply, nil
}

// Close ends the connections that are idle.
func (c *Client) Close() { c.http.CloseIdleConnections() }
