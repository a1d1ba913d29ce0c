package tier

import (
	"context"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// crowdedPoll is how often a lookup asks again while the cache has no room for it.
const crowdedPoll = 100 * time.Millisecond

// A lookup searches the remote records below upTo. Unlike a read it waits for them.
type lookup struct {
	*Partition
	request    context.Context
	state      *State
	catalog    *catalog
	from, upTo int64
	woken      waker
}

type waker pause.Signal

func (w waker) Wake() { pause.Signal(w).Raise() }

func (p *Partition) lookUp(ctx context.Context, state *State, upTo logstore.Offset) (l *lookup, err error) {
	l = &lookup{Partition: p, request: ctx, state: state, from: state.Start, upTo: int64(upTo), woken: make(waker, 1)}
	if l.catalog, err = p.readable(state); l.catalog == nil && err == nil {
		l.catalog, err = await(l, func() (*catalog, error) { return p.cachedCatalog(state, l.woken) })
	}
	return l, err
}

func await[T any](l *lookup, cached func() (*T, error)) (*T, error) {
	for {
		l.s.cache.mu.Lock()
		found, err := cached()
		l.s.cache.mu.Unlock()
		if found != nil || err != nil {
			return found, err
		}
		select {
		case <-l.woken:
		case <-time.After(crowdedPoll):
		case <-l.ctx.Done():
			return nil, l.notLeader()
		case <-l.request.Done():
			return nil, wire.Errorf(kerr.RequestTimedOut, "the remote store did not answer in time for %v", l.log.ID())
		}
	}
}

// walk shows visit the batches in range, in order, of the blocks whose largest timestamps are wanted.
// If whole returns true for a segment or block that lies wholly in range, that is not read.
func (l *lookup) walk(wanted, whole func(maxTimestamp int64) bool, visit func(batch.Batch) (done bool, err error)) error {
	skips := func(from, to, maxTimestamp int64) bool {
		return to <= l.from || from >= l.upTo || !wanted(maxTimestamp) || from >= l.from && to <= l.upTo && whole(maxTimestamp)
	}
	for i := range l.catalog.Segments {
		s := &l.catalog.Segments[i]
		if skips(s.Base, s.End, s.MaxTimestamp) {
			continue
		}
		x, err := await(l, func() (*index, error) { return l.cachedIndex(s, l.woken) })
		if err != nil {
			return err
		}
		from := int64(-1) // The first batch may begin before the segment does.
		for j, b := range x.Blocks {
			if !skips(from, b.End, b.MaxTimestamp) {
				if done, err := l.visitBlock(s, x, j, visit); done || err != nil {
					return err
				}
			}
			from = b.End
		}
	}
	return nil
}

func (l *lookup) visitBlock(s *segment, x *index, i int, visit func(batch.Batch) (bool, error)) (done bool, err error) {
	e, err := await(l, func() (*entry, error) {
		e, err := l.cachedBlock(s, x, i, l.woken)
		if e != nil {
			l.s.cache.spend(e)
		}
		return e, err
	})
	if err != nil {
		return false, err
	}
	defer e.Unpin()
	for b := batch.Batch(e.data); len(b) > 0 && !done && err == nil; b = b[b.Size():] {
		if b.NextOffset() > l.from && b.BaseOffset() < l.upTo {
			done, err = visit(b[:b.Size()])
		}
	}
	return done, err
}

func (l *lookup) firstAtOrAfter(timestamp int64) (found logstore.Found, ok bool, err error) {
	expanded := config.MaxBatchExpandedBytes.Get(l.s.config)
	err = l.walk(func(most int64) bool { return most >= timestamp }, func(int64) bool { return false }, func(b batch.Batch) (bool, error) {
		if b.MaxTimestamp() < timestamp {
			return false, nil
		}
		r, has, err := b.FirstAtOrAfter(timestamp, l.from, expanded)
		found, ok = logstore.Found{Offset: logstore.Offset(r.Offset), Timestamp: r.Timestamp, Epoch: metadata.LeaderEpoch(b.LeaderEpoch())}, has && r.Offset < l.upTo
		return has, err
	})
	return found, ok && err == nil, err
}

// largest is the largest timestamp, or best if none is larger.
func (l *lookup) largest(best int64) (int64, error) {
	expanded := config.MaxBatchExpandedBytes.Get(l.s.config)
	whole := func(most int64) bool {
		best = most
		return true
	}
	err := l.walk(func(most int64) bool { return most > best }, whole, func(b batch.Batch) (bool, error) {
		if b.MaxTimestamp() <= best || b.RecordCount() == 0 {
			return false, nil
		}
		for r, err := range b.Records(expanded) {
			if err != nil {
				return false, err
			}
			if r.Offset >= l.from && r.Offset < l.upTo {
				best = max(best, r.Timestamp)
			}
		}
		return false, nil
	})
	return best, err
}

// OffsetForTime finds the first remote record below upTo whose timestamp is at least the one given.
// A time after all that is remote needs nothing of the store.
func (p *Partition) OffsetForTime(ctx context.Context, timestamp int64, upTo logstore.Offset) (logstore.Found, bool, error) {
	state := p.state.Load()
	if !state.undiscovered && (!state.Holds() || state.MaxTimestamp < timestamp) {
		return logstore.Found{}, false, nil
	}
	l, err := p.lookUp(ctx, state, upTo)
	if err != nil {
		return logstore.Found{}, false, err
	}
	return l.firstAtOrAfter(timestamp)
}

// MaxTimestamp finds the first of the remote records below upTo that have the largest timestamp, unless that is below least.
func (p *Partition) MaxTimestamp(ctx context.Context, least int64, upTo logstore.Offset) (logstore.Found, bool, error) {
	state := p.state.Load()
	if !state.undiscovered && (!state.Holds() || state.MaxTimestamp < least) {
		return logstore.Found{}, false, nil
	}
	l, err := p.lookUp(ctx, state, upTo)
	if err != nil {
		return logstore.Found{}, false, err
	}
	best, err := l.largest(least - 1)
	if err != nil || best < least {
		return logstore.Found{}, false, err
	}
	return l.firstAtOrAfter(best)
}

// EndOfEpoch is the largest epoch up to the one asked for, and where the next begins, unless that is after all that is remote.
func (p *Partition) EndOfEpoch(ctx context.Context, epoch metadata.LeaderEpoch) (_ metadata.LeaderEpoch, end logstore.Offset, ok bool) {
	state := p.state.Load()
	if !state.Holds() || epoch >= state.LastEpoch {
		return 0, 0, false
	}
	l, err := p.lookUp(ctx, state, 0)
	if err != nil {
		return 0, 0, false
	}
	epochs := l.catalog.Epochs
	later := sort.Search(len(epochs), func(i int) bool { return epochs[i].Epoch > epoch })
	if later == len(epochs) {
		return 0, 0, false
	}
	if later > 0 {
		epoch = epochs[later-1].Epoch
	}
	return epoch, logstore.Offset(max(epochs[later].Offset, state.Start)), true
}
