package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	jsonType = "application/json"
	// transferTime bounds the reading of a request, and the writing of an answer.
	transferTime = time.Minute
	challenge    = `Basic realm="txgate", charset="UTF-8"`
)

// jsonOptions keep a name that is not UTF-8 from spoiling a whole answer.
var jsonOptions = json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.Deterministic(true))

// Problem is the body of every error but a refused command, which has its reply.
type Problem struct {
	Status int    `json:"status"`
	Reason string `json:"error" doc:"The cause and the remedy."`
}

func (p *Problem) Error() string { return p.Reason }

func problemf(status int, format string, args ...any) error {
	return &Problem{Status: status, Reason: fmt.Sprintf(format, args...)}
}

// fail reports an error. One that is no Problem came from the store.
func (c *call) fail(err error) {
	var p *Problem
	if !errors.As(err, &p) {
		if errors.Is(err, context.DeadlineExceeded) {
			err = errors.New("the store did not answer in time")
		}
		p = &Problem{Status: http.StatusServiceUnavailable, Reason: fmt.Sprintf("The request may not have run: %v. Try again.", err)}
	}
	writeJSON(c.w, p.Status, p)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	text, _ := json.Marshal(body, jsonOptions) // Our own types always encode.
	write(w, status, jsonType, append(text, '\n'))
}

func write(w http.ResponseWriter, status int, mediaType string, body []byte) {
	header := w.Header()
	header.Set("Content-Type", mediaType)
	switch status {
	case http.StatusUnauthorized:
		header.Set("WWW-Authenticate", challenge)
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		header.Set("Retry-After", "1")
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTime))
	w.WriteHeader(status)
	_, _ = w.Write(body) // A caller that has gone needs no answer.
}
