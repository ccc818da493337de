package access

import (
	"slices"
	"strings"

	"github.com/txgate/txgate/configs"
)

// Right is something that a user may do to a queue, topic or service.
type Right uint8

// The rights. Put and Get name a queue, Publish and Subscribe a topic, and Call a service.
const (
	Put Right = iota
	Get
	Publish
	Subscribe
	Call
)

var rightNames = [...]string{"put", "get", "publish", "subscribe", "call"}

// Rights lists every right.
func Rights() []Right { return []Right{Put, Get, Publish, Subscribe, Call} }

// ParseRight returns the right that the config calls name.
func ParseRight(name string) (right Right, ok bool) {
	i := slices.Index(rightNames[:], strings.ToLower(name))
	return Right(max(i, 0)), i >= 0
}

func (r Right) String() string { return rightNames[r] }

// OnTopics reports whether the right's rules are topic filters, not name patterns.
func (r Right) OnTopics() bool { return r == Publish || r == Subscribe }

// syntax says which placeholders a rule's pattern has.
type syntax uint8

const (
	verbatim   syntax = iota // none, whatever it looks like
	withUser                 // %u
	aclPattern               // %u and %c
)

// rule grants or denies one right.
type rule struct {
	pattern string
	right   Right
	deny    bool
	syntax  syntax
	line    int
}

// ruleSet is the rules of one user, role or part of the ACL file.
type ruleSet struct {
	file, owner string
	admin       bool
	rules       []rule
	// byHead is set when there are too many rules to try each: see head.
	byHead map[string][]rule
}

const maxUnindexed = 16

func (s *ruleSet) add(r rule) {
	s.rules = append(s.rules, r)
	unindexed := s.rules[len(s.rules)-1:]
	if s.byHead == nil {
		if len(s.rules) <= maxUnindexed {
			return
		}
		s.byHead, unindexed = map[string][]rule{}, s.rules
	}
	for _, r := range unindexed {
		key := head(r.pattern)
		s.byHead[key] = append(s.byHead[key], r)
	}
}

// head returns the whole levels, or dotted parts, before a pattern's first
// wildcard or placeholder, without leading slashes.
func head(pattern string) string {
	pattern = strings.TrimLeft(pattern, "/")
	if wild := strings.IndexAny(pattern, "+#*%"); wild >= 0 {
		return pattern[:max(strings.LastIndexAny(pattern[:wild], "/."), 0)]
	}
	return pattern
}

// question is a right being asked for.
type question struct {
	identity
	right Right
	name  string
	// eitherSlash marks a topic under the prefix. Its name then has no leading
	// slash, and a rule for either spelling applies.
	eitherSlash bool
}

// decide returns the first deny that applies, else the first grant, else nil.
func (s *ruleSet) decide(q *question) *rule {
	if s.byHead == nil {
		return decideAmong(s.rules, q, nil)
	}
	found := decideAmong(s.byHead[""], q, nil)
	name := strings.TrimLeft(q.name, "/")
	for end := 1; end <= len(name); end++ {
		if end == len(name) || name[end] == '/' || name[end] == '.' {
			found = decideAmong(s.byHead[name[:end]], q, found)
		}
	}
	return found
}

func decideAmong(rules []rule, q *question, found *rule) *rule {
	for i := range rules {
		r := &rules[i]
		if r.right == q.right && (found == nil || r.deny && !found.deny) && r.matches(q) {
			found = r
		}
	}
	return found
}

func configRules(file, owner string, role *configs.Role) *ruleSet {
	set := &ruleSet{file: file, owner: owner, admin: role.Admin}
	add := func(rights *configs.Rights, deny bool) {
		for _, right := range Rights() {
			for _, written := range *right.In(rights) {
				r := rule{pattern: written.Pattern, right: right, deny: deny, line: written.Line}
				if strings.Contains(r.pattern, "%u") {
					r.syntax = withUser
				}
				set.add(r)
			}
		}
	}
	add(&role.Rights, false)
	add(&role.Deny, true)
	return set
}

// In returns this right's list among the config's.
func (r Right) In(rights *configs.Rights) *[]configs.Rule {
	return [...]*[]configs.Rule{&rights.Put, &rights.Get, &rights.Publish, &rights.Subscribe, &rights.Call}[r]
}
