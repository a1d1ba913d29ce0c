package clients

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

// reader notes what one consumer is given.
type reader struct {
	*life
	index int32

	mu        sync.Mutex // A rebalance calls forget from the client's goroutine.
	positions map[history.LogID]int64
}

func (c *life) newReader(of history.Reader) *reader {
	of.Name = c.name
	r := &reader{life: c, positions: map[history.LogID]int64{}}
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
		if p.Topic == "" && isDenial(p.Err) {
			failure = p.Err
		}
		if p.Err == nil || p.Topic == "" || r.ctx.Err() != nil {
			return
		}
		failure = p.Err
		if !passes(p.Err) {
			r.alarm(logOf(p.Topic, max(0, p.Partition)), p.Err)
		}
	})
	return fetches.Records(), failure
}

// passes says whether a fault explains a reader's error: a broken connection, or a code that tells it to try again.
// None explains OFFSET_OUT_OF_RANGE, or the client's finding that a log was truncated.
func passes(err error) bool {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code.Retriable && !errors.Is(code, kerr.CorruptMessage)
	}
	_, network := errors.AsType[net.Error](err)
	return network || kgo.IsRetryableBrokerErr(err)
}

func (r *reader) noteRead(log history.LogID, records []*kgo.Record) {
	read := history.Read{At: r.now(), Reader: r.index, Log: log, From: -1, Entries: make([]history.Entry, len(records))}
	for i, record := range records {
		read.Entries[i] = entryOf(record)
	}
	last := read.Entries[len(records)-1]
	r.mu.Lock()
	if p, known := r.positions[log]; known {
		read.From = p
	}
	r.positions[log] = last.Offset + 1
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
		positions := map[history.LogID]int64{}
		l.expect(name+" of", topics...)
		l.keep(name, time.Minute, func(c *life) error { return c.tail(readCommitted, positions, topics...) })
	}
	start("read_uncommitted", false, topics()...)
	start("read_committed", true, plainTopic, ordersTopic, copiesTopic)
}

// tail follows topics from a little before the positions that its last life reached, which may be in the middle of
// a batch or a transaction. It reports a truncation where a consumer would by default start over.
func (c *life) tail(readCommitted bool, positions map[history.LogID]int64, topics ...string) error {
	for _, log := range c.logsOf(topics...) {
		positions[log] = max(0, positions[log]-c.rng.Int64N(200))
	}
	client, r, err := c.readFrom(readCommitted, positions)
	if err != nil {
		return err
	}
	for c.pause(100 * time.Millisecond) {
		if _, err := r.poll(client); err != nil {
			return err
		}
	}
	return nil
}

// readFrom starts to consume at the positions, which the reader then keeps up to date.
func (c *life) readFrom(readCommitted bool, positions map[history.LogID]int64) (*kgo.Client, *reader, error) {
	level := kgo.ReadUncommitted()
	if readCommitted {
		level = kgo.ReadCommitted()
	}
	client, err := c.connect(kgo.FetchIsolationLevel(level), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	if err != nil {
		return nil, nil, err
	}
	starts := map[string]map[int32]kgo.Offset{}
	for id, position := range positions {
		log := c.logs[id]
		if starts[log.Topic] == nil {
			starts[log.Topic] = map[int32]kgo.Offset{}
		}
		starts[log.Topic][log.Partition] = kgo.NoResetOffset().At(position)
	}
	client.AddConsumePartitions(starts)
	r := c.newReader(history.Reader{ReadCommitted: readCommitted})
	r.positions = positions
	return client, r, nil
}
