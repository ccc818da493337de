package stomp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

const testMaxBody = 1 << 30

// smallReader makes lines and bodies span many reads and buffers.
func smallReader(text string) *bufio.Reader {
	return bufio.NewReaderSize(iotest.HalfReader(strings.NewReader(text)), 16)
}

func TestFramesAreReadAsBrokersWriteThem(t *testing.T) {
	for text, want := range map[string]Frame{
		"RECEIPT\nreceipt-id:7\n\n\x00":                     {"RECEIPT", []Header{{"receipt-id", "7"}}, nil},
		"\n\r\nMESSAGE\r\na:1\r\na:2\r\n\r\ntext\r\n\x00\n": {"MESSAGE", []Header{{"a", "1"}, {"a", "2"}}, []byte("text\r\n")},
		"MESSAGE\ncontent-length:3\n\na\x00b\x00":           {"MESSAGE", []Header{{"content-length", "3"}}, []byte("a\x00b")},
		"MESSAGE\nid:ID\\c1:2\\n\\\\n\nbare\n\n\x00":        {"MESSAGE", []Header{{"id", "ID:1:2\n\\n"}, {"bare", ""}}, nil},
	} {
		got, err := readFrame(smallReader(text), testMaxBody)
		if err != nil || got.Command != want.Command || !slices.Equal(got.Headers, want.Headers) || !bytes.Equal(got.Body, want.Body) {
			t.Errorf("%q was read as %q, %v", text, got, err)
		}
	}
}

func TestABadFrameNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{
		"MESSAGE\ncontent-length:-1\n\n\x00":                 `content-length "-1"`,
		"MESSAGE\ncontent-length:x\n\n\x00":                  `content-length "x"`,
		"MESSAGE\ncontent-length:1\n\nab\x00":                "longer than its content-length",
		"MESSAGE\ncontent-length:9\n\n":                      "the limit is 8",
		"MESSAGE\n\n123456789\x00":                           "too large",
		"MESSAGE\ncontent-length:5\n\nab":                    "EOF",
		"MESSAGE\n" + strings.Repeat("a\n", maxHeadBytes/32): "too large",
	} {
		if _, err := readFrame(smallReader(text), 8); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v, want %q", text, err, want)
		}
	}
}

func TestAClaimedLengthIsNotAllocated(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readFrame(smallReader("MESSAGE\ncontent-length:1000000000\n\nshort"), testMaxBody)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.EOF) || used > 10<<20 {
		t.Errorf("it took %d bytes, and gave %v", used, err)
	}
}

func encode(f *Frame, size int64) string {
	var text strings.Builder
	w := bufio.NewWriter(&text)
	writeHead(w, f.Command, f.Headers, size)
	w.Write(f.Body)
	w.WriteByte(0)
	w.Flush()
	return text.String()
}

// Whatever comes, the frames are the same however it is cut into reads.
func FuzzReadFrame(f *testing.F) {
	f.Add("CONNECTED\nheart-beat:1000,1000\n\n\x00\n\nMESSAGE\ncontent-length:2\nid:a\\cb\n\n\x00\x00\x00")
	f.Add("ERROR\r\nmessage:no\r\n\r\njava.lang.SecurityException: no\x00")
	f.Add("MESSAGE\ncontent-length:9223372036854775807\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		whole, pieces := bufio.NewReaderSize(strings.NewReader(text), len(text)+1), smallReader(text)
		for {
			frame, err := readFrame(whole, testMaxBody)
			again, errAgain := readFrame(pieces, testMaxBody)
			if (err == nil) != (errAgain == nil) || err == nil && !reflect.DeepEqual(frame, again) {
				t.Fatalf("whole: %q, %v; in pieces: %q, %v", frame, err, again, errAgain)
			}
			if err != nil {
				return
			}
			if (frame.Err() != nil) != (frame.Command == "ERROR") {
				t.Fatalf("%q has the error %v", frame, frame.Err())
			}
		}
	})
}

// No value or body can end its header or its frame.
func FuzzWriteFrame(f *testing.F) {
	f.Add("a:b\\n\r\n\ndestination:/queue/other\r", []byte("\x00SEND\n\n\x00"))
	f.Fuzz(func(t *testing.T, value string, body []byte) {
		sent := &Frame{Command: "SEND", Headers: []Header{{"name", value}}, Body: body}
		r := smallReader(encode(sent, int64(len(body))))
		got, err := readFrame(r, testMaxBody)
		if err != nil || len(got.Headers) != 2 || got.Get("name") != value || !bytes.Equal(got.Body, body) {
			t.Fatalf("%q came back as %q, %v", sent, got, err)
		}
		if rest, _ := io.ReadAll(r); len(rest) > 0 {
			t.Fatalf("%q left %q", sent, rest)
		}
	})
}
