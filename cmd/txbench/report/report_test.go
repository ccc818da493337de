package report

import (
	"encoding/xml"
	"strings"
	"testing"
)

func rates(values ...float64) *Outcome {
	outcome := new(Outcome)
	for _, value := range values {
		outcome.Runs = append(outcome.Runs, []Figure{{Rate, value}})
	}
	return outcome
}

func sample() *Results {
	return &Results{Systems: []string{"ours", "fast", "slow", "broken"}, Workloads: []*Workload{{
		Name: "work", Title: "a <b> & c",
		Outcomes: map[string]*Outcome{
			"ours": rates(9000, 3000, 6000), "fast": rates(1000, 3000), "slow": rates(1000),
			"broken": {Runs: rates(99999).Runs, Failure: "a message is missing"},
		},
	}}}
}

func TestJudge(t *testing.T) {
	both := []string{"slow", "fast"}
	for _, c := range []struct {
		target            Target
		measured, verdict string
	}{
		{Target{AtLeast: 3, Of: both}, "3.00x fast", Met},
		{Target{AtLeast: 3.1, Of: both}, "3.00x fast", Missed},
		{Target{AtMost: 5, Of: both}, "6.00x slow", Missed},
		{Target{AtMost: 6000}, "6,000", Met},
		{Target{Of: both}, "3.00x fast", ""},
		{Target{AtLeast: 2, Of: []string{"slow", "broken"}}, "6.00x slow", NotJudged + ": a peer is absent"},
		{Target{AtLeast: 2, Of: both, In: "unrun"}, "", NotJudged},
	} {
		results := sample()
		c.target.Metric = Rate
		if measured, verdict := results.Judge(results.Workloads[0], c.target); measured != c.measured || verdict != c.verdict {
			t.Errorf("%v: got %q, %q; want %q, %q", c.target, measured, verdict, c.measured, c.verdict)
		}
	}
}

func TestAFailedSystemShowsNoFigure(t *testing.T) {
	results := sample()
	table, chart := results.Markdown(), results.Chart(results.Systems)
	if !strings.Contains(table, "| 6,000 ±50% | 2,000 ±50% | 1,000 |") || !strings.Contains(table, "FAILED: work on broken") {
		t.Errorf("the table is\n%s", table)
	}
	if strings.Contains(table+chart, "99,999") {
		t.Error("a figure of a failed system is shown")
	}
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(chart), &svg); err != nil || strings.Join(svg.Texts, "|") != "a <b> & c|ours|6,000/s|fast|2,000/s|slow|1,000/s" {
		t.Errorf("the chart has %q (%v)", svg.Texts, err)
	}
}
