package configs

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
)

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// beforePassword matches the start of a URL up to somewhere in its password.
	beforePassword = regexp.MustCompile(`^[^/]*://[^/@:]*:[^/@]*$`)
)

// expand replaces each ${NAME} in a value with that environment variable, and
// $${ with ${. Any other $ stays, so hashes pass unchanged. It runs after
// parsing, so a variable cannot change the shape of the file.
func expand(value, tag string) (string, error) {
	done := ""
	for {
		before, after, found := strings.Cut(value, "${")
		if done += before; !found {
			return done, nil
		}
		if strings.HasSuffix(before, "$") {
			done, value = done+"{", after
			continue
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || !variableName.MatchString(name) {
			return "", errors.New("has a ${ that names no variable; write ${NAME}, or $${ for the characters themselves")
		}
		text, set := os.LookupEnv(name)
		if !set {
			return "", fmt.Errorf("the environment variable %s is not set; export it, or write the value in place of ${%[1]s}", name)
		}
		if tag == "url" && strings.Contains(rest, "@") && beforePassword.MatchString(done) {
			text = strings.TrimPrefix(url.UserPassword("", text).String(), ":")
		}
		done, value = done+text, rest
	}
}
