package main

import (
	"fmt"
	"io"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
)

// progressFromBytes is the size from which a transfer shows a progress bar.
const progressFromBytes = 1 << 20

// newTransferBar returns a bar that is drawn only on a terminal, and only for a
// large transfer. The size is -1 if unknown.
func newTransferBar(w io.Writer, label string, size int64) *progressbar.ProgressBar {
	if !isTerminal(w) || size >= 0 && size < progressFromBytes {
		w, size = io.Discard, -1
	}
	// A spinner with an interval draws from a goroutine that races with Clear.
	return progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish())
}

// forDisplay returns w itself unless it is a terminal, on which a sender's bytes
// must not act as control sequences. Call flush after the last write.
func forDisplay(w io.Writer) (safe io.Writer, flush func() error) {
	if !isTerminal(w) {
		return w, func() error { return nil }
	}
	escaper := &controlEscaper{terminal: w}
	return escaper, func() error { return escaper.write(nil, true) }
}

// controlEscaper shows control characters and invalid UTF-8 as \xNN.
type controlEscaper struct {
	terminal io.Writer
	// partial is a character that the last write cut short.
	partial []byte
}

func (e *controlEscaper) Write(text []byte) (int, error) { return len(text), e.write(text, false) }

func (e *controlEscaper) write(text []byte, last bool) error {
	var shown []byte
	for text = append(e.partial, text...); len(text) > 0 && (last || utf8.FullRune(text)); {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError && size == 1 || unicode.IsControl(r) && r != '\n' && r != '\t' {
			size, shown = 1, fmt.Appendf(shown, `\x%02x`, text[0])
		} else {
			shown = append(shown, text[:size]...)
		}
		text = text[size:]
	}
	e.partial = text
	_, err := e.terminal.Write(shown)
	return err
}

// printLine writes a sender's text and a line end.
func printLine(w io.Writer, text []byte) error {
	safe, _ := forDisplay(w) // The line end leaves nothing to flush.
	_, err := fmt.Fprintf(safe, "%s\n", text)
	return err
}
