package clients

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

// reader notes what one consumer is given.
type reader struct {
	*life
	history.Reader
	index int32

	mu        sync.Mutex // A rebalance calls forget from the client's goroutine.
	positions map[history.LogID]position
}

type position struct {
	offset int64
	since  time.Duration
}

func (c *life) newReader(of history.Reader) *reader {
	of.Name = c.name
	r := &reader{life: c, Reader: of, positions: map[history.LogID]position{}}
	c.note(func(h *history.History) {
		r.index = int32(len(h.Readers))
		h.Readers = append(h.Readers, of)
	})
	return r
}

func (r *reader) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.positions)
}

// poll returns what the client has fetched, and an error if it is of no more use.
func (r *reader) poll(client *kgo.Client) (records []*kgo.Record, failure error) {
	ctx, cancel := context.WithTimeout(r.winding, time.Second)
	defer cancel()
	fetches := client.PollRecords(ctx, 2000)
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) > 0 {
			r.noteRead(logOf(p.Topic, p.Partition), p.Records)
		}
		// Errors without a partition are those of the poll, or of the group, which the client joins again by itself.
		if p.Err == nil || p.Topic == "" || r.ctx.Err() != nil {
			return
		}
		failure = p.Err
		_, lost := errors.AsType[*kgo.ErrDataLoss](p.Err)
		lost = lost || errors.Is(p.Err, kerr.OffsetOutOfRange)
		if lost || !passes(p.Err) {
			r.alarm(logOf(p.Topic, max(0, p.Partition)), lost, p.Err)
		}
	})
	return fetches.Records(), failure
}

// passes says whether a fault explains a reader's error: a broken connection, or a code that tells it to try again.
func passes(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable && !errors.Is(code, kerr.CorruptMessage)
	}
	return errors.Is(err, context.DeadlineExceeded) || kgo.IsRetryableBrokerErr(err) || isNetwork(err)
}

func isNetwork(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout)
}

func (r *reader) noteRead(log history.LogID, records []*kgo.Record) {
	read := history.Read{At: r.now(), Reader: r.index, Log: log, From: -1, Entries: make([]history.Entry, len(records))}
	for i, record := range records {
		read.Entries[i] = entryOf(record)
	}
	last := read.Entries[len(records)-1]
	r.mu.Lock()
	if p, known := r.positions[log]; known {
		read.From, read.Since = p.offset, p.since
	}
	r.positions[log] = position{last.Offset + 1, read.At}
	r.mu.Unlock()
	r.note(func(h *history.History) {
		h.Reads = append(h.Reads, read)
		if last.ID > 0 && int(last.ID) <= len(h.Writes) {
			r.advance(r.name+" of", log, h.Writes[last.ID-1].Sent)
		}
	})
}

func (l *Load) startTails() {
	start := func(name string, readCommitted bool, topics ...string) {
		positions := map[history.LogID]position{}
		l.expect(name+" of", topics...)
		l.keep(name, time.Minute, func(c *life) error { return c.tail(readCommitted, positions, topics...) })
	}
	start("read_uncommitted", false, Topics()...)
	start("read_committed", true, plainTopic, ordersTopic, copiesTopic)
}

// tail follows topics from a little before the positions that its last life reached, which may be in the middle of
// a batch or a transaction. It reports a truncation where a consumer would by default start over.
func (c *life) tail(readCommitted bool, positions map[history.LogID]position, topics ...string) error {
	level := kgo.ReadUncommitted()
	if readCommitted {
		level = kgo.ReadCommitted()
	}
	client, err := c.connect(kgo.FetchIsolationLevel(level), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	if err != nil {
		return err
	}
	starts := map[string]map[int32]kgo.Offset{}
	for _, topic := range topics {
		starts[topic] = map[int32]kgo.Offset{}
		for p := range int32(partitions) {
			log := logOf(topic, p)
			positions[log] = position{max(0, positions[log].offset-c.rng.Int64N(200)), positions[log].since}
			starts[topic][p] = kgo.NoResetOffset().At(positions[log].offset)
		}
	}
	client.AddConsumePartitions(starts)
	r := c.newReader(history.Reader{ReadCommitted: readCommitted})
	r.positions = positions
	for _, p := range positions {
		c.born = min(c.born, p.since) // A loss since then may have put the position past the end.
	}
	for c.pause(100 * time.Millisecond) {
		if _, err := r.poll(client); err != nil {
			return errors.Join(err, c.retreat(client, positions, topics))
		}
	}
	return nil
}

// retreat moves back the positions that are past their logs' ends.
func (c *life) retreat(client *kgo.Client, positions map[history.LogID]position, topics []string) error {
	return retry(c.winding, "finding the ends", func() error {
		asked := c.now()
		ends, err := listOffsets(c.winding, kadm.NewClient(client).ListEndOffsets, topics...)
		if err != nil {
			return err
		}
		for log, end := range ends {
			positions[log] = position{min(positions[log].offset, end), asked}
		}
		return nil
	})
}

// listOffsets returns an offset for every partition of the topics, or an error.
func listOffsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), topics ...string) (map[history.LogID]int64, error) {
	listed, err := list(ctx, topics...)
	if err = errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	offsets := map[history.LogID]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[logOf(o.Topic, o.Partition)] = o.Offset })
	if len(offsets) != len(topics)*partitions {
		return nil, fmt.Errorf("got %d offsets for %d partitions", len(offsets), len(topics)*partitions)
	}
	return offsets, nil
}
