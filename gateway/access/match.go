package access

import (
	"strings"

	"github.com/txgate/txgate/configs"
)

// identity is what the placeholders of a rule stand for. They are compared
// with the name, never pasted into the pattern, so they cannot act as wildcards.
type identity struct{ user, clientID string }

func (r *rule) matches(q *question) bool {
	if !r.appliesTo(q.identity) {
		return false
	}
	if !r.right.OnTopics() {
		return r.matchName(q.name, q.identity)
	}
	first, rest, more := strings.Cut(r.pattern, "/")
	if q.eitherSlash && more && (first == "" || first == "+") && r.matchTopic(rest, q.name, q.identity) {
		return true
	}
	if strings.HasPrefix(q.name, "$") && (first == "+" || first == "#") {
		return false // MQTT-4.7.2-1
	}
	return r.matchTopic(r.pattern, q.name, q.identity)
}

// appliesTo is false where Mosquitto skips a pattern: %u without a login, and
// %c for an id that its device chose so as to span levels.
func (r *rule) appliesTo(who identity) bool {
	if r.syntax != aclPattern || r.deny {
		return true
	}
	return (who.user != Anonymous || !strings.Contains(r.pattern, "%u")) &&
		(who.clientID != "" && !strings.ContainsAny(who.clientID, "/+#") || !strings.Contains(r.pattern, "%c"))
}

func (r *rule) matchTopic(pattern, topic string, who identity) bool {
	for {
		level, rest, more := strings.Cut(pattern, "/")
		ok := true
		switch level {
		case "#":
			return true
		case "+":
			name, _, _ := strings.Cut(topic, "/")
			topic = topic[len(name):]
		default:
			topic, ok = r.cutLiteral(topic, level, who)
		}
		switch {
		case !ok:
			return false
		case topic == "":
			return !more || rest == "#"
		case !more || topic[0] != '/':
			return false
		}
		pattern, topic = rest, topic[1:]
	}
}

func (r *rule) matchName(name string, who identity) bool {
	if r.syntax == verbatim {
		return configs.MatchName(r.pattern, name)
	}
	part, pattern, wild := strings.Cut(r.pattern, "*")
	name, ok := r.cutLiteral(name, part, who)
	for ok && wild {
		part, pattern, wild = strings.Cut(pattern, "*")
		// Take the part's first place, but the last part must end the name.
		for skip := 0; ; skip++ {
			if skip > len(name) {
				return false
			}
			if rest, found := r.cutLiteral(name[skip:], part, who); found && (wild || rest == "") {
				name = rest
				break
			}
		}
	}
	return ok && name == ""
}

// cutLiteral removes from the start of name a part of the pattern that has no wildcard.
func (r *rule) cutLiteral(name, part string, who identity) (rest string, ok bool) {
	for ok = true; ok && part != ""; {
		var piece string
		piece, part = r.nextPiece(part, who)
		name, ok = strings.CutPrefix(name, piece)
	}
	return name, ok
}

// nextPiece returns what the start of part stands for, and the remainder of part.
func (r *rule) nextPiece(part string, who identity) (piece, rest string) {
	switch {
	case r.syntax == verbatim:
		return part, ""
	case strings.HasPrefix(part, "%u"):
		return who.user, part[2:]
	case r.syntax == aclPattern && strings.HasPrefix(part, "%c"):
		return who.clientID, part[2:]
	}
	if next := strings.IndexByte(part[1:], '%'); next >= 0 {
		return part[:next+1], part[next+1:]
	}
	return part, ""
}

// expand returns the pattern with its placeholders filled in. That is no basis
// for a decision, since a name may look like a wildcard.
func (r *rule) expand(who identity) string {
	var text strings.Builder
	for rest := r.pattern; rest != ""; {
		var piece string
		piece, rest = r.nextPiece(rest, who)
		text.WriteString(piece)
	}
	return text.String()
}
