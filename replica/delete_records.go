package replica

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// concurrentDeletions bounds the tiered partitions of one request that wait for the controller at once.
const concurrentDeletions = 16

// Deletion is one partition of a DeleteRecords request and, afterwards, what became of it.
type Deletion struct {
	TopicPartition
	// Before is the first offset to keep, or -1 for the high watermark.
	Before logstore.Offset

	// Err is the refusal. After a timeout or a change of leader, some replicas
	// have deleted the records and others may not have.
	Err error
	// LowWatermark is the lowest start among the replicas, or -1 after a refusal.
	LowWatermark logstore.Offset
}

// pendingDeletion waits for the followers. Its result is guarded by the partition's
// lock until settled is closed.
type pendingDeletion struct {
	result    *Deletion
	partition *partition
	before    logstore.Offset
	settled   chan struct{}
}

// DeleteRecords moves the starts of partitions that this broker leads. It waits until
// they are on disk here and, for as long as ctx lasts, on every replica that is
// live or could be elected, so that no restart or failover brings a record back.
func (m *Manager) DeleteRecords(ctx context.Context, deletions []Deletion) {
	var pending []*pendingDeletion
	var logs []*logstore.Log
	all, failures := make([]*pendingDeletion, len(deletions)), make([]error, len(deletions))
	var remote errgroup.Group
	remote.SetLimit(concurrentDeletions)
	for i := range deletions {
		all[i] = &pendingDeletion{result: &deletions[i], before: deletions[i].Before, settled: make(chan struct{})}
		// beginDeletion gives the refusal for a partition that is not here.
		if p, _ := m.find(deletions[i].TopicPartition); p != nil && p.tiering.Load() != nil {
			remote.Go(func() error {
				all[i].before, failures[i] = p.deleteRemote(ctx, deletions[i].Before)
				return nil
			})
		}
	}
	_ = remote.Wait() // Each has its own error.
	w := newWakeups()
	for i, d := range all {
		err := failures[i]
		if err == nil {
			err = m.beginDeletion(w, d)
		}
		if err != nil {
			d.settle(-1, translate(err))
		} else {
			pending, logs = append(pending, d), append(logs, d.partition.log)
		}
	}
	w.run()
	unsynced := translate(m.store.SyncStarts(logs...))
	for _, d := range pending {
		select {
		case <-d.settled:
		case <-ctx.Done():
			d.expire()
		}
		if unsynced != nil {
			d.result.LowWatermark, d.result.Err = -1, unsynced
		}
	}
}

// deleteRemote carries out the part of a deletion that the controller must record, if there is one.
func (p *partition) deleteRemote(ctx context.Context, asked logstore.Offset) (before logstore.Offset, err error) {
	p.mu.Lock()
	before, err = p.deletableBefore(asked)
	var remote *tier.Partition
	if err == nil && p.awaitsRemoteDeletion(before) {
		remote = p.leader.tier
	}
	p.mu.Unlock()
	if remote != nil {
		err = remote.DeleteBefore(ctx, before)
	}
	return before, err
}

// awaitsRemoteDeletion holds even with uploads off, since one may be under way.
func (p *partition) awaitsRemoteDeletion(before logstore.Offset) bool {
	tiering := p.tiering.Load()
	return tiering != nil && logstore.Offset(tiering.Start) < before
}

// beginDeletion moves the leader's start, and leaves d waiting for the followers.
func (m *Manager) beginDeletion(w *wakeups, d *pendingDeletion) error {
	if topic := d.result.topicIn(m.image.Load()); topic != nil && topic.Partition(d.result.Index) != nil && metadata.IsInternalTopic(topic.Name) {
		return wire.Errorf(kerr.InvalidTopicException, "%s is an internal topic, whose records clients cannot delete", topic.Name)
	}
	p, err := m.find(d.result.TopicPartition)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if d.before, err = p.deletableBefore(d.before); err != nil {
		return err
	}
	if p.awaitsRemoteDeletion(d.before) {
		return wire.Errorf(kerr.LeaderNotAvailable, "%v has just become tiered", p) // Clients retry this code.
	}
	if err := p.log.AdvanceStart(d.before); err != nil {
		return err
	}
	d.partition, p.leader.deletions = p, append(p.leader.deletions, d)
	p.noteStart(w)
	return nil
}

// deletableBefore resolves the offset of a deletion, or refuses it.
func (p *partition) deletableBefore(asked logstore.Offset) (logstore.Offset, error) {
	if err := p.checkRole(metadata.NoLeaderEpoch, true); err != nil {
		return 0, err
	}
	settings, committed := p.settings.Load(), p.log.HighWatermark()
	switch {
	case settings.Compact && !settings.Delete:
		return 0, wire.Errorf(kerr.PolicyViolation, "%v has cleanup.policy=compact; records can be deleted under compact,delete", p)
	case !p.leader.Settled() && (asked == latestOffset || asked > committed):
		// Acknowledged records may lie above its high watermark. Clients retry this code.
		return 0, wire.Errorf(kerr.LeaderNotAvailable, "%v has a new leader, whose high watermark has yet to catch up", p)
	case asked == latestOffset:
		return committed, nil
	case asked < 0 || asked > committed:
		return 0, wire.Errorf(kerr.OffsetOutOfRange, "offset %d is not from 0 to %d, the high watermark of %v", asked, committed, p)
	}
	return asked, nil
}

func (d *pendingDeletion) settle(lowWatermark logstore.Offset, err error) {
	d.result.LowWatermark, d.result.Err = lowWatermark, err
	close(d.settled)
}

// releaseDeletions settles those that every replica has carried out.
func (l *leadership) releaseDeletions() {
	if len(l.deletions) == 0 {
		return
	}
	reached := l.LowWatermark()
	l.deletions = slices.DeleteFunc(l.deletions, func(d *pendingDeletion) bool {
		if d.before <= reached {
			d.settle(min(reached, d.partition.first()), nil)
		}
		return d.before <= reached
	})
}

func (d *pendingDeletion) expire() {
	p := d.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil {
		return
	}
	if at := slices.Index(p.leader.deletions, d); at >= 0 {
		p.leader.deletions = slices.Delete(p.leader.deletions, at, at+1)
		d.settle(min(p.leader.LowWatermark(), p.first()), wire.Errorf(kerr.RequestTimedOut, "%v: the leader has deleted the records, but not every replica has confirmed it", p))
	}
}
