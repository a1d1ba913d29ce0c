package health

import (
	"slices"
	"strings"
	"testing"
)

func TestDisksAreFullFillingOrFine(t *testing.T) {
	const gib, reserve = 1 << 30, 128 << 20
	for _, c := range []struct {
		usable, logs int64
		full         bool
		want         string
	}{
		{usable: 500 * gib, logs: 500 * gib},
		{usable: gib, logs: 1 << 20},
		{usable: 90 * gib, logs: 900 * gib, want: "warning disk-filling Disk filling: /data on broker 1 has 90.0 GiB left of 1000.0 GiB"},
		{usable: 200 << 20, want: "warning disk-filling"},
		{usable: 100 << 20, full: true, want: "problem disk-full Disk full: /data on broker 1 has 100.0 MiB left of 1000.0 GiB, with a reserve of 128.0 MiB."},
	} {
		space := Space{Path: "/data", TotalBytes: 1000 * gib, UsableBytes: c.usable, ReserveBytes: reserve, LogBytes: c.logs, Full: c.full}
		f := Facts{Brokers: []Contact{{ID: 1, Report: Report{Space: []Space{space}}}}}
		var got []string
		for _, found := range slices.Concat(f.ofSpace(Problem), f.ofSpace(Warning)) {
			got = append(got, string(found.Severity)+" "+found.Code+" "+found.What)
		}
		if len(got) != min(len(c.want), 1) || !strings.HasPrefix(strings.Join(got, ""), c.want) {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
