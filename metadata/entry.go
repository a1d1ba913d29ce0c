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
	return append([]byte{entryVersion}, encode(storedEntry[tagged[Record]]{
		ID: e.ID, Parent: e.Parent, Time: e.Time.UnixMilli(), Cause: e.Cause, Records: tagRecords(e.Records),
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

func tagRecords(records []Record) []tagged[Record] {
	all := make([]tagged[Record], len(records))
	for i, r := range records {
		all[i] = tagged[Record]{Kind: r.kind(), Body: r}
	}
	return all
}

// decodedRecord picks a record's type by its kind.
type decodedRecord struct{ record Record }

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
	d.record, err = known.decode(raw.Body)
	return err
}

func decodeAs[R Record](body []byte) (Record, error) {
	var r R
	if err := decoding.Unmarshal(body, &r); err != nil {
		return nil, fmt.Errorf("%T: %w", r, err)
	}
	return r, nil
}

func plainRecords(decoded []decodedRecord) []Record {
	records := make([]Record, len(decoded))
	for i, d := range decoded {
		records[i] = d.record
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
