package servertest

import (
	"bytes"
	"sync"
)

// Log collects what a server prints, over all its restarts.
type Log struct {
	mu    sync.Mutex
	text  []byte
	grown chan struct{} // closed by the next write
}

// Write appends to the log.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return len(p), nil
}

// Len is the size of the log so far: an offset from which to wait for new lines.
func (l *Log) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.text)
}

// String returns the whole log.
func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

// Tail returns as much of the end as is worth showing with a failure.
func (l *Log) Tail() string {
	text := l.String()
	return text[max(0, len(text)-16<<10):]
}

// find returns the first whole line past *offset that has every part. If there
// is none, it advances *offset and returns a channel that signals more to read.
func (l *Log) find(offset *int, parts []string) (string, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
lines:
	for {
		line, _, whole := bytes.Cut(l.text[*offset:], []byte("\n"))
		if !whole {
			break
		}
		*offset += len(line) + 1
		for _, part := range parts {
			if !bytes.Contains(line, []byte(part)) {
				continue lines
			}
		}
		return string(line), nil
	}
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return "", l.grown
}
