package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// Markdown renders the results as tables, padded to be read in a terminal too.
func (r *Results) Markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Measured on %s: %s. The disk syncs %s times a second.\n",
		r.Machine.Date.Format(time.DateOnly), r.Machine.Platform, number(r.Machine.SyncsPerSecond))
	text.WriteString("Figures are medians; ± is half the range of the runs.\n")

	work := [][]string{{"Workload", "Work", "Runs"}}
	targets := [][]string{{"Workload", "Figure", "Target", "Measured", "Verdict"}}
	for _, w := range r.Workloads {
		work = append(work, []string{w.Name, w.Title, w.Method})
		for _, t := range w.Targets {
			measured, verdict := r.Judge(w, t)
			targets = append(targets, []string{w.Name, string(t.Metric), t.String(), measured, verdict})
		}
	}
	for _, rows := range [][][]string{work, r.figureRows(), targets} {
		writeTable(&text, rows)
	}
	for _, w := range r.Workloads {
		for _, system := range r.Systems {
			if outcome := w.Outcomes[system]; outcome != nil && outcome.Failure != "" {
				cause, _, _ := strings.Cut(outcome.Failure, "\n")
				fmt.Fprintf(&text, "\nFAILED: %s on %s: %s\n", w.Name, system, cause)
			}
		}
	}
	return text.String()
}

func (r *Results) figureRows() [][]string {
	systems := slices.DeleteFunc(slices.Clone(r.Systems), func(system string) bool {
		return !slices.ContainsFunc(r.Workloads, func(w *Workload) bool { return w.Outcomes[system] != nil })
	})
	rows := [][]string{append([]string{"Workload", "Figure"}, systems...)}
	for _, w := range r.Workloads {
		name := w.Name
		for _, metric := range w.metrics(systems) {
			row := []string{name, string(metric)}
			for _, system := range systems {
				row = append(row, w.cell(system, metric))
			}
			rows, name = append(rows, row), ""
		}
	}
	return rows
}

func (w *Workload) cell(system string, metric Metric) string {
	median, ok := w.Median(system, metric)
	if !ok {
		return ""
	}
	if values := w.values(system, metric); metric == Rate && len(values) > 1 && median > 0 {
		return fmt.Sprintf("%s ±%.0f%%", number(median), 50*(values[len(values)-1]-values[0])/median)
	}
	return number(median)
}

func writeTable(text *strings.Builder, rows [][]string) {
	if len(rows) < 2 {
		return
	}
	widths, rule := make([]int, len(rows[0])), make([]string, len(rows[0]))
	for column := range widths {
		for _, row := range rows {
			widths[column] = max(widths[column], utf8.RuneCountInString(row[column]))
		}
		rule[column] = strings.Repeat("-", widths[column])
	}
	text.WriteString("\n")
	for _, row := range slices.Insert(rows, 1, rule) {
		for column, cell := range row {
			fmt.Fprintf(text, "| %-*s ", widths[column], cell)
		}
		text.WriteString("|\n")
	}
}

// number shows three significant digits, or all those before the point.
func number(value float64) string {
	if math.Abs(value) >= 100 {
		return humanize.Comma(int64(math.Round(value)))
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// String shows the figure in a line of progress.
func (f Figure) String() string { return number(f.Value) + " " + string(f.Metric) }
