package clients

import (
	"encoding/binary"
	"hash/crc32"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// A value is a checksum of the key and the rest, the write's ID, and letters.
const valueHeader = 8

func checksum(r *kgo.Record) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(r.Key), crc32.IEEETable, r.Value[4:])
}

func newRecord(log history.Log, id history.ID, key int32, padding int) *kgo.Record {
	r := &kgo.Record{Topic: log.Topic, Partition: log.Partition, Key: strconv.AppendInt(nil, int64(key), 10), Value: make([]byte, valueHeader+padding)}
	binary.BigEndian.PutUint32(r.Value[4:], uint32(id))
	for i := range padding {
		r.Value[valueHeader+i] = 'a' + byte((int(id)+i)%26)
	}
	binary.BigEndian.PutUint32(r.Value, checksum(r))
	return r
}

func entryOf(r *kgo.Record) history.Entry {
	e := history.Entry{Offset: r.Offset, ID: history.Garbled}
	switch {
	case r.Attrs.IsControl():
		e.ID = history.Marker
	case len(r.Value) >= valueHeader && binary.BigEndian.Uint32(r.Value) == checksum(r):
		e.ID = history.ID(binary.BigEndian.Uint32(r.Value[4:]))
	}
	return e
}

func (l *Load) newProducer() int32 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.producers++
	return l.producers
}

// begin notes a write, and returns its record.
func (c *life) begin(w history.Write) (id history.ID, r *kgo.Record) {
	w.Sent, w.Offset = c.now(), -1
	c.note(func(h *history.History) {
		id = history.ID(len(h.Writes) + 1)
		// Keys go out of use after a few seconds, so that compaction must keep records of every age.
		w.Key = int32(id)/1000*10 + c.rng.Int32N(10)
		h.Writes = append(h.Writes, w)
	})
	padding := c.rng.IntN(100)
	if c.rng.IntN(2000) == 0 {
		padding = 50_000 + c.rng.IntN(150_000)
	}
	return id, newRecord(c.logs[w.Log], id, w.Key, padding)
}

func (c *life) finish(id history.ID, offset int64, outcome workload.Outcome) {
	done := c.now()
	c.note(func(h *history.History) {
		w := &h.Writes[id-1]
		w.Done, w.Offset, w.Outcome = done, offset, outcome
		if outcome == workload.Acknowledged {
			c.advance("write to", w.Log, w.Sent)
		}
	})
}

// send writes a record. The client retries, so its last error says nothing of earlier attempts, and none is a refusal.
func (c *life) send(client *kgo.Client, w history.Write, done func(error)) {
	id, record := c.begin(w)
	client.Produce(c.ctx, record, func(r *kgo.Record, err error) {
		if err == nil {
			c.finish(id, r.Offset, workload.Acknowledged)
		} else {
			c.finish(id, -1, workload.MayBeWritten)
		}
		done(err)
	})
}
