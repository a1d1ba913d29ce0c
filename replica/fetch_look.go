package replica

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica/internal/isr"
)

// A view is what one look at a partition found.
type view struct {
	err           error
	highWatermark logstore.Offset
	stable        logstore.Offset
	start         logstore.Offset
	readable      logstore.Offset // the reader may have what is below this
	records       vfs.Range
	aborted       []logstore.AbortedTransaction // among the records, for read_committed
	epochs        []wire.EpochStart             // of the records, for a follower, unless all are of the present one
	showsStart    bool                          // to a consumer, although the offset is out of range
	throttled     bool                          // the reader is a follower that the leader's throttle applies to
	tier          *tier.Partition               // of a leader, for a consumer
	remote        bool                          // the records were sought there
	overruled     bool                          // its next request must count for the partition, although it may not name it

	// Set if the reader is to go to a follower.
	redirected bool
	nearest    metadata.BrokerID

	// Set if the reader's log has left the leader's.
	diverged  bool
	lastEpoch metadata.LeaderEpoch
	epochEnd  logstore.Offset
}

// turnsAway reports whether the reader must do something else than read on.
func (v *view) turnsAway() bool { return v.err != nil || v.diverged || v.redirected }

// look finds the bounds of a read. With arrived, which holds once for each
// request, a follower's offset also counts as its acknowledgement.
func (a *watch) look(w *wakeups, f *fetch, arrived bool) view {
	if err := a.check(f); err != nil {
		a.detach()
		return view{err: err, start: -1}
	}
	if a.partition == nil {
		if err := a.attach(a.session.m); err != nil {
			return view{err: err, start: -1}
		}
	}
	p := a.partition
	p.mu.Lock()
	withdrawn := p.withdrawn
	v := p.bounds(a, f)
	if v.turnsAway() {
		a.reviseRefusal(&v)
	}
	if a.session.isFollower() && v.err == nil {
		a.lookAsFollower(w, f, &v, arrived)
	}
	v.overruled = a.overruled
	if f.rack != "" && p.leader != nil && v.err == nil && !v.diverged {
		v.nearest = p.nearest(f, a.offset)
		v.redirected = v.nearest != metadata.NoBroker
	}
	v.highWatermark = p.log.HighWatermark()
	if v.stable = p.log.LastStable(v.highWatermark); f.stableOnly {
		v.readable = v.stable
	}
	p.mu.Unlock()
	if withdrawn {
		// The name may stand for a new topic by now, or for none.
		a.detach()
		return a.look(w, f, arrived)
	}
	return v
}

// reviseRefusal replaces an answer that would make a reader give up records which exist: in the
// remote store, or on a leader that may have replaced this one. It needs the partition's lock.
func (a *watch) reviseRefusal(v *view) {
	p, outOfRange := a.partition, errors.Is(v.err, kerr.OffsetOutOfRange)
	if a.session.isFollower() {
		if outOfRange && a.offset <= v.start && p.hasRemotePast() {
			v.err = kerr.OffsetMovedToTieredStorage
		}
	} else if a.offset >= v.start && (v.diverged || outOfRange) {
		if err := p.doubtLoss(time.Now()); err != nil {
			*v = view{err: err, start: -1}
		}
	}
}

// lookAsFollower needs the partition's lock.
func (a *watch) lookAsFollower(w *wakeups, f *fetch, v *view, arrived bool) {
	p := a.partition
	if arrived && !v.diverged {
		p.overruleOthers(w, a)
		p.carryOut(w, p.leader.Fetched(f.arrivedAt, isr.Fetch{
			From: a.session.replica, BrokerEpoch: f.brokerEpoch, Offset: a.offset, Start: a.start, Session: a.session,
		}))
	}
	if p.throttles(a.session.replica) {
		v.throttled = !p.leader.WaitsFor(f.arrivedAt, a.session.replica)
	}
	if a.lastEpoch != p.epoch && a.unread(v) {
		v.epochs = p.epochsFrom(a.offset, p.epoch)
	}
}

