package configs

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// checkChoice accepts one of choices in any letter case, and stores it in lower case.
func checkChoice[T ~string](at *spot, value *T, choices ...string) {
	written := string(*value)
	if *value = T(strings.ToLower(written)); !slices.Contains(choices, string(*value)) {
		at.fail("%q is not known; use %s", written, orList(choices))
	}
}

func checkPositive[T int | int64 | Size | time.Duration](at *spot, value T) {
	if value <= 0 {
		at.fail("must be more than 0; leave it out for the default")
	}
}

func checkName(at *spot, name string) {
	if !validName(name) {
		at.fail("%q is not a name; use up to %d letters, digits, '.', '_' and '-'", name, maxName)
	}
}

func checkNamePattern(at *spot, pattern string) {
	if !validName(strings.ReplaceAll(pattern, "*", "x")) {
		at.fail("%q is not a name or pattern; use up to %d letters, digits, '.', '_' and '-', and * for any run of them", pattern, maxName)
	}
}

func checkFilter(at *spot, filter string) {
	if !ValidFilter(filter) {
		at.fail("%q is not a topic filter; + and # each take a whole level, and # comes last, as in \"sensors/+/#\"", filter)
	}
}

func checkFilters(at *spot, filters []string) {
	for i, filter := range filters {
		checkFilter(at.item(i), filter)
	}
}

func checkDistinct(at *spot, values []string) {
	seen := make(map[string]bool, len(values))
	for i, value := range values {
		if seen[value] {
			at.item(i).fail("%q is listed twice; remove one", value)
		}
		seen[value] = true
	}
}

// checkURL returns the parsed URL, or nil after reporting a problem. It never
// repeats the URL, which may hold a password.
func checkURL(at *spot, address string, schemes ...string) *url.URL {
	u, err := url.Parse(address)
	switch {
	case address == "":
		at.fail("is missing; write a URL that starts with %s://", schemes[0])
	case err != nil, strings.Contains(u.Path+u.Fragment, "@") && !strings.HasPrefix(u.Scheme, "http"):
		at.fail("is not a URL; write it like %s://user:password@host:port, with any / ? # %% or space in the password percent-encoded", schemes[0])
	case !slices.Contains(schemes, u.Scheme):
		at.fail("has the wrong scheme; start it with %s, then ://", orList(schemes))
	default:
		return u
	}
	return nil
}

// checkServerURL is checkURL for a URL that must name a host.
func checkServerURL(at *spot, address string, schemes ...string) *url.URL {
	u := checkURL(at, address, schemes...)
	if u == nil {
		return nil
	}
	if u.Hostname() == "" {
		at.fail("names no host; write it like %s://host:port", u.Scheme)
		return nil
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		at.fail("has a bad port; use a number from 1 to 65535")
		return nil
	}
	return u
}

func orList(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}
