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
	best := strings.NewReplacer("+", anyLevel, "#", anyLevel).Replace(filter)
	for r := range account.subscribeRules(false) {
		grant := r.expand(p.identity)
		for _, spelling := range [...]string{grant, "/" + grant, strings.TrimPrefix(grant, "/")} {
			topic, endless := commonTopic(filter, spelling)
			for extra := 0; extra == 0 || endless && extra <= depth; extra++ {
				if queueside.TopicMatches(filter, topic) && !strings.ContainsAny(topic, "+#") && topic != "" {
					if decided, _ := p.decide(now, Subscribe, topic); decided != nil {
						if best = topic; !decided.deny {
							return best
						}
					}
				}
				topic += "/" + anyLevel
			}
		}
	}
	return best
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

// commonTopic returns the shortest and least particular topic that both filters
// match, if any does. It is endless if both also match it with further levels.
func commonTopic(a, b string) (topic string, endless bool) {
	a, endlessA := strings.CutSuffix(a, "#")
	b, endlessB := strings.CutSuffix(b, "#")
	levels, others := fixedLevels(a, endlessA), fixedLevels(b, endlessB)
	if len(levels) < len(others) {
		levels, others = others, levels
	}
	for i := range levels {
		if levels[i] == "+" && i < len(others) {
			levels[i] = others[i]
		}
		if levels[i] == "+" {
			levels[i] = anyLevel
		}
	}
	if len(levels) == 0 {
		return anyLevel, true
	}
	return strings.Join(levels, "/"), endlessA && endlessB
}

// fixedLevels splits a filter from which a final # has been cut.
func fixedLevels(filter string, endless bool) []string {
	levels := strings.Split(filter, "/")
	if endless {
		return levels[:len(levels)-1]
	}
	return levels
}
