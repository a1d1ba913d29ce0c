//go:build sim

package sim

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// The kinds of key in the offsets topic.
const (
	lastOffsetKey = 1
	groupEpochKey = 3
	memberKey     = 5
)

// returns notes from the group's records the two ways in which, as in Kafka, a member of the
// consumer protocol gets an epoch a second time. No coordinator can then tell its old commits from new ones.
type returns struct {
	// beforeRenumbering counts the entries that are older than the last time the group's epochs began again.
	beforeRenumbering int
	removed           map[string]bool
	// count is how often each member ID has come back.
	count map[string]int
}

func (r *returns) note(record batch.Record, entries int) {
	if r.removed == nil {
		r.removed, r.count = map[string]bool{}, map[string]int{}
	}
	switch key, gone := (kbin.Reader{Src: record.Key}), record.Value == nil; key.Int16() {
	case groupEpochKey:
		if gone {
			r.beforeRenumbering = entries
		}
	case memberKey:
		_, id := key.String(), key.String()
		if r.removed[id] && !gone {
			r.count[id]++
		}
		r.removed[id] = gone
	}
}

// excuses a plain commit that was delayed while its member rejoined a renumbered group,
// or whose static member was displaced and then put back by a late copy of its own join.
func (r *returns) excuses(e *entry) bool {
	t := e.tenure
	return e.txn == nil && (t.evicted && e.number < r.beforeRenumbering || t.static && r.count[t.process] > t.returns)
}
