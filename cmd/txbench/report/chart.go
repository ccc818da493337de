package report

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// Chart draws the rates of some systems as SVG, with a panel for each workload
// that two of them ran. Each panel has its own scale, starting at zero.
func (r *Results) Chart(systems []string) string {
	const width, margin, barsFrom, longestBar, line = 760, 16, 110, 560, 20
	var body strings.Builder
	y := margin
	for _, w := range r.Workloads {
		measured := slices.DeleteFunc(slices.Clone(systems), func(system string) bool { return len(w.values(system, Rate)) == 0 })
		_, top := w.Best(measured, Rate, false)
		if len(measured) < 2 || top == 0 {
			continue
		}
		fmt.Fprintf(&body, `<text x="%d" y="%d" font-weight="600">%s</text>`+"\n", margin, y+12, html.EscapeString(w.Title))
		y += line
		for _, system := range measured {
			rate, _ := w.Median(system, Rate)
			length, colour := max(1, int(longestBar*rate/top)), "#9aa4b1"
			if system == r.Systems[0] {
				colour = "#1f6feb"
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barsFrom-8, y+12, html.EscapeString(system))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="15" rx="2" fill="%s"/>`, barsFrom, y, length, colour)
			fmt.Fprintf(&body, `<text x="%d" y="%d">%s/s</text>`+"\n", barsFrom+length+6, y+12, number(rate))
			y += line
		}
		y += margin
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img"
font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<title>Operations a second, each synced before it is acknowledged</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
%s</svg>
`, width, y, body.String())
}
