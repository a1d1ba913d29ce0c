package ctl

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// sidecars dump the files beside a segment that are not made of batches, by their suffix. A fault is a *damage.
var sidecars = map[string]func(dumpFormat, io.Reader) error{
	".txnindex": dumpAbortIndex,
	".snapshot": dumpProducerSnapshot,
}

// abortEntry is an entry of a .txnindex, in the file's order, and its JSON.
type abortEntry struct {
	Version          int16 `json:"-"`
	ProducerID       int64 `json:"producerId"`
	FirstOffset      int64 `json:"firstOffset"`
	LastOffset       int64 `json:"lastOffset"`
	LastStableOffset int64 `json:"lastStableOffset"`
}

// producerEntry is an entry of a .snapshot, in the file's order, and its JSON.
type producerEntry struct {
	ProducerID       int64 `json:"producerId"`
	ProducerEpoch    int16 `json:"producerEpoch"`
	LastSequence     int32 `json:"lastSequence"`
	LastOffset       int64 `json:"lastOffset"`
	OffsetDelta      int32 `json:"offsetDelta"`
	Timestamp        int64 `json:"timestamp"`
	CoordinatorEpoch int32 `json:"coordinatorEpoch"`
	OpenFrom         int64 `json:"transactionFirstOffset"`
}

// eachEntry reads fixed-size entries from position to the end, and counts them.
func eachEntry[E any](in io.Reader, position int64, show func(e E, position int64) error) (n int64, err error) {
	for ; ; n++ {
		var entry E
		at := position + n*int64(binary.Size(entry))
		switch err := binary.Read(in, binary.BigEndian, &entry); {
		case errors.Is(err, io.EOF):
			return n, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return n, &damage{at, fmt.Sprintf("the tail is torn: the file ends within an entry of %d bytes", binary.Size(entry))}
		case err != nil:
			return n, err
		}
		if err := show(entry, at); err != nil {
			return n, err
		}
	}
}

func dumpAbortIndex(f dumpFormat, in io.Reader) error {
	previous := int64(-1)
	_, err := eachEntry(in, 0, func(e abortEntry, position int64) error {
		switch {
		case e.Version != 0:
			return &damage{position, fmt.Sprintf("the entry's version is %d, not 0", e.Version)}
		case e.LastOffset <= previous || e.FirstOffset > e.LastOffset:
			return &damage{position, fmt.Sprintf("the offsets %d..%d are out of order", e.FirstOffset, e.LastOffset)}
		}
		previous = e.LastOffset
		return f.aborted(e)
	})
	return err
}

func dumpProducerSnapshot(f dumpFormat, in io.Reader) error {
	const crcAt, countAt, entriesAt = 2, 6, 10
	var header [entriesAt]byte
	if _, err := io.ReadFull(in, header[:]); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return &damage{0, "the file ends within its header"}
	} else if err != nil {
		return err
	}
	if version := binary.BigEndian.Uint16(header[:]); version != 1 {
		return &damage{0, fmt.Sprintf("the version is %d, not 1", version)}
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	sum.Write(header[countAt:])
	n, err := eachEntry(io.TeeReader(in, sum), entriesAt, func(e producerEntry, _ int64) error { return f.producer(e) })
	switch stated := int64(binary.BigEndian.Uint32(header[countAt:])); {
	case err != nil:
		return err
	case n != stated:
		return &damage{countAt, fmt.Sprintf("the header counts %d entries, and the file has %d", stated, n)}
	case sum.Sum32() != binary.BigEndian.Uint32(header[crcAt:]):
		return &damage{crcAt, "the CRC does not match"}
	}
	return nil
}

func (f dumpFormat) aborted(e abortEntry) error {
	if f.asJSON {
		return writeJSON(f.w, struct {
			Type string `json:"type"`
			abortEntry
		}{"aborted", e})
	}
	_, err := fmt.Fprintf(f.w, "aborted producer=%d offsets=%d..%d last-stable-offset=%d\n", e.ProducerID, e.FirstOffset, e.LastOffset, e.LastStableOffset)
	return err
}

func (f dumpFormat) producer(e producerEntry) error {
	if f.asJSON {
		return writeJSON(f.w, struct {
			Type string `json:"type"`
			producerEntry
		}{"producer", e})
	}
	fmt.Fprintf(f.w, "producer id=%d epoch=%d time=%s", e.ProducerID, e.ProducerEpoch, dumpedTime(e.Timestamp))
	if e.LastOffset >= 0 {
		fmt.Fprintf(f.w, " offsets=%d..%d last-sequence=%d", e.LastOffset-int64(e.OffsetDelta), e.LastOffset, e.LastSequence)
	}
	if e.CoordinatorEpoch >= 0 {
		fmt.Fprintf(f.w, " coordinator-epoch=%d", e.CoordinatorEpoch)
	}
	if e.OpenFrom >= 0 {
		fmt.Fprintf(f.w, " transaction-open-from=%d", e.OpenFrom)
	}
	return f.w.WriteByte('\n')
}
