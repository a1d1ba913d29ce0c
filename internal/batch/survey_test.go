package batch

import (
	"slices"
	"testing"
	"time"
)

func faultyRecords(e *Error) (indexes []int32) {
	for _, r := range e.Records {
		indexes = append(indexes, r.Index)
	}
	return indexes
}

func TestCompactedTopicNeedsKeys(t *testing.T) {
	rules := lenient()
	rules.RequireKeys, rules.TimestampAfterMax = true, time.Second
	keyed := func(key []byte) Record { return Record{Timestamp: nowMillis, Key: key} }
	late := Record{Timestamp: nowMillis + 5000, Key: []byte("k")}
	for _, codec := range codecs {
		validate := func(records ...Record) error {
			_, err := Validate(Build(BuildOptions{Codec: codec}, records...), rules)
			return err
		}
		// An empty key is a key, and so is one that spans the decoder's window.
		if err := validate(keyed([]byte{}), keyed(make([]byte, 3*windowBytes)), keyed([]byte("k"))); err != nil {
			t.Errorf("%v: %v", codec, err)
		}
		e := wantFault(t, validate(keyed(nil), keyed([]byte("k")), Record{Timestamp: late.Timestamp}), InvalidRecord, "2 of the batch's 3 records have no key")
		if got := faultyRecords(e); !slices.Equal(got, []int32{0, 2}) {
			t.Errorf("%v: records at fault %v", codec, got)
		}
		e = wantFault(t, validate(keyed(nil), late), InvalidTimestamp, "1 of the batch's 2")
		if got := faultyRecords(e); !slices.Equal(got, []int32{0, 1}) {
			t.Errorf("%v: records at fault %v", codec, got)
		}
		if e = wantFault(t, validate(slices.Repeat([]Record{keyed(nil)}, 500)...), InvalidRecord, "500 of"); len(e.Records) != maxRecordErrors {
			t.Errorf("%v: %d records listed", codec, len(e.Records))
		}
	}
}

func TestRecordLimitAppliesToCompressedBatches(t *testing.T) {
	const fields = 7 // besides a value of 64 to 8191 bytes
	rules := lenient()
	rules.MaxRecordBytes = 100 + fields
	for _, codec := range codecs {
		for _, size := range []int{100, 101} {
			_, err := Validate(Build(BuildOptions{Codec: codec}, Record{Timestamp: nowMillis}, Record{Timestamp: nowMillis, Value: make([]byte, size)}), rules)
			if size > 100 && codec != None {
				_ = wantFault(t, err, InvalidRecord, "record 1 of the batch expands to 108 bytes; max.decompressed.message.bytes is 107")
			} else if err != nil {
				t.Errorf("%v, %d bytes: %v", codec, size, err)
			}
		}
	}
}
