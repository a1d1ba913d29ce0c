package replica

import (
	"slices"

	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// A watch is one partition of a fetch session. The partition marks it when
// something happens, so that a fetch looks only at what has changed.
type watch struct {
	session *session
	name    TopicPartition
	marked  bool // guarded by session.mu
	// overruled says that the leader has since heard of the follower by another session. It is guarded by partition.mu.
	overruled bool

	// The rest is guarded by session.serving.
	partition *partition // nil while this broker has no such replica
	forgotten bool
	queued    bool // in session.candidates

	offset      logstore.Offset
	start       logstore.Offset // of a follower's log
	maxBytes    int
	leaderEpoch metadata.LeaderEpoch
	lastEpoch   metadata.LeaderEpoch // of the last batch that the reader holds

	toldHighWatermark, toldStable, toldStart logstore.Offset
}

// A change is what a partition tells its watchers of.
type change int

const (
	grew change = iota
	committed
	startMoved
	roleChanged
)

// notify marks the watchers that c concerns. News that a reader is not waiting for
// ends no long poll, and travels with the next reply.
func (p *partition) notify(w *wakeups, c change) {
	for _, watch := range p.watchers {
		follower := watch.session.isFollower()
		if c == grew && !follower {
			continue
		}
		urgent := true
		switch c {
		case startMoved:
			urgent = follower
		case committed:
			urgent = !follower || p.m.rackAware
		}
		watch.session.mark(w, watch, urgent)
	}
}

func (a *watch) attach(m *Manager) error {
	p, err := m.find(a.name)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a.partition, p.watchers = p, append(p.watchers, a)
	return nil
}

func (a *watch) detach() {
	p := a.partition
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	at := slices.Index(p.watchers, a)
	a.partition, p.watchers = nil, slices.Delete(p.watchers, at, at+1)
}

// unread reports whether the partition has records that the reader may have.
func (a *watch) unread(v *view) bool { return !v.turnsAway() && a.offset < v.readable }

// isAwaited reports whether a follower must hear of v at once: a deletion waits
// for it to move its start, and its own consumers for its high watermark.
func (a *watch) isAwaited(v *view) bool {
	return a.session.isFollower() && (v.start > max(a.start, 0) && v.start != a.toldStart ||
		a.session.m.rackAware && v.highWatermark != a.toldHighWatermark)
}

// isNews reports whether an incremental reply must mention the partition.
func (a *watch) isNews(v *view) bool {
	return v.turnsAway() || v.records.Length > 0 ||
		v.highWatermark != a.toldHighWatermark || v.stable != a.toldStable || v.start != a.toldStart
}
