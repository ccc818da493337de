package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"

	"github.com/txgate/txgate/configs"
)

// commandScript splits text into commands, reading no further than it must, so
// that a person at the keyboard gets each reply before typing on.
type commandScript struct {
	lines   *bufio.Scanner
	afterCR bool
	command []byte
	// decoded is how much of command has been given to Read's caller.
	decoded int
}

func newCommandScript(input io.Reader) *commandScript {
	s := &commandScript{lines: bufio.NewScanner(configs.DecodeText(input))}
	s.lines.Buffer(nil, maxCommandBytes)
	s.lines.Split(s.splitLine)
	return s
}

// splitLine ends a line at LF, CRLF or CR.
func (s *commandScript) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	start := 0
	if s.afterCR && bytes.HasPrefix(data, []byte("\n")) {
		start = 1
	}
	if length := bytes.IndexAny(data[start:], "\r\n"); length >= 0 {
		s.afterCR = data[start+length] == '\r'
		return start + length + 1, data[start : start+length], nil
	}
	if atEOF && len(data) > start {
		return len(data), data[start:], nil
	}
	return 0, nil, nil
}

// next returns a command, or nil at the end.
func (s *commandScript) next() ([]byte, error) {
	for s.lines.Scan() {
		// Files that were joined have a byte order mark each.
		s.command, s.decoded = bytes.Clone(bytes.TrimPrefix(s.lines.Bytes(), []byte("\ufeff"))), 0
		switch verb, _, _ := bytes.Cut(bytes.TrimSpace(s.command), []byte(" ")); {
		case len(verb) == 0 || verb[0] == '#':
			continue
		case verb[0] == '{':
			_ = json.NewDecoder(s).Decode(new(json.RawMessage)) // The gateway explains any fault.
		case bytes.EqualFold(verb, []byte("batch")):
			for s.lines.Scan() && len(bytes.TrimSpace(s.lines.Bytes())) > 0 {
				s.appendLine()
			}
		}
		return s.command, s.lines.Err()
	}
	return nil, s.lines.Err()
}

func (s *commandScript) appendLine() { s.command = append(append(s.command, '\n'), s.lines.Bytes()...) }

// Read gives a JSON decoder the command, adding lines for as long as it wants more.
func (s *commandScript) Read(p []byte) (int, error) {
	if s.decoded == len(s.command) {
		if !s.lines.Scan() {
			return 0, io.EOF
		}
		s.appendLine()
	}
	n := copy(p, s.command[s.decoded:])
	s.decoded += n
	return n, nil
}
