package ctl

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// awaitedMarker is where to read how a transaction has ended. A coordinator cannot tell: once it has
// fenced the producer, it says the same after a commit as after an abort.
type awaitedMarker struct {
	openWrite
	of *transaction
	// from is an offset before which the marker is not.
	from int64
}

// firstWrite is the first of t's partitions on which it was seen open.
func (t *transaction) firstWrite() (w openWrite, seen bool) {
	i := slices.IndexFunc(t.Partitions, func(p txnPartition) bool { return p.FirstOffset != nil })
	if i < 0 {
		return openWrite{}, false
	}
	return openWrite{t.Partitions[i].topicPartition, t.ProducerID, *t.Partitions[i].FirstOffset}, true
}

// awaitedMarkers comes before the transactions are ended, so that only what is written from now on need be read.
func (a admin) awaitedMarkers(ctx context.Context, doomed []*transaction, patience time.Duration) (markers []awaitedMarker) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, t := range doomed {
		w, seen := t.firstWrite()
		if !seen {
			continue
		}
		m := awaitedMarker{w, t, w.firstOffset}
		if topics, err := a.describeSelection(ctx, selection{w.Topic: {w.Partition}}); err == nil {
			end := a.listOffsets(ctx, topics, latestTimestamp)[w.topicPartition]
			if still, _ := a.isStillOpen(ctx, w, patience); still {
				m.from = max(m.from, end)
			}
		}
		markers = append(markers, m)
	}
	return markers
}

func (a admin) isStillOpen(ctx context.Context, w openWrite, patience time.Duration) (bool, error) {
	open, err := a.findOpenWrites(ctx, selection{w.Topic: {w.Partition}}, patience)
	_, still := open[w]
	return still, err
}

// confirmAbort fails unless the marker says that its transaction was aborted.
func (a admin) confirmAbort(ctx context.Context, m awaitedMarker) error {
	marker, err := a.readMarker(ctx, m)
	if err != nil {
		return fmt.Errorf("the transaction of %s has ended, but its marker on %s, which says whether it committed first, cannot be read: %w",
			m.of.name(), m.name(), err)
	}
	if kmsg.ControlRecordKeyType(binary.BigEndian.Uint16(marker.Key[2:])) == kmsg.ControlRecordKeyTypeCommit {
		return fmt.Errorf("the transaction of %s committed before it could be aborted, at offset %d of %s, and its records stand",
			m.of.name(), marker.Offset, m.name())
	}
	return nil
}

// readMarker returns a control record whose key has a version and a type.
func (a admin) readMarker(ctx context.Context, m awaitedMarker) (*kgo.Record, error) {
	reader, err := kgo.NewClient(append(slices.Clone(a.raw.Opts()), kgo.KeepControlRecords(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{m.Topic: {m.Partition: kgo.NewOffset().At(m.from)}}))...)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for {
		fetches := reader.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			if r.Attrs.IsControl() && r.ProducerID == m.producerID && len(r.Key) >= 4 {
				return r, nil
			}
		}
		if err := fetches.Err(); err != nil {
			return nil, err
		}
	}
}
