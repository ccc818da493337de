package access

import (
	"iter"
	"strings"

	"github.com/txgate/txgate/queueside"
)

// anyLevel stands for a level that no rule names; no real topic holds it.
const anyLevel = "\x00"

// bestTopic returns a topic within the filter that the user may receive, else
// one that is granted but denied, else any. Judging a filter by an example
// leaves one matcher to get right, the one that judges deliveries.
func (p *Principal) bestTopic(now *policy, filter string) string {
	account := p.account(now)
	if account == nil || !strings.ContainsAny(filter, "+#") {
		return filter
	}
	// Beyond the deepest deny, and the slash that the prefix may add, more levels change nothing.
	depth := 2
	for r := range account.subscribeRules(true) {
		depth = max(depth, strings.Count(r.expand(p.identity), "/")+3)
	}
	best := exampleLevels.Replace(filter)
	for r := range account.subscribeRules(false) {
		for _, grant := range now.spellings(r.expand(p.identity)) {
			for topic := range examples(overlap(filter, grant), depth) {
				if !queueside.TopicMatches(filter, topic) {
					continue
				}
				if decided, _ := p.decide(now, Subscribe, topic); decided != nil {
					if best = topic; !decided.deny {
						return best
					}
				}
			}
		}
	}
	return best
}

// spellings returns a grant, and what it covers under the prefix with and without the leading slash.
func (p *policy) spellings(grant string) [3]string {
	_, rest, _ := strings.Cut(grant, "/")
	return [...]string{grant, "/" + overlap(p.prefix+"/#", grant), overlap(p.prefix+"/#", rest)}
}

func (a *account) subscribeRules(deny bool) iter.Seq[*rule] {
	return func(yield func(*rule) bool) {
		for _, set := range a.rules {
			for i := range set.rules {
				if r := &set.rules[i]; r.right == Subscribe && r.deny == deny && !yield(r) {
					return
				}
			}
		}
	}
}

// overlap returns the filter for the topics that both match, if there are any.
func overlap(a, b string) string {
	levels, others := strings.Split(a, "/"), strings.Split(b, "/")
	for i := range min(len(levels), len(others)) {
		switch {
		case levels[i] == "#":
			return strings.Join(append(levels[:i], others[i:]...), "/")
		case others[i] == "#":
			return strings.Join(levels, "/")
		case levels[i] == "+":
			levels[i] = others[i]
		}
	}
	return strings.Join(levels[:min(len(levels), len(others))], "/")
}

var exampleLevels = strings.NewReplacer("+", anyLevel, "#", anyLevel)

// examples yields the least particular topics of a filter, with up to depth levels for its #.
func examples(filter string, depth int) iter.Seq[string] {
	return func(yield func(string) bool) {
		fixed, endless := strings.CutSuffix(filter, "/#")
		if !endless && filter != "#" {
			depth = 0
		}
		topic := exampleLevels.Replace(fixed)
		for range depth + 1 {
			if topic != "" && !yield(topic) {
				return
			}
			topic += "/" + anyLevel
		}
	}
}
