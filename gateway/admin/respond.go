package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
)

// Problem is the body of every error but a refused command, which has its reply.
type Problem struct {
	Status int `json:"status"`
	// Reason names the cause and the remedy.
	Reason string `json:"error"`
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
	switch p.Status {
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", `Basic realm="txgate", charset="UTF-8"`)
	case http.StatusServiceUnavailable, http.StatusTooManyRequests:
		c.w.Header().Set("Retry-After", "1")
	}
	writeJSON(c.w, p.Status, p)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A caller that has gone needs no answer.
}
