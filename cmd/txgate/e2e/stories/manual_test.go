package stories

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// The conversations of the manual, in which a line without a mark goes on with
// the one before, are one story.
func TestConversationsInTheManual(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(gatewaytest.Root(t), "docs", "protocol.md"))
	if err != nil {
		t.Fatal(err)
	}
	text := regexp.MustCompile(`message_id=[0-9a-f]{24}`).ReplaceAllLiteralString(string(manual), "message_id=$id")
	var steps []step
	inConversation := false
	for i, line := range strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n") {
		switch mark, rest, _ := strings.Cut(line, " "); {
		case strings.HasPrefix(line, "```"):
			inConversation = line == "```text"
		case !inConversation:
		case mark == ">":
			steps = append(steps, step{line: i + 1, word: ">", rest: rest})
		case mark == "<":
			steps = append(steps, step{line: i + 1, word: "<=", rest: rest})
		default:
			steps[len(steps)-1].rest += "\n" + line
		}
	}
	if len(steps) == 0 {
		t.Fatal("the manual has no conversation")
	}
	play(t, "", asWritten, steps)
}
