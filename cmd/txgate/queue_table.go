package main

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// table gathers output for people. Rows that follow one another are aligned.
type table struct{ text bytes.Buffer }

// row adds a line of cells, in which a sender's text cannot break the line or
// act on the terminal.
func (t *table) row(cells ...string) {
	for i, cell := range cells {
		if i > 0 {
			t.text.WriteByte('\t')
		}
		for _, r := range cell {
			if unicode.IsPrint(r) {
				t.text.WriteRune(r)
			} else {
				t.text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
			}
		}
	}
	t.text.WriteByte('\n')
}

func (t *table) linef(format string, args ...any) { t.row(fmt.Sprintf(format, args...)) }

// field adds a named value, unless it is empty.
func (t *table) field(name, value string) {
	if value != "" {
		t.row(name+":", value)
	}
}

func (t *table) writeTo(w io.Writer) error {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := t.text.WriteTo(aligned); err != nil {
		return err
	}
	return aligned.Flush()
}

func sizeText(n int64) string { return humanize.IBytes(uint64(n)) }

func ageText(seconds int64) string { return (time.Duration(seconds) * time.Second).String() }

func momentText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// tense picks the words for what was done, or for what a dry run would do.
func tense(dryRun bool, did, would string) string {
	if dryRun {
		return would
	}
	return did
}
