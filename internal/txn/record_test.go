package txn

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/transcript"
)

func TestGoldenRecords(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		s := newScript(r)
		for _, event := range []string{
			"aged a 32766", "a enlist t-0 t-2 u-1", "a commit", "level 0", "a bump", "a add t-1", "a abort v=4", "wait 168h",
		} {
			s.run(event)
		}
		var text strings.Builder
		for _, stored := range r.log.Records()[1:] {
			fmt.Fprintf(&text, "%s\n    key %x\n    value (%x)\n", showRecord(stored), stored.Key, stored.Value)
		}
		transcript.Compare(t, "testdata/records.txt", text.String())
	})
}

func TestRecordsSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id, epoch := rapid.Int64Min(none), rapid.Int16Min(none)
		want := record{
			producer: producer{id.Draw(t, "id"), epoch.Draw(t, "epoch")}, previousID: id.Draw(t, "previous"), nextID: id.Draw(t, "next"),
			lastEpoch: epoch.Draw(t, "last"), version: rapid.Int16Range(0, 2).Draw(t, "version"),
			state: kmsg.TransactionState(rapid.IntRange(0, 5).Draw(t, "state")), timeoutMillis: rapid.Int32().Draw(t, "timeout"),
			started: id.Draw(t, "started"), updated: id.Draw(t, "updated"),
		}
		for range rapid.IntRange(0, 6).Draw(t, "partitions") {
			want.partitions = want.partitions.with([]partition{{rapid.StringMatching("[ab]").Draw(t, "topic"), rapid.Int32Min(0).Draw(t, "index")}})
		}
		if got, err := decodeValue(want.encode(2)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v and %v, want %#v", got, err, want)
		}
	})
}

func TestReplayNamesTheDamage(t *testing.T) {
	good := (&record{previousID: none, nextID: none, lastEpoch: none}).encode(2)
	for want, stored := range map[string]coordinator.Record{
		"too short to name its type": {Key: []byte{0}},
		"a transaction's key":        {Key: []byte{0, 0, 0, 5, 'x'}},
		"has version 2":              {Key: encodeKey("x"), Value: append([]byte{0, 2}, good[2:]...)},
		`transactional ID "x"`:       {Key: encodeKey("x"), Value: good[:20]},
		"its state is 9":             {Key: encodeKey("x"), Value: (&record{state: 9}).encode(2)},
		"neither may be negative":    {Key: encodeKey("x"), Value: (&record{producer: nobody}).encode(2)},
	} {
		if err := newMachine(nil).Replay(stored); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if m := newMachine(nil); m.Replay(coordinator.Record{Key: []byte{0, 7}, Value: []byte("later")}) != nil || len(m.entries) > 0 {
		t.Error("a record of an unknown type was not skipped")
	}
}

func TestManyIDsExpireInBoundedSteps(t *testing.T) {
	withRig(t, map[string]string{"transactional.id.expiration.ms": "1000"}, func(t *testing.T, r *rig) {
		var records []coordinator.Record
		for i := range 100 {
			records = append(records, r.idleAt(fmt.Sprintf("%030000d", i), 0))
		}
		r.load(records...)
		time.Sleep(time.Second)
		synctest.Wait()
		if got := len(r.log.Records()); got != 200 {
			t.Errorf("the log has %d records, want a tombstone for each of 100", got)
		}
		for _, b := range r.log.Batches() {
			if len(b) > stepBytes+2*maxIDBytes {
				t.Errorf("a batch has %d bytes", len(b))
			}
		}
	})
}

func FuzzReplay(f *testing.F) {
	f.Add(encodeKey("x"), (&record{state: prepareCommit, partitions: partitionSet{{"t", 1}}}).encode(2))
	f.Add(encodeKey("x"), (&record{}).encode(0))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := newMachine(nil)
		if m.Replay(coordinator.Record{Key: key, Value: value}) != nil {
			return
		}
		for _, e := range m.entries {
			if again, err := decodeValue(e.encode(2)); err != nil || !reflect.DeepEqual(again, e.record) {
				t.Errorf("read %#v, and after writing it %#v and %v", e.record, again, err)
			}
		}
	})
}
