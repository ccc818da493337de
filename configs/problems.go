package configs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Place is a line of a file.
type Place struct {
	File string
	Line int
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return p.File + ":" + strconv.Itoa(p.Line)
}

// Problem is one fault in a file.
type Problem struct {
	Place
	// Text gives the cause and the remedy.
	Text string
}

func (p Problem) Error() string { return p.Place.String() + ": " + p.Text }

// Problems is all that is wrong with some files, one to a line.
type Problems []Problem

// maxProblems keeps the report on a wholly wrong file short and quick.
const maxProblems = 20

// Add records a problem, unless there are too many already.
func (ps *Problems) Add(at Place, format string, args ...any) {
	if !ps.Full() {
		*ps = append(*ps, Problem{at, fmt.Sprintf(format, args...)})
	}
}

// Full reports whether further problems would be left out.
func (ps Problems) Full() bool { return len(ps) >= maxProblems }

// Err returns the problems in the order of their lines, or nil if there are none.
func (ps Problems) Err() error {
	if len(ps) == 0 {
		return nil
	}
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return ps
}

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	if ps.Full() {
		lines = append(lines, "there may be more; mend these first")
	}
	return strings.Join(lines, "\n")
}

// spot is a setting's place in the file, through which problems are reported.
type spot struct {
	*decoder
	parent *spot
	// name is the setting's key, or "" for an item of a list.
	name string
	line int
	// given is false for a setting that the file leaves out; its line is then its section's.
	given bool
	// failed keeps one slip from being reported several times over.
	failed bool
	keys   map[string]*spot
	items  []*spot
}

func (s *spot) key(name string) *spot {
	child := s.keys[name]
	if child == nil {
		if s.keys == nil {
			s.keys = map[string]*spot{}
		}
		child = &spot{decoder: s.decoder, parent: s, name: name}
		s.keys[name] = child
	}
	if !child.given {
		child.line = s.line
	}
	return child
}

func (s *spot) item(i int) *spot {
	for len(s.items) <= i {
		s.items = append(s.items, &spot{decoder: s.decoder, parent: s, line: s.line})
	}
	return s.items[i]
}

func (s *spot) place() Place { return Place{s.file, s.line} }

func (s *spot) path() string {
	if s.parent == nil {
		return ""
	}
	return strings.Trim(s.parent.path()+"."+s.name, ".")
}

// fail reports the cause of a problem with this setting, and its remedy.
func (s *spot) fail(format string, args ...any) {
	for above := s; above != nil; above = above.parent {
		if above.failed && (above == s || !s.given) {
			return
		}
	}
	s.failed = true
	s.failAt(s.line, format, args...)
}

// failAt reports a problem with one line of this section.
func (s *spot) failAt(line int, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if path := s.path(); path != "" {
		text = path + ": " + text
	}
	s.problems.Add(Place{s.file, line}, "%s", text)
}

// suggest returns the opening of a remedy that offers the closest known name, or "".
func suggest(name string, known []string) string {
	if best := closest(name, known); best != "" {
		return fmt.Sprintf("did you mean %q? Otherwise ", best)
	}
	return ""
}

// closest returns the known name that name is most likely a slip for, or "".
func closest(name string, known []string) (best string) {
	least := min(len(name)/3, 3) + 2
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if len(name) > maxName || max(len(name)-len(candidate), len(candidate)-len(name)) >= least {
			continue
		}
		if d := editDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least && d < len(name) {
			best, least = candidate, d
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
