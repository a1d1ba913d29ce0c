package clients

import (
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
)

func TestAnyFlippedBitGarblesARecord(t *testing.T) {
	r := newRecord(history.Log{}, 42, 7, 5)
	if got := entryOf(r).ID; got != 42 {
		t.Fatalf("write 42 is read as %d", got)
	}
	for _, field := range [][]byte{r.Key, r.Value} {
		for bit := range 8 * len(field) {
			field[bit/8] ^= 1 << (bit % 8)
			if got := entryOf(r).ID; got != history.Garbled {
				t.Errorf("key %q with value %q is read as write %d", r.Key, r.Value, got)
			}
			field[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestCompactedReplicasAgreeOnlyOnTheSameLastRecords(t *testing.T) {
	at := func(offset byte, key string, value []byte) string {
		b := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Hour.Milliseconds(), Key: []byte(key), Value: value})
		b[7] = offset // The last byte of the base offset, which the CRC does not cover.
		return string(b)
	}
	digest := func(log string) string {
		d, err := digestOfTable([]byte(log))
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	old, deleted, last := at(0, "a", []byte("old")), at(1, "b", []byte("deleted")), at(4, "c", []byte("last"))
	current, tombstone := at(2, "a", []byte("new")), at(3, "b", nil)
	whole := digest(old + deleted + current + tombstone + last)
	for name, c := range map[string]struct {
		log   string
		agree bool
	}{
		"compacted":           {current + tombstone + last, true},
		"tombstone expired":   {current + last, true},
		"the old value stays": {old + last, false},
		"a key comes back":    {deleted + current + last, false},
		"another value":       {at(2, "a", []byte("odd")) + last, false},
		"another offset":      {at(1, "a", []byte("new")) + last, false},
	} {
		if got := digest(c.log); (got == whole) != c.agree {
			t.Errorf("%s: %s, against %s", name, got, whole)
		}
	}
}
