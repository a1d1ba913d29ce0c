package producers

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// SnapshotSuffix ends the name of a snapshot file.
const SnapshotSuffix = ".snapshot"

const (
	snapshotVersion = 1
	crcAt, countAt  = 2, 6
	headerBytes     = 10
	entryBytes      = 46
	none            = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Snapshot encodes the table in Kafka's format. Kafka writes only a producer's
// last batch, and so refuses a retry of an earlier one after a restart. Here
// every remembered batch has an entry, oldest first; Kafka keeps the last.
func (t *Table) Snapshot() []byte {
	be := binary.BigEndian
	out := make([]byte, headerBytes, headerBytes+len(t.byID)*entryBytes)
	for _, id := range t.IDs() {
		p := t.byID[id]
		batches := p.batches[:p.count]
		if p.count == 0 {
			batches = []Stored{{LastOffset: none, Timestamp: p.timestamp, LastSequence: none}}
		}
		for _, s := range batches {
			out = be.AppendUint64(out, uint64(p.id))
			out = be.AppendUint16(out, uint16(p.epoch))
			out = be.AppendUint32(out, uint32(s.LastSequence))
			out = be.AppendUint64(out, uint64(s.LastOffset))
			out = be.AppendUint32(out, uint32(s.OffsetDelta))
			out = be.AppendUint64(out, uint64(s.Timestamp))
			out = be.AppendUint32(out, uint32(p.coordinatorEpoch))
			out = be.AppendUint64(out, uint64(p.first))
		}
	}
	be.PutUint16(out, snapshotVersion)
	be.PutUint32(out[countAt:], uint32((len(out)-headerBytes)/entryBytes))
	be.PutUint32(out[crcAt:], crc32.Checksum(out[countAt:], castagnoli))
	return out
}

// Restore decodes the snapshot taken at an offset. seen turns a batch's
// timestamp into the time at which its producer counts as last seen.
func Restore(data []byte, offset int64, seen func(timestamp int64) int64) (Table, error) {
	be := binary.BigEndian
	switch {
	case len(data) < headerBytes:
		return Table{}, fmt.Errorf("%d bytes are too few for a snapshot", len(data))
	case be.Uint16(data) != snapshotVersion:
		return Table{}, fmt.Errorf("the version is %d, not %d", be.Uint16(data), snapshotVersion)
	case be.Uint32(data[crcAt:]) != crc32.Checksum(data[countAt:], castagnoli):
		return Table{}, errors.New("the CRC does not match")
	case int64(be.Uint32(data[countAt:]))*entryBytes != int64(len(data)-headerBytes):
		return Table{}, errors.New("the count of entries does not match the size")
	}
	var t Table
	for e := data[headerBytes:]; len(e) > 0; e = e[entryBytes:] {
		s := Stored{
			LastSequence: int32(be.Uint32(e[10:])),
			LastOffset:   int64(be.Uint64(e[14:])),
			OffsetDelta:  int32(be.Uint32(e[22:])),
			Timestamp:    int64(be.Uint64(e[26:])),
		}
		first := int64(be.Uint64(e[38:]))
		if latest := max(s.LastOffset, first); latest >= offset {
			return Table{}, fmt.Errorf("it holds offset %d, but was taken at %d", latest, offset)
		}
		p := t.at(int64(be.Uint64(e)), int16(be.Uint16(e[8:])), seen(s.Timestamp))
		p.timestamp, p.coordinatorEpoch = s.Timestamp, int32(be.Uint32(e[34:]))
		p.lastOffset = offset - 1 // The format does not say where a marker is.
		if s.LastOffset != none {
			p.lastOffset = s.LastOffset
			p.push(s)
		}
		// The oldest of the transaction's batches that is remembered dates it.
		if first >= 0 && p.first == none && (s.LastOffset >= first || !continues(e)) {
			t.begin(p, first, seen(s.Timestamp))
		}
	}
	return t, nil
}

// continues reports whether the first of some entries is followed by another of its producer.
func continues(entries []byte) bool {
	return len(entries) > entryBytes && bytes.Equal(entries[:8], entries[entryBytes:][:8])
}
