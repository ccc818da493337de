package wire

import "testing"

func TestPrefix(t *testing.T) {
	for _, setting := range []string{"/a/b", "a/b", "a/b/"} {
		prefix := NewPrefix(setting)
		for topic, want := range map[string]Topic{
			"/a/b/commands/c":            {Kind: Commands, Name: "c", Slash: true},
			"a/b/commands/c/put/queue=q": {Kind: Commands, Name: "c", Levels: "put/queue=q"},
			"a/b/commands":               {Kind: Commands},
			prefix.Responses("c", true):  {Kind: Responses, Name: "c", Slash: true},
			prefix.Queue("q/x", false):   {Kind: Queues, Name: "q/x"},
			"a/bc/commands/c":            {},
			"//a/b/commands/c":           {},
			"/a/b/other":                 {},
		} {
			if got := prefix.Classify(topic); got != want {
				t.Errorf("%s under %s: got %+v, want %+v", topic, setting, got, want)
			}
		}
	}
}
