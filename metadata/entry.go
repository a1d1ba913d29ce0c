package metadata

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// entryVersion is the first byte of an encoded entry.
const entryVersion = 1

// Entry is one decision in the metadata log: records that take effect together.
type Entry struct {
	// ID is random. A counter would not do, since two leaders could each give
	// the same number to different entries.
	ID UUID
	// Parent is the LastEntry of the image on which the decision was made.
	Parent UUID
	// Time, to the millisecond, and Cause are for people who read the log.
	Time    time.Time
	Cause   string
	Records []Record
}

type storedEntry[R any] struct {
	ID      UUID   `cbor:"1,keyasint"`
	Parent  UUID   `cbor:"2,keyasint"`
	Time    int64  `cbor:"3,keyasint"`
	Cause   string `cbor:"4,keyasint"`
	Records []R    `cbor:"5,keyasint"`
}

// tagged is a record as stored: its kind, then its fields.
type tagged[Body any] struct {
	_    struct{} `cbor:",toarray"`
	Kind kind
	Body Body
}

// Encode returns the entry as the log stores it.
func (e Entry) Encode() []byte {
	var list recordList
	list.add(e.Records...)
	return append([]byte{entryVersion}, encode(storedEntry[tagged[any]]{
		ID: e.ID, Parent: e.Parent, Time: e.Time.UnixMilli(), Cause: e.Cause, Records: list.take(),
	})...)
}

// DecodeEntry reads what Encode wrote, and keeps no reference to data. An unknown
// version, kind or field is an error: a node that dropped one would go on with
// an image that differs from the others'.
func DecodeEntry(data []byte) (Entry, error) {
	if len(data) == 0 {
		return Entry{}, errors.New("metadata entry is empty")
	}
	if data[0] != entryVersion {
		return Entry{}, fmt.Errorf("metadata entry has version %d, and this release reads only %d", data[0], entryVersion)
	}
	var stored storedEntry[decodedRecord]
	if err := decoding.Unmarshal(data[1:], &stored); err != nil {
		return Entry{}, fmt.Errorf("metadata entry: %w", err)
	}
	return Entry{
		ID: stored.ID, Parent: stored.Parent, Time: time.UnixMilli(stored.Time), Cause: stored.Cause,
		Records: plainRecords(stored.Records),
	}, nil
}

// recordList gathers records in their stored form.
type recordList struct {
	tagged []tagged[any]
	run    partitionRun
	count  int
}

func (l *recordList) add(records ...Record) {
	for _, r := range records {
		if set, ok := r.(SetPartition); ok {
			l.addPartition(set.Topic, set.Index, &set.State)
			continue
		}
		l.endRun()
		l.tagged = append(l.tagged, tagged[any]{Kind: r.kind(), Body: r})
		l.count++
	}
}

func (l *recordList) addPartition(topic UUID, index int32, p *Partition) {
	l.run.add(topic, index, p)
	l.count++
}

func (l *recordList) endRun() {
	if len(l.run.packed) > 0 {
		l.tagged, l.run = append(l.tagged, tagged[any]{Kind: kindSetPartition, Body: l.run.packed}), partitionRun{}
	}
}

// take empties the list.
func (l *recordList) take() []tagged[any] {
	l.endRun()
	all := l.tagged
	*l = recordList{}
	return all
}

// decodedRecord picks a record's type by its kind. It holds one, or a run of partitions.
type decodedRecord struct{ records []Record }

func (d *decodedRecord) UnmarshalCBOR(data []byte) error {
	var raw tagged[cbor.RawMessage]
	if err := decoding.Unmarshal(data, &raw); err != nil {
		return err
	}
	known, ok := kinds[raw.Kind]
	if !ok {
		return fmt.Errorf("record kind %d is unknown to this release", raw.Kind)
	}
	var err error
	d.records, err = known.decode(raw.Body)
	return err
}

func decodeAs[R Record](body []byte) ([]Record, error) {
	var r R
	if err := decoding.Unmarshal(body, &r); err != nil {
		return nil, fmt.Errorf("%T: %w", r, err)
	}
	return []Record{r}, nil
}

func plainRecords(decoded []decodedRecord) []Record {
	var records []Record
	for _, d := range decoded {
		records = append(records, d.records...)
	}
	return records
}

var (
	encoding = must(cbor.EncOptions{Sort: cbor.SortCoreDeterministic}.EncMode())

	// The decoder must take all that the encoder writes, since one entry that it
	// refused would stop every node. The size of the input is the bound.
	decoding = must(cbor.DecOptions{
		MaxArrayElements:  math.MaxInt32,
		MaxMapPairs:       math.MaxInt32,
		UTF8:              cbor.UTF8DecodeInvalid,
		DupMapKey:         cbor.DupMapKeyEnforcedAPF,
		ExtraReturnErrors: cbor.ExtraDecErrorUnknownField,
	}.DecMode())
)

// encode cannot fail: it is given only this package's plain structs.
func encode(v any) []byte { return must(encoding.Marshal(v)) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
