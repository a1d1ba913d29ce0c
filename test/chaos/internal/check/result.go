package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// Result is the judgement of a history.
type Result struct {
	// Findings has the first few of each kind, and Totals the number of each.
	Findings []workload.Fault
	Totals   map[workload.Kind]int
	Counts   []Count
	Trends   []Trend
}

// Count is how many there were of something.
type Count struct {
	What string
	N    int
}

// Verdict sums up the findings in one line.
func (r Result) Verdict() string {
	if len(r.Findings) == 0 {
		return "Nothing found"
	}
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(r.Totals)) {
		kinds = append(kinds, fmt.Sprintf("%s (%d)", kind, r.Totals[kind]))
	}
	return "Found: " + strings.Join(kinds, ", ")
}

func (r Result) String() string {
	var text strings.Builder
	for _, c := range r.Counts {
		fmt.Fprintf(&text, "%9d %s\n", c.N, c.What)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\nearly → late\tspan")
	for _, resource := range Resources {
		fmt.Fprint(table, "\t", resource.Name)
	}
	for _, t := range r.Trends {
		fmt.Fprintf(table, "\n%s\t%v", t.Of, t.Span)
		for _, change := range t.Changes {
			fmt.Fprint(table, "\t", change)
		}
	}
	fmt.Fprint(table, "\n\n")
	table.Flush()
	for _, f := range r.Findings {
		fmt.Fprintln(&text, f)
	}
	return text.String() + r.Verdict()
}
