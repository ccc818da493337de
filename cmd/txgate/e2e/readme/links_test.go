package readme

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestEveryLinkResolves(t *testing.T) {
	checkout := os.DirFS(gatewaytest.Root(t))
	pages, _ := fs.Glob(checkout, "docs/*.md")
	readme := read(t, "README.md")
	for _, page := range pages {
		if !strings.Contains(readme, "]("+page+") |") {
			t.Errorf("the README's table lacks %s", page)
		}
	}
	top, _ := fs.Glob(checkout, "*.md")
	for _, page := range append(top, pages...) {
		prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(read(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(match[1], ":") {
				continue
			}
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := fs.Stat(checkout, target); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if anchor != "" && !anchors(read(t, target))[anchor] {
				t.Errorf("%s links to %s#%s, which is no heading", page, target, anchor)
			}
		}
	}
}

// anchors are those that GitHub gives a page's headings.
func anchors(markdown string) map[string]bool {
	found := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(markdown, ""), -1) {
		stem := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		anchor := stem
		for n := 1; found[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", stem, n)
		}
		found[anchor] = true
	}
	return found
}
