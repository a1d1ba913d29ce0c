package consumers

import (
	"slices"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// handover is a faultless history, in which b repeats the record that a did not commit.
func handover() History {
	topic := []workload.Record{{Offset: 0, Value: "w"}, {Offset: 1, Value: "x"}, {Offset: 2, Value: "y"}, {Offset: 3, Value: "z"}}
	return History{
		Topic: topic,
		Lives: []*Life{
			{Name: "a", Report: Report{Reads: slices.Clone(topic[:2]), Commits: []Commit{{0, 1}}}},
			{Name: "b", Floor: Offsets{1}, Report: Report{Reads: slices.Clone(topic[1:]), Commits: []Commit{{0, 3}}}},
		},
		Stored: []Commit{{0, 1}, {0, 3}, {0, 4}},
		Polls:  []Poll{{}, {Offsets{1}, Offsets{1}}, {Offsets{1}, Offsets{3}}, {Offsets{1}, Offsets{3}}, {Offsets{3}, Offsets{4}}},
	}
}

func TestCheck(t *testing.T) {
	skip := func(n int, dropsLast bool) func(*History) {
		return func(h *History) { h.Lives[0].DropsLast, h.Lives[1].Reads = dropsLast, h.Lives[1].Reads[1+n:] }
	}
	for name, tc := range map[string]struct {
		change func(*History)
		want   workload.Kind
	}{
		"nothing":                         {func(*History) {}, ""},
		"a record is skipped":             {skip(1, false), unread},
		"by a client that drops its last": {skip(1, true), ""},
		"but not two":                     {skip(2, true), unread},
		"a value differs":                 {func(h *History) { h.Lives[1].Reads[0].Value = "?" }, misread},
		"a member starts over":            {func(h *History) { h.Lives[1].Reads = h.Topic }, reread},
		"an acknowledged commit is gone":  {func(h *History) { h.Lives[0].Commits[0].Offset = 2 }, forgotten},
		"an answer goes back":             {func(h *History) { h.Polls[3].Fetched[0] = 1 }, forgotten},
		"an answer is empty":              {func(h *History) { h.Polls[1].Fetched[0] = 0 }, forgotten},
		"an answer was never stored":      {func(h *History) { h.Polls[2].Fetched[0] = 2 }, forgotten},
		"the last answer is old":          {func(h *History) { h.Polls[4].Fetched[0] = 3 }, forgotten},
		"a stale commit is stored": {func(h *History) {
			h.Stored, h.Polls[3].Fetched[0] = slices.Insert(h.Stored, 2, Commit{0, 2}), 2
		}, rewound},
	} {
		t.Run(name, func(t *testing.T) {
			h := handover()
			tc.change(&h)
			faults := check(h)
			if tc.want == "" && len(faults) > 0 || tc.want != "" && (len(faults) != 1 || faults[0].Kind != tc.want) {
				t.Errorf("found %v, want %q", faults, tc.want)
			}
		})
	}
}
