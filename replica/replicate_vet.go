package replica

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// A leader sends its files unread, and a batch's CRC leaves out its base offset, length
// and epoch. So a follower takes only batches whose every field something confirms.

// errDoubtful says that nothing confirms the first batch of a reply.
var errDoubtful = errors.New("the leader's first batch does not plainly continue the log")

// epochsPerReply bounds a reply. A follower stops at the first batch of an epoch that is left out.
const epochsPerReply = 64

// epochsFrom is the leader's history from an offset on, or nil if its own epoch is all of that.
func (p *partition) epochsFrom(offset logstore.Offset, current metadata.LeaderEpoch) (epochs []wire.EpochStart) {
	if p.log.EpochAt(offset) == current {
		return nil
	}
	all := p.log.Epochs()
	all = all[max(0, sort.Search(len(all), func(i int) bool { return all[i].Offset > offset })-1):]
	for _, e := range all[:min(len(all), epochsPerReply)] {
		epochs = append(epochs, wire.EpochStart{Epoch: int32(e.Epoch), Offset: int64(e.Offset)})
	}
	return epochs
}

// expectation is what a follower knows of a reply before it looks at the batches.
type expectation struct {
	next    int64
	current int32
	epochs  []wire.EpochStart
	vouched bool // the leader has checked the first batch
}

func (e *expectation) epochAt(offset int64) int32 {
	for _, start := range slices.Backward(e.epochs) {
		if start.Offset <= offset {
			return start.Epoch
		}
	}
	return e.current
}

// confirmed returns the leading batches that have the epoch of the leader's history, and
// begin where the last ended. Compaction leaves gaps, but so does a base offset that has
// grown, which then overlaps the next batch. A gap at the very start may be a batch that
// the leader's lookup passed over, since its base offset has shrunk.
func (e *expectation) confirmed(data []byte) []byte {
	taken, next := 0, e.next
	for {
		b, after, err := batch.Next(data[taken:])
		if err != nil {
			return data[:taken]
		}
		if taken > 0 || !e.vouched {
			gap := taken > 0 && b.BaseOffset() > next && len(after) >= batch.HeaderBytes && batch.Batch(after).BaseOffset() > b.LastOffset()
			if b.BaseOffset() != next && !gap || b.LeaderEpoch() != e.epochAt(b.LastOffset()) {
				return data[:taken]
			}
		}
		taken, next = taken+len(b), b.NextOffset()
	}
}

// intact returns the leading batches that match their CRCs.
func intact(data []byte) []byte {
	for rest := data; ; {
		b, after, err := batch.Next(rest)
		if err != nil || b.CheckCRC() != nil {
			return data[:len(data)-len(rest)]
		}
		rest = after
	}
}

// appendConfirmed copies as much of data as can be trusted. It needs the partition's lock.
func (p *partition) appendConfirmed(data []byte, reply *kmsg.FetchResponseTopicPartition, vouched bool, now time.Time) error {
	e := expectation{next: int64(p.log.End()), current: int32(p.epoch), epochs: wire.FetchEpochs(reply), vouched: vouched}
	data = e.confirmed(data)
	err := p.log.AppendReplicated(data, p.epoch, now)
	if errors.Is(err, batch.ErrCorrupt) {
		data = intact(data)
		err = p.log.AppendReplicated(data, p.epoch, now)
	}
	if err == nil && len(data) == 0 {
		return errDoubtful
	}
	return err
}

// replicateVouched applies a doubtful reply once the leader has checked its first batch.
// If that is damaged the leader now knows, and the partition rests while it is repaired.
func (p *partition) replicateVouched(
	w *wakeups, asked position, reply *kmsg.FetchResponseTopicPartition, ask func(wire.WantedBatches) (wire.VerifiedBatches, error),
) error {
	id := p.log.ID().Partition
	checked, err := ask(wire.WantedBatches{
		TopicID: id.Topic, Partition: id.Index, From: int64(asked.offset), To: math.MaxInt64, MaxBytes: 1, Epoch: int32(asked.epoch), OfLeader: true,
	})
	switch {
	case err != nil:
		return err
	case len(checked.Batches) == 0:
		return wire.Errorf(kerr.KafkaStorageError, "the leader has no good copy of offset %d", asked.offset)
	case !bytes.HasPrefix(reply.RecordBatches, checked.Batches):
		reply.RecordBatches = checked.Batches
	}
	return p.applyReply(w, asked, reply, true, time.Now())
}
