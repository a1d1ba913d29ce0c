//go:build sim

package sim

import (
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// A replicaCopy is a log of a running broker, as the checks last saw it.
type replicaCopy struct {
	id     metadata.PartitionID
	log    *logstore.Log
	ledger *ledger
	bounds
	// compared is the offset below which it has been found to agree with the ledger.
	compared int64
	// state is the partition in image, or nil.
	image *metadata.Image
	state *metadata.Partition
}

type bounds struct{ start, highWatermark, end int64 }

func (b bounds) String() string {
	return fmt.Sprintf("start %d, high watermark %d, end %d", b.start, b.highWatermark, b.end)
}

func boundsOf(log *logstore.Log) bounds {
	return bounds{int64(log.Start()), int64(log.HighWatermark()), int64(log.End())}
}

func (b *broker) copyOf(id metadata.PartitionID) *replicaCopy {
	if b.life != nil {
		for _, c := range b.life.copies {
			if c.id == id {
				return c
			}
		}
	}
	return nil
}

// readable reports whether a broker's logs can be read without a wait for their locks.
func (b *broker) readable() bool {
	return b.life != nil && b.life.server != nil && b.life.waiting == 0 && !b.life.failing && !b.life.port.closed
}

// check runs after every step, while all else is blocked.
func (w *world) check() {
	defer w.inspect()()
	for _, b := range w.brokers {
		if b.readable() {
			w.list(b.life)
			for _, c := range b.life.copies {
				w.checkCopy(b, c)
			}
		}
	}
	for _, b := range w.brokers {
		if b.readable() && w.registered(b) {
			for _, c := range b.life.copies {
				w.checkEligible(b, c)
			}
		}
	}
	if w.owing != nil && !w.owing.rotting && w.registered(w.owing) && !w.owing.life.failing && w.allPartitions(w.hasMinISR) {
		w.owing = nil
	}
}

func (w *world) inspect() (done func()) {
	w.inspecting = true
	return func() { w.inspecting = false }
}

// list follows the logs that a broker makes and deletes, which it does before it shows a new image.
func (w *world) list(l *life) {
	if l.listed == l.server.Image() {
		return
	}
	known := l.copies
	l.copies, l.listed = nil, l.server.Image()
	for _, log := range l.server.Logs() {
		if i := slices.IndexFunc(known, func(c *replicaCopy) bool { return c.log == log }); i >= 0 {
			l.copies = append(l.copies, known[i])
		} else {
			l.copies = append(l.copies, &replicaCopy{id: log.ID().Partition, log: log, ledger: w.ledger(log.ID().Partition)})
		}
	}
}

// checkCopy holds what a replica takes for committed against the ledger.
func (w *world) checkCopy(b *broker, c *replicaCopy) {
	now := boundsOf(c.log)
	if now == c.bounds {
		return
	}
	w.note("%s has %s at %v", b.name, c.ledger.name, now)
	switch {
	case now.start > now.highWatermark || now.highWatermark > now.end:
		w.fail("%s has %s at %v", b.name, c.ledger.name, now)
	case now.start > c.ledger.deletable:
		w.fail("%s starts %s at %d, and nothing from %d on was to be deleted", b.name, c.ledger.name, now.start, c.ledger.deletable)
	case now.end < c.highWatermark && !w.plan.reckless:
		w.fail("%s has cut %s to %d, below its high watermark of %d", b.name, c.ledger.name, now.end, c.highWatermark)
	case now.end < c.end:
		w.count("truncation")
	case now.start > c.end && c.bounds != bounds{}:
		w.count("log restarted at its leader's start")
	}
	c.bounds, c.compared = now, min(c.compared, now.end)
	if !w.plan.reckless {
		w.compare(b, c, now.highWatermark)
	}
}

// checkEligible requires of a replica that could be elected that it hold all that was committed.
func (w *world) checkEligible(b *broker, c *replicaCopy) {
	if c.image != w.image {
		c.image, c.state = w.image, w.image.Partition(c.id)
	}
	id, l := metadata.BrokerID(b.id), c.ledger
	switch {
	case c.state == nil || !slices.Contains(c.state.ISR, id) && !slices.Contains(c.state.ELR, id):
	case c.end < l.end():
		w.fail("%s ends %s at %d, which is committed up to %d: %s", b.name, l.name, c.end, l.end(), spellPartition(c.state))
	case max(c.start, c.state.LeastStart) < l.deleted:
		w.fail("%s starts %s at %d, which was deleted up to %d: %s", b.name, l.name, c.start, l.deleted, spellPartition(c.state))
	default:
		w.compare(b, c, l.end())
	}
}

// compare enters a replica's batches below an offset in the ledger, from where it last stopped, and returns them.
func (w *world) compare(b *broker, c *replicaCopy, upTo int64) (batches []batch.Batch) {
	if b.rotting && c.log.ID().Name == lastingTopic {
		return nil
	}
	for c.compared = max(c.compared, c.start); c.compared < upTo && w.failure == ""; {
		data, err := read(c.log, c.compared, upTo)
		if start := int64(c.log.Start()); len(data) == 0 && start > c.compared {
			c.compared = start // It moved while the check waited for a lock.
		} else if len(data) == 0 {
			if err != nil || !c.ledger.compacted {
				w.fail("%s cannot read %s at %d: %v", b.name, c.ledger.name, c.compared, err)
			}
			c.compared = upTo
		}
		for _, found := range w.batchesIn(b.name, c.ledger, c.compared, data) {
			c.compared, batches = found.NextOffset(), append(batches, found)
		}
	}
	return batches
}

func read(log *logstore.Log, from, upTo int64) ([]byte, error) {
	file, err := log.Read(logstore.Offset(from), logstore.Offset(upTo), 1<<20, true)
	if err != nil || file.Length == 0 {
		return nil, err
	}
	defer file.Release()
	data := make([]byte, file.Length)
	_, err = file.Source.ReadAt(data, file.Offset)
	return data, err
}

// batchesIn commits and returns the whole batches of a read from an offset.
func (w *world) batchesIn(witness string, l *ledger, from int64, data []byte) (found []batch.Batch) {
	for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
		if err := b.CheckCRC(); err != nil || b.NextOffset() <= from || b.BaseOffset() > from && !l.compacted {
			w.fail("%s shows %s for offset %d of %s (CRC: %v)", witness, spellBatch(b), from, l.name, err)
			return found
		}
		l.commit(witness, b)
		found, from = append(found, b), b.NextOffset()
	}
	if len(found) == 0 && len(data) > 0 {
		w.fail("%s shows no whole batch for offset %d of %s", witness, from, l.name)
	}
	return found
}

