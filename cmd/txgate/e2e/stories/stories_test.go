// Package stories plays the scripts in testdata against the real binary.
//
// A story is a list of steps. Lines that start with "|" go on with the step
// before, after a line feed. Lines that start with "#" are comments.
//
//	config                 more YAML for the gateway; only as the first step
//	device NAME [USER]     speak as this client; connects on first use, by default as bob
//	> COMMAND              publish a command
//	>/LEVELS [BODY]        the same, in the topic spelling
//	repeat N COMMAND       publish it N times with $n counting up; each must be ok
//	< REPLY                the next reply has these fields, and this body
//	<= REPLY               the next reply's first line is exactly this
//	holds QUEUE [BODY]...  the queue has exactly these messages ready; removes them
//	subscribe FILTER       subscribe; "refused FILTER" if the broker must say no
//	publish TOPIC BODY     an ordinary publish, which must be acknowledged
//	receives TOPIC BODY    the next message that is no reply
//	datagram BODY          the next datagram that came to $udp
//	disconnect             the device goes away
//	restart                kill -9 the gateway and start it again
//
// In a reply, key=$name takes any value the first time and stands for it from
// then on. An error's body is any part of its sentence. The flags duplicate, more
// and empty must be absent unless listed. <XX> stands for the byte 0xXX.
// No reply may be left over at the end.
//
// Each story is played on both stores, and again with its text commands
// translated to JSON and to the topic spelling.
package stories

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// These stories depend on the bytes of their commands or replies.
var onlyAsWritten = []string{"malformed", "spellings", "batch", "slices", "extremes"}

// longStory is played once, since it has 12,000 commands.
const longStory = "memory"

func TestStories(t *testing.T) {
	files, err := filepath.Glob("testdata/*.story")
	if err != nil || len(files) == 0 {
		t.Fatalf("no stories: %v", err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".story")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			steps := readStory(t, file)
			if name == longStory {
				play(t, "", asWritten, steps)
				return
			}
			gatewaytest.EachStore(t, func(t *testing.T, store string) { play(t, store, asWritten, steps) })
			if !slices.Contains(onlyAsWritten, name) {
				t.Run("json", func(t *testing.T) { play(t, "", inJSON, steps) })
				t.Run("topic", func(t *testing.T) { play(t, "", inTopic, steps) })
			}
		})
	}
}

type step struct {
	line       int
	word, rest string
}

func readStory(t *testing.T, file string) (steps []step) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for i, line := range strings.Split(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n") {
		switch word, rest, _ := strings.Cut(line, " "); word {
		case "", "#":
		case "|":
			steps[len(steps)-1].rest += "\n" + rest
		default:
			steps = append(steps, step{line: i + 1, word: word, rest: rest})
		}
	}
	return steps
}
