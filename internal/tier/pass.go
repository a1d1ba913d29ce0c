package tier

import (
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/logstore"
)

// A pass uploads this much at most, so that disks are freed and other partitions get their turn.
const (
	segmentsPerPass = 16
	bytesPerPass    = 256 << 20
)

func (p *Partition) uploadPass() {
	p.working.Lock()
	defer p.working.Unlock()
	err := p.revise(true)
	if !p.report(&p.uploadFailure, err, &p.s.uploadWarnings, "cannot upload a segment; it stays on disk, and will be tried again") {
		return
	}
	if err != nil {
		p.s.uploadErrors.Add(1)
		p.backoff = p.s.nextBackoff(p.backoff)
		time.AfterFunc(p.backoff, p.stirAgain)
		return
	}
	p.backoff = 0
	p.reportUpkeep(p.tidy())
	p.stirAgain()
}

func (p *Partition) stirAgain() {
	if p.due.Store(false); p.ctx.Err() == nil {
		p.Stir()
	}
}

// upkeepPass leaves a partition alone during an upload, which does the same.
func (p *Partition) upkeepPass() {
	p.recheckLoss()
	if p.Stir(); !p.working.TryLock() {
		return
	}
	defer p.working.Unlock()
	err := p.revise(false)
	if err == nil {
		err = p.tidy()
	}
	p.reportUpkeep(err)
	if !p.due.Load() { // No upload is wanted any more, so one that failed is of no concern.
		p.report(&p.uploadFailure, nil, nil, "")
	}
}

func (p *Partition) reportUpkeep(err error) {
	if p.upkeepRetry != nil {
		p.upkeepRetry.Stop()
	}
	if !p.report(&p.upkeepFailure, err, &p.s.workWarnings, "cannot remove what has expired from the remote store; will try again") || err == nil {
		p.upkeepBackoff = 0
		return
	}
	p.s.deleteErrors.Add(1)
	p.upkeepBackoff = p.s.nextBackoff(p.upkeepBackoff)
	p.upkeepRetry = time.AfterFunc(p.upkeepBackoff, func() { p.s.upkeep.push(p) })
}

// report notes the outcome of some work, unless the epoch has ended.
func (p *Partition) report(failure *error, err error, warnings *rate.Sometimes, warning string) (stillLeads bool) {
	if p.ctx.Err() != nil {
		return false
	}
	if err != nil && !errors.Is(err, kerr.FencedLeaderEpoch) { // The image that says so is on its way.
		warnings.Do(func() { p.s.log.Warn(warning, "partition", p.log.ID(), "error", err) })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	*failure = err
	return true
}

// revise commits a new catalog, if there is anything to upload or to drop. It needs working.
func (p *Partition) revise(mayUpload bool) error {
	if err := p.settle(); err != nil {
		return err
	}
	state := p.state.Load()
	if state.undiscovered {
		return p.discover(state)
	}
	if !state.enabled || !state.Holds() && state.Segments > 0 {
		return p.abandon(state)
	}
	old, err := p.catalog(state)
	if err != nil {
		return err
	}
	next := old.draft()
	dropped := next.dropBefore(state.Start)
	var uploadErr error
	if mayUpload && state.uploads() {
		uploadErr = p.uploadSome(next)
	}
	dropped = slices.Concat(dropped, next.dropBefore(p.retainedFrom(next, state)))
	if next.Start == old.Start && next.end() == old.end() {
		return uploadErr
	}
	return errors.Join(uploadErr, p.replace(state, next, state.Version+1, dropped))
}

// catalog is the one in force.
func (p *Partition) catalog(state *State) (c *catalog, err error) {
	if c = p.knownCatalog(state.Remote); c != nil {
		return c, nil
	}
	if c, err = p.readCatalog(p.ctx, catalogStem(state.Remote)); err == nil {
		p.remember(c)
	}
	return c, err
}

// retainedFrom is the offset before which retention wants none of a catalog's segments.
func (p *Partition) retainedFrom(c *catalog, state *State) int64 {
	from, t := c.Start, state.settings
	if !t.Delete || t.Held {
		return from
	}
	total, now := c.bytes()+p.log.Backlog(logstore.Offset(c.end())).LaterBytes, time.Now().UnixMilli()
	for i := range c.Segments {
		s := &c.Segments[i]
		tooMuch := t.RetentionBytes >= 0 && total-s.Bytes >= t.RetentionBytes
		if tooOld := t.RetentionAge >= 0 && now-s.newestMillis() > t.RetentionAge.Milliseconds(); !tooMuch && !tooOld {
			break
		}
		from, total = s.End, total-s.Bytes
	}
	return from
}

// abandon gives up all that is remote, because it is deleted or the topic is tiered no more.
// It needs nothing of the store, so it is also the way out if the catalog is lost.
func (p *Partition) abandon(state *State) error {
	if state.Segments == 0 {
		return nil
	}
	p.suspectOrphans()
	return p.replace(state, &catalog{Start: max(state.Start, min(int64(p.log.Start()), state.End))}, state.Version+1, nil)
}