func (w *world) allPartitions(holds func(metadata.PartitionID, *metadata.Partition) bool) bool {
	for topic := range w.image.Topics() {
		for index, p := range topic.Partitions() {
			if !holds(metadata.PartitionID{Topic: topic.ID, Index: index}, p) {
				return false
			}
		}
	}
	return true
}

func (w *world) hasMinISR(_ metadata.PartitionID, p *metadata.Partition) bool {
	return len(p.ISR) >= w.plan.minISR
}

// converged reports whether every partition has all its replicas in sync, with all that they hold committed.
func (w *world) converged() bool {
	return w.allActive() && w.allPartitions(func(id metadata.PartitionID, p *metadata.Partition) bool {
		end := w.ledger(id).end()
		if w.plan.reckless && p.Leader != metadata.NoBroker {
			if c := w.brokers[p.Leader-1].copyOf(id); c != nil {
				end = c.end
			}
		}
		return !p.Moving() && len(p.ISR) == len(p.Replicas) && !slices.ContainsFunc(p.Replicas, func(replica metadata.BrokerID) bool {
			b := w.brokers[replica-1]
			c := b.copyOf(id)
			return !b.readable() || b.rotting || c == nil || c.highWatermark != end || c.end != end
		})
	})
}

// checkWholeLogs reads everything once more, in case a byte changed after it was compared.
func (w *world) checkWholeLogs() {
	w.allPartitions(func(id metadata.PartitionID, p *metadata.Partition) bool {
		for _, replica := range p.Replicas {
			b := w.brokers[replica-1]
			c := b.copyOf(id)
			c.compared = 0
			w.compare(b, c, c.end)
		}
		w.ledger(id).checkComplete()
		return true
	})
}
