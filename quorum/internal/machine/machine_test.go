package machine

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/observer"
	"github.com/kontiki-log/kontiki/metadata"
)

// apply adds an entry of about size bytes, after gap offsets without one.
func apply(m *Machine, gap int64, size int) any {
	img := m.Image()
	entry := metadata.Entry{
		ID: metadata.NewUUID(), Parent: img.LastEntry(), Cause: strings.Repeat("x", size),
		Records: []metadata.Record{metadata.ReserveProducerIDs{Next: img.NextProducerID() + 1}},
	}
	return m.Apply(&raft.Log{Index: uint64(img.Offset() + gap), Data: entry.Encode()})
}

func TestReaderEndsWithTheSameImageWhateverItMissed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := New(func(err error) { t.Fatal(err) })
		loader := observer.NewLoader(func(*metadata.Image) bool { return true })
		var next int64
		read := func(t *rapid.T) {
			reply := m.Read(next)
			next = reply.NextOffset
			if end := m.Image().Offset(); !reply.NeedSnapshot && reply.More != (next < end) {
				t.Fatalf("a reply up to offset %d of %d says More is %v", next, end, reply.More)
			}
			var err error
			for _, entry := range reply.Entries {
				err = errors.Join(err, loader.Apply(entry.Offset, entry.Data))
			}
			if reply.NeedSnapshot {
				chunk, readErr := m.ReadSnapshot(metadata.UUID{}, 0)
				err = errors.Join(readErr, loader.Restore(bytes.NewReader(chunk.Data)))
				next = loader.Image().Offset()
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		for range rapid.IntRange(1, 12).Draw(t, "steps") {
			switch rapid.IntRange(0, 4).Draw(t, "action") {
			case 0:
				read(t)
			case 1:
				m.Advance(m.Image().Offset() + 2)
			default:
				apply(m, rapid.Int64Range(0, 2).Draw(t, "gap"), rapid.SampledFrom([]int{0, 400 << 10, 1100 << 10}).Draw(t, "size"))
			}
		}
		for next < m.Image().Offset() {
			read(t)
		}
		if got, want := loader.Image().NextProducerID(), m.Image().NextProducerID(); got != want {
			t.Fatalf("the reader has %d entries' worth, want %d", got, want)
		}
	})
}

func TestMemoryOfEntriesIsBounded(t *testing.T) {
	m := New(func(err error) { t.Fatal(err) })
	for range maxRecentEntries + 1 {
		apply(m, 0, 0)
	}
	if !m.Read(0).NeedSnapshot || len(m.Read(1).Entries) != maxRecentEntries {
		t.Errorf("memory starts at offset %d, want 1", m.recent.start)
	}
	huge := m.Image().Offset()
	apply(m, 0, 2*maxRecentBytes)
	if len(m.Read(huge).Entries) != 1 {
		t.Error("the newest entry cannot be read")
	}
	apply(m, 0, 0)
	if !m.Read(huge).NeedSnapshot {
		t.Errorf("%d bytes are held", m.recent.bytes)
	}
}

func TestLargeClusterKeepsMoreEntries(t *testing.T) {
	var r recent
	entry := make([]byte, 1<<20)
	for offset := range int64(20) {
		r.add(offset, entry, 1_000_000)
	}
	if len(r.entries) != 12 {
		t.Errorf("%d entries of 1 MiB are held, want 12", len(r.entries))
	}
}

func TestNothingIsAppliedAfterAnUnreadableEntry(t *testing.T) {
	var failure error
	m := New(func(err error) { failure = err })
	m.Apply(&raft.Log{Index: 1, Data: []byte{0xff}})
	result := apply(m, 2, 0)
	m.Advance(9)
	if _, err := m.Snapshot(); failure == nil || result == nil || err == nil || m.Image().Offset() != 0 {
		t.Fatalf("failure %v, next result %v, snapshot error %v, offset %d", failure, result, err, m.Image().Offset())
	}
}

func TestExportIsSharedAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(func(err error) { t.Fatal(err) })
		first, err := m.ReadSnapshot(metadata.UUID{}, 0)
		apply(m, 0, 0)
		second, secondErr := m.ReadSnapshot(metadata.UUID{}, 0)
		if err != nil || secondErr != nil || first.ID != second.ID {
			t.Fatalf("got the snapshots %v (%v) and %v (%v)", first.ID, err, second.ID, secondErr)
		}
		for _, position := range []int64{-1, first.Size + 1} {
			if _, err := m.ReadSnapshot(first.ID, position); !errors.Is(err, kerr.PositionOutOfRange) {
				t.Errorf("position %d gave %v", position, err)
			}
		}
		time.Sleep(exportIdleTime + time.Second)
		if _, err := m.ReadSnapshot(first.ID, 1); !errors.Is(err, kerr.SnapshotNotFound) {
			t.Errorf("an idle snapshot gave %v", err)
		}
	})
}

func TestUploadsAreAppliedButLeftOutOfTheHistory(t *testing.T) {
	m := New(func(err error) { t.Fatal(err) })
	commit := func(cause string, records ...metadata.Record) {
		entry := metadata.Entry{ID: metadata.NewUUID(), Parent: m.Image().LastEntry(), Cause: cause, Records: records}
		if result := m.Apply(&raft.Log{Index: uint64(m.Image().Offset()), Data: entry.Encode()}); result != nil {
			t.Fatalf("%s: %v", cause, result)
		}
	}
	topic, one := metadata.NewUUID(), []metadata.BrokerID{1}
	upload := func(n int32) metadata.Record {
		return metadata.SetRemote{Topic: topic, Remote: metadata.Remote{Version: int64(n), Catalog: metadata.NewUUID(), End: int64(n), Segments: n, Bytes: 100}}
	}
	commit("creation", metadata.CreateTopic{ID: topic, Name: "t"},
		metadata.SetPartition{Topic: topic, State: metadata.Partition{Replicas: one, ISR: one, Leader: 1}})
	commit("mixed", upload(1), metadata.ReserveProducerIDs{Next: m.Image().NextProducerID() + 1})
	commit("upload", upload(2))
	page, err := m.Find(history.Query{})
	if end := m.Image().Remote(metadata.PartitionID{Topic: topic}).End; err != nil || end != 2 || len(page.Events) != 2 || page.Events[1].Cause != "mixed" {
		t.Errorf("the store ends at %d, and the history is %+v (%v)", end, page.Events, err)
	}
}