// overruleOthers has a follower's other sessions vouch for their offsets again. The request of a may
// be one that was given up and came late, and the session in use does not repeat what has not moved.
func (p *partition) overruleOthers(w *wakeups, a *watch) {
	if a.overruled = false; p.leader.HeardBy(a.session.replica, a.session) {
		return
	}
	for _, other := range p.watchers {
		if other != a && other.session.replica == a.session.replica {
			other.overruled = true
			other.session.mark(w, other, false)
		}
	}
}

// bounds judges the reader's epochs and offset, and finds how far it may read. It needs the lock.
func (p *partition) bounds(a *watch, f *fetch) view {
	v := view{start: -1}
	follower := a.session.isFollower()
	if v.err = p.checkRole(a.leaderEpoch, f.leaderOnly); v.err != nil {
		return v
	}
	if follower {
		if err := p.leader.Admits(a.session.replica, f.brokerEpoch); err != nil {
			v.err = wire.Errorf(kerr.NotLeaderForPartition, "broker %d cannot follow %v: %v", a.session.replica, p, err)
			return v
		}
	}
	localStart := p.log.Start()
	v.start, v.readable = localStart, p.log.End()
	if !follower {
		v.start, v.readable = p.tiering.Load().First(localStart), p.log.HighWatermark()
		if p.leader != nil {
			v.tier = p.leader.tier
		}
	}
	// At the log's start, the epoch before it is known only to the remote store.
	inLog := a.offset > localStart || a.offset == localStart && v.start >= localStart
	if a.lastEpoch != metadata.NoLeaderEpoch && inLog && p.leader != nil {
		if p.compareHistories(a, &v); v.turnsAway() {
			return v
		}
	}
	if a.offset < v.start || a.offset > p.log.End() || a.offset < localStart && v.tier == nil {
		v.err, v.showsStart = kerr.OffsetOutOfRange, p.leader == nil
		// Only the leader's word should make a consumer give up its position. One that
		// was sent here knows that, and franz-go goes back on no other code.
		if p.leader == nil && (f.rack == "" || a.offset >= v.start) {
			v.err = p.notLeader()
		}
	}
	return v
}

// compareHistories turns a reader away if its log is not known to be the start of this leader's.
func (p *partition) compareHistories(a *watch, v *view) {
	v.lastEpoch, v.epochEnd = p.log.EndOfEpoch(a.lastEpoch)
	if v.lastEpoch == metadata.NoLeaderEpoch {
		v.err = kerr.OffsetOutOfRange
		return
	}
	if v.epochEnd < p.log.End() {
		if v.err = translate(p.log.ConfirmEpoch(a.lastEpoch, a.offset)); v.err != nil {
			return
		}
	}
	if v.diverged = v.lastEpoch < a.lastEpoch || v.epochEnd < a.offset; v.diverged {
		return
	}
	if a.session.isFollower() && !p.leader.MayLead(a.session.replica) && p.forgot(a.lastEpoch, a.offset) {
		// It goes back to the start, and restarts there. Its records would never be read,
		// but their producers and open transactions would count once it led.
		if v.diverged, v.epochEnd = a.offset > v.start, v.start; !v.diverged {
			v.err = kerr.OffsetOutOfRange
		}
	}
}

// forgot reports whether this log has lost what would show that another, which ends at an offset
// in an epoch, has its history. EndOfEpoch has every epoch from before the start end there.
func (p *partition) forgot(epoch metadata.LeaderEpoch, end logstore.Offset) bool {
	before := p.log.EpochAt(end - 1)
	if before == epoch || p.log.EpochAt(end) == epoch {
		return false
	}
	return end == p.log.Start() || before == metadata.NoLeaderEpoch
}

// nearest returns the follower to which this leader should send a consumer, or
// NoBroker if none is nearer to it than the leader is (KIP-392).
func (p *partition) nearest(f *fetch, offset logstore.Offset) metadata.BrokerID {
	img := p.m.image.Load()
	if img.Broker(p.m.self).Rack == f.rack {
		return metadata.NoBroker
	}
	return p.leader.Holder(offset, func(id metadata.BrokerID) bool {
		broker := img.Broker(id)
		if !broker.Active() || broker.Rack != f.rack {
			return false
		}
		_, reachable := broker.Endpoint(f.reader.ListenerName())
		return reachable
	})
}
