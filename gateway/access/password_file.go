package access

import (
	"errors"
	"slices"
	"strings"

	"github.com/txgate/txgate/configs"
)

// PasswordFile is the text of a password file, for changes that leave its other lines alone.
type PasswordFile struct {
	text    string
	entries []passwordEntry
}

// ParsePasswordFile checks the text of the password file at path.
func ParsePasswordFile(text []byte, path string) (*PasswordFile, error) {
	entries, problems := parsePasswords(string(text), path)
	return &PasswordFile{string(text), entries}, problems.Err()
}

// Line returns the user's line, or 0.
func (f *PasswordFile) Line(user string) int {
	if i := slices.IndexFunc(f.entries, func(e passwordEntry) bool { return e.user == user }); i >= 0 {
		return f.entries[i].line
	}
	return 0
}

// Names lists the users.
func (f *PasswordFile) Names() (names []string) {
	for _, entry := range f.entries {
		names = append(names, entry.user)
	}
	return names
}

// With returns the text with the user's line replaced or added.
func (f *PasswordFile) With(user string, hash configs.Hash) ([]byte, error) {
	if strings.Contains(user, ":") || strings.HasPrefix(user, "#") {
		return nil, errors.New("a name in a password file cannot hold a colon or start with #; choose another")
	}
	end := configs.LineEnd(f.text)
	line := user + ":" + hash.Text() + end
	if f.Line(user) != 0 {
		return f.replace(user, line), nil
	}
	if f.text != "" && !strings.HasSuffix(f.text, "\n") {
		line = end + line
	}
	return []byte(f.text + line), nil
}

// Without returns the text without the user's line.
func (f *PasswordFile) Without(user string) []byte { return f.replace(user, "") }

func (f *PasswordFile) replace(user, line string) []byte {
	lines := strings.SplitAfter(f.text, "\n")
	if at := f.Line(user); at != 0 {
		lines[at-1] = line
	}
	return []byte(strings.Join(lines, ""))
}
