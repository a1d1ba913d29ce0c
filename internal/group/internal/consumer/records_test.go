package consumer

import (
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/metadata"
)

// goldenRecords are what Kafka 4.4's own classes make of goldenGroup.
func goldenRecords(t testing.TB) (records []coordinator.Record) {
	text, err := os.ReadFile("testdata/records.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		record := coordinator.Record{Offset: int64(len(records))}
		if _, err := fmt.Sscanf(line, "%x %x", &record.Key, &record.Value); err != nil {
			t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}

func goldenGroup() *Group {
	t, u := metadata.UUID{7: 1, 15: 2}, metadata.UUID{7: 3, 15: 4}
	t0, t1, u0, u1 := metadata.PartitionID{Topic: t}, metadata.PartitionID{Topic: t, Index: 1}, metadata.PartitionID{Topic: u}, metadata.PartitionID{Topic: u, Index: 1}
	g := New("g")
	g.epoch, g.epochHash, g.assignmentEpoch, g.assignedAt = 7, -99, 6, time.UnixMilli(1700000000000)
	g.patterns["t.*"] = &pattern{topics: []string{"t"}}
	g.members["a"] = &participant{
		id: "a", target: []metadata.PartitionID{t0, t1, u0},
		profile: profile{
			isStatic: true, instance: "i", rack: "r", assignor: "range", client: member.Client{ID: "c", Host: "/h"}, rebalanceTimeoutMillis: 300,
			subscription: &subscription{interest: interest{[]string{"t", "u"}, "t.*"}},
		},
		progress: progress{epoch: 5, previousEpoch: 4, state: unrevoked, assigned: holdings{{t0, 2}, {t1, 5}}, revoking: holdings{{u1, 3}}},
	}
	g.members["b"] = &participant{id: "b", progress: progress{epoch: 6}, profile: profile{
		client: member.Client{Host: "/h"}, rebalanceTimeoutMillis: 400, subscription: &subscription{},
		classic: &classicProfile{500, []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: []byte{1, 2}}}},
	}}
	return g
}

func stored(g *Group) []coordinator.Record {
	step := &coordinator.Step{Now: time.UnixMilli(1700000000001), Image: metadata.Empty()}
	g.Store(step)
	if g.patterns["t.*"] != nil {
		g.writePattern(step, "t.*")
	}
	return step.Records
}

func replayAll(t testing.TB, g *Group, records []coordinator.Record) *Group {
	t.Helper()
	for _, record := range records {
		if id, ok := GroupOf(record.Key); !ok || id != g.id {
			t.Fatalf("key %x is of group %q, %v", record.Key, id, ok)
		}
		if err := g.Replay(record.Key, record.Value); err != nil {
			t.Fatal(err)
		}
	}
	return g
}

func TestRecordsAreKafkas(t *testing.T) {
	golden := goldenRecords(t)
	for name, g := range map[string]*Group{"written": goldenGroup(), "read and written again": replayAll(t, New("g"), golden)} {
		if diff := cmp.Diff(golden, stored(g)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestRecordsCutShortAreRefused(t *testing.T) {
	for _, record := range goldenRecords(t) {
		for n := range record.Value {
			if err := New("g").Replay(record.Key, record.Value[:n]); err == nil {
				t.Errorf("key %x: %d of its value's %d bytes were accepted", record.Key, n, len(record.Value))
			}
		}
		if err := New("g").Replay(record.Key[:len(record.Key)-1], record.Value); err == nil {
			t.Errorf("a part of key %x was accepted", record.Key)
		}
		if err := New("g").Replay(record.Key, append([]byte{0, 1}, record.Value[2:]...)); err == nil || !strings.Contains(err.Error(), "version 1") {
			t.Errorf("key %x with a later version: %v", record.Key, err)
		}
	}
}

func unhex(t *testing.T, text string) []byte {
	raw, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestRecordsOfOtherReleasesAreRead(t *testing.T) {
	g := replayAll(t, New("g"), []coordinator.Record{
		// With a tag from the future, without assignment epochs, and of a type that is no longer written.
		{Key: unhex(t, "0003 000167"), Value: unhex(t, "0000 00000009 01 07 02 abcd")},
		{Key: unhex(t, "0008 000167 000161"), Value: unhex(t, "0000 00000005 00000004 00 02 00000000000000010000000000000002 02 00000003 00 01 00")},
		{Key: unhex(t, "0004 000167"), Value: unhex(t, "0000 01 00")},
	})
	if held := g.members["a"].assigned; g.epoch != 9 || len(held) != 1 || held[0].Index != 3 || held[0].since != 5 {
		t.Errorf("the epoch is %d, and a holds %v", g.epoch, held)
	}
	step := &coordinator.Step{}
	g.Delete(step)
	if replayAll(t, g, step.Records).IsStored() {
		t.Errorf("Delete left %+v", g)
	}
}

// FuzzReplay changes one record of a group. If it loads, it must work, and store what loads again.
func FuzzReplay(f *testing.F) {
	golden := goldenRecords(f)
	for _, record := range golden {
		f.Add(record.Key, record.Value)
	}
	step := newStep(f, map[string]int32{"t": 2})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		g, step := replayAll(t, New("g"), golden), *step
		if _, ok := GroupOf(key); !ok || g.Replay(key, value) != nil {
			return
		}
		g.Start(&step)
		if _, err := g.ConsumerHeartbeat(&step, member.Client{}, joinRequest("newcomer", "t")); err != nil {
			t.Fatal(err)
		}
		g.Describe(&step)
		again := replayAll(t, New("g"), stored(g))
		if diff := cmp.Diff(stored(g), stored(again)); diff != "" {
			t.Error(diff)
		}
		step.Now = step.Now.Add(1000 * time.Hour)
		if g.Tick(&step); !g.IsEmpty() || len(g.holders)+len(g.topics)+len(g.patterns)+len(g.static)+g.bytes+g.settled > 0 {
			t.Errorf("its members left %+v", g)
		}
	})
}
