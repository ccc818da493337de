package configs

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The same bounds as the queue manager's, which this package may not import.
const (
	maxName  = 256
	maxTopic = 4096
)

// IsPattern reports whether a queue name in the config stands for many queues.
func IsPattern(name string) bool { return strings.Contains(name, "*") }

// MatchName reports whether name fits pattern, in which * matches any run of characters.
func MatchName(pattern, name string) bool {
	head, pattern, wild := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, head)
	if !ok || !wild {
		return ok && name == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(name, part)
		}
		if _, name, ok = strings.Cut(name, part); !ok {
			return false
		}
		pattern = rest
	}
}

func validName(name string) bool {
	for i := range len(name) {
		c := name[i]
		if letter := c|0x20 >= 'a' && c|0x20 <= 'z'; !letter && (c < '0' || c > '9') && c != '.' && c != '_' && c != '-' {
			return false
		}
	}
	return name != "" && len(name) <= maxName
}

func validTopic(topic string) bool { return ValidFilter(topic) && !strings.ContainsAny(topic, "+#") }

// ValidFilter reports whether filter is an MQTT topic filter.
func ValidFilter(filter string) bool {
	if filter == "" || len(filter) > maxTopic || !utf8.ValidString(filter) || strings.Contains(filter, "\x00") {
		return false
	}
	for more := true; more; {
		var level string
		level, filter, more = strings.Cut(filter, "/")
		if len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && more {
			return false
		}
	}
	return true
}

func matchFilter(filter, topic string) bool {
	if strings.HasPrefix(topic, "$") && !strings.HasPrefix(filter, "$") {
		return false
	}
	for {
		want, filterRest, filterMore := strings.Cut(filter, "/")
		level, topicRest, topicMore := strings.Cut(topic, "/")
		switch {
		case want == "#":
			return true
		case want != "+" && want != level:
			return false
		case !filterMore || !topicMore:
			return filterMore == topicMore || filterRest == "#"
		}
		filter, topic = filterRest, topicRest
	}
}

// route leads the names that match a pattern to a target.
type route struct{ pattern, target string }

// sortRoutes puts the most specific pattern first: the one with the most
// literal characters, then the fewest wildcards.
func sortRoutes(routes []route, wildcards string) {
	wild := func(r route) (n int) {
		for _, w := range wildcards {
			n += strings.Count(r.pattern, string(w))
		}
		return n
	}
	slices.SortFunc(routes, func(a, b route) int {
		return cmp.Or(
			cmp.Compare(min(wild(a), 1), min(wild(b), 1)),
			cmp.Compare(len(b.pattern)-wild(b), len(a.pattern)-wild(a)),
			cmp.Compare(wild(a), wild(b)),
			cmp.Compare(b.pattern, a.pattern), // reversed, so that + comes before #
			cmp.Compare(a.target, b.target),
		)
	})
}

func firstRoute(routes []route, name string, match func(pattern, name string) bool) (target string, ok bool) {
	for _, r := range routes {
		if match(r.pattern, name) {
			return r.target, true
		}
	}
	return "", false
}
