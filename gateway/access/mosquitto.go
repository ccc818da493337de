package access

import (
	"iter"
	"strings"

	"github.com/txgate/txgate/configs"
)

// contentLines yields the trimmed lines that are neither blank nor comments, with their places.
func contentLines(text, file string, problems *configs.Problems) iter.Seq2[configs.Place, string] {
	return func(yield func(configs.Place, string) bool) {
		at := configs.Place{File: file}
		for line := range strings.Lines(text) {
			at.Line++
			// Files that were joined with cat keep their byte order marks.
			if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); strings.ContainsAny(line, "\r\x00") {
				// Otherwise a comment could swallow the rules after it.
				problems.Add(at, "the line holds a NUL or a lone carriage return; save the file as UTF-8 with LF or CRLF line ends")
			} else if line != "" && line[0] != '#' && !yield(at, line) {
				return
			}
		}
	}
}

// passwordEntry is a line of a password file.
type passwordEntry struct {
	user string
	hash configs.Hash
	line int
}

// parsePasswords reads Mosquitto's user:hash lines. Problems never quote a
// faulty line, which may hold a password.
func parsePasswords(text, file string) (entries []passwordEntry, problems configs.Problems) {
	firstLines := map[string]int{}
	for at, line := range contentLines(text, file, &problems) {
		user, hashText, hasColon := strings.Cut(line, ":")
		user = strings.TrimSpace(user)
		hash, hashErr := configs.ParseHash(strings.TrimSpace(hashText))
		switch nameErr := configs.ValidUserName(user); {
		case !hasColon:
			problems.Add(at, "the line has no colon; write user:hash, or start a comment with #")
		case nameErr != nil:
			problems.Add(at, "%v", nameErr)
		case hashErr != nil:
			problems.Add(at, "%v; remove the line and use \"txgate user add\", or hash a plain-text file with \"mosquitto_passwd -U\"", hashErr)
		case user == Anonymous:
			problems.Add(at, "the name %q stands for connections without a login; rename the user", user)
		case firstLines[user] != 0:
			problems.Add(at, "duplicate user %q, first on line %d; remove one", user, firstLines[user])
		default:
			firstLines[user] = at.Line
			entries = append(entries, passwordEntry{user, hash, at.Line})
		}
	}
	return entries, problems
}

// acl is Mosquitto's ACL file.
type acl struct {
	// users has the topic lines; those before the first user line belong to Anonymous.
	users map[string]*ruleSet
	// patterns apply to everyone.
	patterns *ruleSet
}

var aclAccess = map[string][]Right{
	"read": {Subscribe}, "write": {Publish}, "readwrite": {Publish, Subscribe}, "deny": {Publish, Subscribe},
}

func parseACL(text, file string) (parsed acl, problems configs.Problems) {
	parsed = acl{map[string]*ruleSet{}, &ruleSet{file: file, owner: "the patterns"}}
	user := Anonymous
	for at, line := range contentLines(text, file, &problems) {
		keyword, rest := cutWord(line)
		switch keyword = strings.ToLower(keyword); {
		case keyword == "user":
			user = rest
			if err := configs.ValidUserName(user); err != nil {
				problems.Add(at, "%v", err)
			}
		case keyword == "pattern":
			parsed.patterns.addACLLine(rest, aclPattern, at, &problems)
		case keyword == "topic":
			if parsed.users[user] == nil {
				parsed.users[user] = &ruleSet{file: file, owner: "user " + user}
			}
			parsed.users[user].addACLLine(rest, verbatim, at, &problems)
		default:
			problems.Add(at, "the line is not a rule; start it with user, topic or pattern, or with # for a comment")
		}
	}
	return parsed, problems
}

// addACLLine reads "[access] filter", where the filter may hold spaces if the access is given.
func (s *ruleSet) addACLLine(text string, form syntax, at configs.Place, problems *configs.Problems) {
	word, filter := cutWord(text)
	if filter == "" {
		word, filter = "readwrite", word
	}
	rights, known := aclAccess[strings.ToLower(word)]
	switch {
	case !known:
		problems.Add(at, "unknown access %q; use read, write, readwrite or deny, and put comments on lines of their own", word)
	case !configs.ValidFilter(filter):
		problems.Add(at, "%q is not a topic filter; + and # each take a whole level, # comes last, and comments need lines of their own", filter)
	default:
		for _, right := range rights {
			s.add(rule{pattern: filter, right: right, deny: strings.EqualFold(word, "deny"), syntax: form, line: at.Line})
		}
	}
}

func cutWord(text string) (word, rest string) {
	if end := strings.IndexAny(text, " \t"); end >= 0 {
		return text[:end], strings.TrimSpace(text[end:])
	}
	return text, ""
}
