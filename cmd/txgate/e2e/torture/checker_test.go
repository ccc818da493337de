package torture_test

import (
	"cmp"
	"fmt"
	"slices"
)

type violationKind string

const (
	lost        violationKind = "lost"
	doubled     violationKind = "doubled"
	partial     violationKind = "partial"
	misordered  violationKind = "misordered"
	resurrected violationKind = "resurrected"
	// phantom is a message seen before its commit, after its backout, or in the wrong place.
	phantom violationKind = "phantom"
	// wrongAnswer is a reply that the protocol does not allow, or none on a live connection.
	wrongAnswer violationKind = "wrong answer"
)

type violation struct {
	kind violationKind
	what string
}

func (v violation) String() string { return string(v.kind) + ": " + v.what }

// checker judges a history whose consumers have drained everything.
type checker struct{ found []violation }

func (h *history) check() []violation {
	c := checker{found: slices.Clone(h.noticed)}
	for _, u := range h.units {
		c.checkWhole(u)
		for _, m := range u.messages {
			for d, sightings := range m.seen {
				c.checkCommitted(m, d, sightings)
				if !d.repeats() {
					c.checkOnce(m, d, sightings)
				}
			}
		}
	}
	c.checkOrder(h.messages)
	return c.found
}

func (c *checker) report(kind violationKind, format string, args ...any) {
	c.found = append(c.found, violation{kind, fmt.Sprintf(format, args...)})
}

// checkWhole wants all of a committed unit, and all or none of an unanswered one.
func (c *checker) checkWhole(u *unit) {
	var missing []string
	arrived := 0
	for _, m := range u.messages {
		for d, sightings := range m.seen {
			if len(sightings) > 0 {
				arrived++
			} else {
				missing = append(missing, fmt.Sprintf("message %d at %s", m.number, d))
			}
		}
	}
	switch {
	case len(missing) == 0 || u.verdict == undecided || u.verdict == backedOut:
	case arrived > 0:
		c.report(partial, "%d deliveries of a transaction were made, but not %v", arrived, missing)
	case u.verdict == committed:
		c.report(lost, "acknowledged at %d but never delivered: %v", u.acknowledged, missing)
	}
}

func (c *checker) checkCommitted(m *message, d destination, sightings []*sighting) {
	switch u := m.unit; {
	case len(sightings) == 0:
	case u.verdict == backedOut:
		c.report(phantom, "%s got message %d, which was backed out", d, m.number)
	case u.verdict == undecided || sightings[0].arrived < u.sent:
		c.report(phantom, "%s got message %d before its commit was sent", d, m.number)
	}
}

// checkOnce allows redeliveries, but only until a removal is confirmed.
func (c *checker) checkOnce(m *message, d destination, sightings []*sighting) {
	ids, consumed := map[string]bool{}, 0
	for i, s := range sightings {
		removals := 0
		for _, earlier := range sightings[:i] {
			if earlier.id == s.id && earlier.removed != 0 && earlier.removed < s.asked {
				removals++
			}
		}
		// Copies can be told apart only by their ids.
		if removals >= m.unit.copies || removals > 0 && s.id != "" {
			c.report(resurrected, "%s got message %d again at %d, after its removal was confirmed", d, m.number, s.arrived)
			return
		}
		if ids[s.id] = true; s.once && s.removed != 0 {
			consumed++
		}
	}
	if count := max(len(ids), consumed); count > m.unit.copies {
		c.report(doubled, "%s got %d copies of message %d", d, count, m.number)
	}
}

// checkOrder wants the messages of a unit in their order, and a unit before every
// one whose commit was sent after it was acknowledged.
func (c *checker) checkOrder(messages []*message) {
	type line struct {
		to      destination
		session string
	}
	lines := map[line][]*message{}
	for _, m := range messages {
		for d, sightings := range m.seen {
			if len(sightings) > 0 && d.ordered() {
				lines[line{d, m.session}] = append(lines[line{d, m.session}], m)
			}
		}
	}
	for l, arrivals := range lines {
		slices.SortFunc(arrivals, func(a, b *message) int { return cmp.Compare(a.seen[l.to][0].arrived, b.seen[l.to][0].arrived) })
		newest, lastOf := arrivals[0], map[*unit]*message{}
		for _, m := range arrivals {
			if before := lastOf[m.unit]; before != nil && before.number > m.number {
				c.report(misordered, "%s got message %d before %d of the same transaction", l.to, before.number, m.number)
			}
			if m.unit.verdict == committed && m.unit.acknowledged < newest.unit.sent {
				c.report(misordered, "%s got message %d before %d, which was acknowledged before that was sent", l.to, newest.number, m.number)
			}
			if lastOf[m.unit] = m; m.unit.sent > newest.unit.sent {
				newest = m
			}
		}
	}
}
