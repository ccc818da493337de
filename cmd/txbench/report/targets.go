package report

import (
	"cmp"
	"fmt"
	"strings"
)

// Target bounds one of txgate's medians, or its ratio to the best of some systems.
// With neither bound it only asks for the ratio to be shown.
type Target struct {
	Metric  Metric  `json:"metric"`
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
	// Of lists the systems to compare with, and In the workload, if it is another.
	Of []string `json:"of,omitempty"`
	In string   `json:"in,omitempty"`
}

// The verdicts. A ratio to only some of its systems can miss, but not meet.
const (
	Met       = "met"
	Missed    = "MISSED"
	NotJudged = "not judged"
)

// Judge returns what was measured for a target, in words, and the verdict.
func (r *Results) Judge(w *Workload, t Target) (measured, verdict string) {
	value, ok := w.Median(r.Systems[0], t.Metric)
	if !ok {
		return "", NotJudged
	}
	measured, complete := number(value), true
	if len(t.Of) > 0 {
		other := r.Workload(cmp.Or(t.In, w.Name))
		best, reference := other.Best(t.Of, t.Metric, t.AtMost > 0)
		if reference == 0 {
			return "", NotJudged
		}
		value /= reference
		measured = fmt.Sprintf("%.2fx %s", value, best)
		for _, system := range t.Of {
			complete = complete && other.Outcomes[system] != nil && other.Outcomes[system].Failure == ""
		}
	}
	switch {
	case t.AtLeast == 0 && t.AtMost == 0:
		return measured, ""
	case w.Reduced:
		return measured, NotJudged + ": reduced size"
	case value < t.AtLeast, t.AtMost > 0 && value > t.AtMost:
		return measured, Missed
	case !complete:
		return measured, NotJudged + ": a peer is absent"
	}
	return measured, Met
}

// String states the target.
func (t Target) String() string {
	var text string
	switch {
	case t.AtLeast > 0:
		text = fmt.Sprintf("at least %g", t.AtLeast)
	case t.AtMost > 0:
		text = fmt.Sprintf("at most %g", t.AtMost)
	}
	if len(t.Of) == 0 {
		return text
	}
	if text == "" {
		text = "compared with "
	} else {
		text += "x "
	}
	if len(t.Of) > 1 {
		text += "the best of "
	}
	text += strings.Join(t.Of, ", ")
	if t.In != "" {
		text += " in " + t.In
	}
	return text
}
