package metadata

import (
	"math"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A field that is added to Partition fails here until it is stored.
func TestEachFieldOfAPartitionIsStored(t *testing.T) {
	var want Entry
	for i := range reflect.TypeFor[Partition]().NumField() {
		r := SetPartition{Topic: uuid(i / 3), Index: []int32{math.MaxInt32, math.MinInt32, 7}[i%3]}
		if field := reflect.ValueOf(&r.State).Elem().Field(i); field.CanInt() {
			field.SetInt(-1 << (field.Type().Bits() - 1))
		} else {
			field.Set(reflect.ValueOf([]BrokerID{math.MaxInt32, 0}))
		}
		want.Records = append(want.Records, r)
	}
	got, err := DecodeEntry(want.Encode())
	if diff := cmp.Diff(want.Records, got.Records); err != nil || diff != "" {
		t.Errorf("decoded with error %v and difference:\n%s", err, diff)
	}
}

func TestBrokenRunIsRefused(t *testing.T) {
	var run partitionRun
	run.add(uuid(1), 0, exampleImage().Topic("orders").Partition(0))
	broken := [][]byte{
		appendNumbers[int64]([]byte{0}, 0, 1<<31, 0, 0, 0),
		appendNumbers[int64]([]byte{0}, 0, 1, 0, 0, 1<<40),
		appendNumbers[int64]([]byte{0}, 0, 1, 0, 0, -1),
	}
	for end := 1; end < len(run.packed); end++ {
		broken = append(broken, run.packed[:end])
	}
	for _, packed := range broken {
		_, err := decodePartitionRun(encode(packed))
		wantError(t, err, errBrokenRun.Error())
	}
}

func TestPartitionsAreCheapToStore(t *testing.T) {
	const size = 10_000
	entry := Entry{Records: topicWith(uuid(1), "t", size)}
	img, _ := apply(t, Empty(), entry.Records...)
	data := entry.Encode()
	if inEntry, inSnapshot := len(data)/size, len(snapshotOf(t, img))/size; max(inEntry, inSnapshot) > 9 {
		t.Errorf("a partition takes %d bytes of an entry and %d of a snapshot", inEntry, inSnapshot)
	}
	if allocs := testing.AllocsPerRun(1, func() { must(DecodeEntry(data)) }); allocs > 2.1*size {
		t.Errorf("decoding %d partitions takes %v allocations", size, allocs)
	}
	if allocs := testing.AllocsPerRun(1, func() { snapshotOf(t, img) }); allocs > 0.1*size {
		t.Errorf("a snapshot of %d partitions takes %v allocations", size, allocs)
	}
}

func FuzzPartitionRun(f *testing.F) {
	var run partitionRun
	run.add(uuid(1), 0, exampleImage().Topic("orders").Partition(0))
	f.Add(run.packed)
	f.Fuzz(func(t *testing.T, packed []byte) {
		want, err := decodePartitionRun(encode(packed))
		if err != nil || len(want) == 0 {
			return
		}
		got, err := DecodeEntry(Entry{Records: want}.Encode())
		if diff := cmp.Diff(want, got.Records); err != nil || diff != "" {
			t.Errorf("decoded again with error %v and difference:\n%s", err, diff)
		}
	})
}
