package isr

import (
	"errors"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// Why a fetch does not count.
var (
	errNotReplica       = errors.New("not a replica of the partition")
	errStaleBrokerEpoch = errors.New("its broker epoch has been superseded")
)

const unknownOffset logstore.Offset = -1

// Session tells when a follower last fetched. An incremental fetch does not name
// idle partitions, yet vouches for all of them.
type Session interface{ LastFetch() time.Time }

// Fetch is a follower's request for one partition, known not to diverge.
type Fetch struct {
	From        metadata.BrokerID
	BrokerEpoch metadata.BrokerEpoch
	Offset      logstore.Offset
	Start       logstore.Offset // of the follower's log, as it is on disk
	Session     Session
}

type follower struct {
	id           metadata.BrokerID
	inSync       bool // in the committed ISR
	proposed     bool // in a proposal that may yet be committed
	eligible     bool // out of the ISR, yet fit to lead (KIP-966)
	lastEligible bool // would be eligible had it not crashed, and may be elected as the most complete
	live         bool // registered, unfenced and on a disk that works
	active       bool // live, and not shutting down
	registered   metadata.BrokerEpoch

	fetchedAs        metadata.BrokerEpoch
	start, end       logstore.Offset
	session          Session
	caughtUpAt       time.Time
	fetchedAt        time.Time
	leaderEndAtFetch logstore.Offset
}

func newFollower(id metadata.BrokerID) follower {
	return follower{id: id, registered: metadata.NoBrokerEpoch, fetchedAs: metadata.NoBrokerEpoch, end: unknownOffset}
}

func (f *follower) register(b *metadata.Broker, offline bool) {
	f.live, f.active = b != nil && !b.Fenced && !offline, b.Active() && !offline
	if b != nil {
		f.registered = b.Epoch
	}
}

// mayJoin holds only if the position on record came from the process that is
// registered now: an earlier one may have had another disk (KIP-903).
func (f *follower) mayJoin() bool { return f.active && f.fetchedAs == f.registered }

func (f *follower) creditIdleTime(leaderEnd logstore.Offset) {
	if f.session == nil || f.end < leaderEnd {
		return
	}
	if at := f.session.LastFetch(); at.After(f.caughtUpAt) {
		f.caughtUpAt = at
	}
}

// Admits says why a broker may not fetch as a follower, or nil if it may.
func (l *Leader) Admits(from metadata.BrokerID, epoch metadata.BrokerEpoch) error {
	f := l.follower(from)
	if f == nil {
		return errNotReplica
	}
	// Fetches before version 15 carry no broker epoch. They never lead to joining.
	if epoch != metadata.NoBrokerEpoch && epoch < max(f.registered, f.fetchedAs) {
		return errStaleBrokerEpoch
	}
	return nil
}

// MayLead reports whether an admitted follower could be elected, so that what it holds
// below the high watermark is known to be the leader's history.
func (l *Leader) MayLead(from metadata.BrokerID) bool {
	return l.follower(from).mayLead()
}

// electable holds if the controller could elect it outright.
func (f *follower) electable() bool { return f.inSync || f.proposed || f.eligible }

// mayLead also counts an election of the most complete log.
func (f *follower) mayLead() bool { return f.electable() || f.lastEligible }

// HeardBy reports whether an admitted follower's position on record came by a session.
func (l *Leader) HeardBy(from metadata.BrokerID, s Session) bool {
	return l.follower(from).session == s
}

// Fetched notes that an admitted follower holds everything below fetch.Offset.
func (l *Leader) Fetched(now time.Time, fetch Fetch) Effects {
	f := l.follower(fetch.From)
	if f.fetchedAs != fetch.BrokerEpoch && !f.inSync {
		f.caughtUpAt, f.fetchedAt = time.Time{}, time.Time{}
	}
	switch {
	case fetch.Offset >= l.end:
		f.caughtUpAt = now
	case fetch.Offset >= f.leaderEndAtFetch && f.fetchedAt.After(f.caughtUpAt):
		// Under steady writes a follower is never at the end, only where the end was.
		f.caughtUpAt = f.fetchedAt
	}
	f.fetchedAs, f.end, f.session = fetch.BrokerEpoch, fetch.Offset, fetch.Session
	f.start, f.fetchedAt, f.leaderEndAtFetch = max(fetch.Start, 0), now, l.end

	var effects Effects
	if l.inFlight == nil && l.canJoin(f) {
		effects.Propose = l.propose(func(other *follower) bool { return other.inSync || other == f })
	}
	effects.Advanced = l.advance(now)
	return effects
}

// InSyncFollowerLacks reports whether one is known not to have an offset, which is then uncommitted.
func (l *Leader) InSyncFollowerLacks(offset logstore.Offset) bool {
	return slices.ContainsFunc(l.followers, func(f follower) bool { return f.inSync && f.end != unknownOffset && f.end <= offset })
}

// canJoin asks for the epoch's start as well as the high watermark, since a new
// leader's high watermark may be below records that were acknowledged. A follower
// that has slept through a deletion must carry it out before it can be elected.
func (l *Leader) canJoin(f *follower) bool {
	return !f.inSync && f.mayJoin() && f.end >= l.highWatermark && f.end >= l.epochStart && f.start >= l.start
}
