package workload

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

// soundHistory has two producers, a write of unknown outcome that landed and one
// that did not, and a refused one.
func soundHistory() History {
	return History{
		Writes: []Write{
			{Record{0, 1, "a"}, 1, Acknowledged},
			{Record{0, 0, "b"}, 2, Acknowledged},
			{Record{1, 0, "c"}, 1, Acknowledged},
			{Record{0, -1, "landed"}, 1, MayBeWritten},
			{Record{0, -1, "dropped"}, 1, MayBeWritten},
			{Record{0, -1, "refused"}, 3, Refused},
		},
		Seen:  []Record{{0, 0, "b"}, {0, 1, "a"}},
		Final: []Record{{1, 0, "c"}, {0, 0, "b"}, {0, 1, "a"}, {0, 2, "landed"}},
	}
}

func TestCheckFindsEachKindOfFault(t *testing.T) {
	add := func(r Record) func(*History) { return func(h *History) { h.Final = append(h.Final, r) } }
	for name, c := range map[string]struct {
		spoil func(*History)
		want  []Kind
	}{
		"none":                          {func(*History) {}, nil},
		"a late write lands":            {add(Record{0, 3, "dropped"}), nil},
		"an acknowledged record gone":   {func(h *History) { h.Final = h.Final[1:] }, []Kind{Lost}},
		"acknowledged at other offset":  {func(h *History) { h.Writes[2].Offset = 1 }, []Kind{Moved}},
		"stored in another partition":   {add(Record{1, 1, "dropped"}), []Kind{Moved}},
		"an acknowledged record twice":  {add(Record{0, 3, "a"}), []Kind{Doubled}},
		"an unanswered record twice":    {add(Record{0, 3, "landed"}), []Kind{Doubled}},
		"a later write overtakes":       {func(h *History) { h.Writes[0], h.Writes[3] = h.Writes[3], h.Writes[0] }, []Kind{Reordered}},
		"a read record is replaced":     {func(h *History) { h.Seen = append(h.Seen, Record{0, 2, "dropped"}) }, []Kind{Changed}},
		"a read record is cut off":      {func(h *History) { h.Seen = append(h.Seen, Record{2, 0, "dropped"}) }, []Kind{Changed}},
		"the consumer misses a record":  {func(h *History) { h.Seen = h.Seen[1:] }, []Kind{Skipped}},
		"the consumer goes back":        {func(h *History) { h.Seen = append(h.Seen, h.Seen[1]) }, []Kind{Skipped}},
		"the log has a gap":             {add(Record{0, 4, "dropped"}), []Kind{Skipped}},
		"a refused record is stored":    {add(Record{0, 3, "refused"}), []Kind{Invented}},
		"a record's bytes have changed": {func(h *History) { h.Final[0].Value = "C" }, []Kind{Invented, Lost}},
		"a client complains":            {func(h *History) { h.Alarms = []error{errors.New("truncated")} }, []Kind{Alarmed}},
	} {
		t.Run(name, func(t *testing.T) {
			h := soundHistory()
			c.spoil(&h)
			faults := Check(h)
			if !slices.EqualFunc(faults, c.want, func(f Fault, kind Kind) bool { return f.Kind == kind }) {
				t.Errorf("found %v, want %v", faults, c.want)
			}
		})
	}
}

func TestR48TimeoutsAndLostLeadershipMayBeWritten(t *testing.T) {
	for _, c := range []struct {
		acks int16
		err  error
		want Outcome
	}{
		{-1, nil, Acknowledged},
		{1, nil, MayBeWritten},
		{-1, kerr.RequestTimedOut, MayBeWritten},
		{-1, context.DeadlineExceeded, MayBeWritten},
		{-1, kerr.NotLeaderForPartition, MayBeWritten},
		{-1, kerr.NotEnoughReplicasAfterAppend, MayBeWritten},
		{-1, kerr.NotEnoughReplicas, Refused},
	} {
		if got := OutcomeOf(c.acks, c.err); got != c.want {
			t.Errorf("acks=%d with error %v has outcome %d, want %d", c.acks, c.err, got, c.want)
		}
	}
}

func TestCompareReplicas(t *testing.T) {
	folder := func(files map[string]string) string {
		dir := t.TempDir()
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		return dir
	}
	leader := folder(map[string]string{"0.log": "abcd", "0.index": "1"})
	rolled := folder(map[string]string{"0.log": "ab", "2.log": "cd", "0.index": "2"})
	if err := CompareReplicas(leader, rolled); err != nil {
		t.Error(err)
	}
	for want, other := range map[string]string{
		"differ from byte 2": folder(map[string]string{"0.log": "abXd"}),
		"differ from byte 3": folder(map[string]string{"0.log": "abc"}),
		"differ from byte 4": folder(map[string]string{"0.log": "abcd", "4.log": "e"}),
		"no such file":       filepath.Join(leader, "missing"),
	} {
		if err := CompareReplicas(leader, rolled, other); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}
