package group

import (
	"encoding/hex"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/classic"
	"github.com/kontiki-log/kontiki/internal/transcript"
)

func drawEvent(t *rapid.T, r *rig) string {
	one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "") }
	who := one("a", "b", "s1 instance=s", "s2 instance=s") + one("", "", "", "", " group=h")
	producer := func() string { return one(" producer=1", " producer=2", " producer=3 producer-epoch="+one("0", "1")) }
	switch verb := one("join", "join", "join", "sync", "sync", "commit", "commit", "txn-commit", "txn-commit", "txn-commit", "mark", "mark", "leave", "wait", "other"); verb {
	case "txn-commit":
		// No two commit the same offset, so that the wrong winner shows.
		offsets := strings.ReplaceAll(one("t/0:N", "t/0:N,u/1:N", "t/0:N,t/1:N,t/1:1N"), "N", fmt.Sprint(100+len(r.log.Batches())))
		return "txn-commit " + one("tool", "tool", "tool group=h", who) + producer() + " offsets=" + offsets
	case "mark":
		return "mark " + one("commit", "commit", "abort") + producer()
	case "join":
		return "join " + who + one(" v=3", " v=9", " v=9 id=") + one("", "", " protocols=rr,range", " protocols=rr", " topics=u", " rebalance=0s")
	case "sync":
		return "sync " + who + " assign=" + one("a:1,b:2,s1:3,s2:4", "a:5")
	case "commit":
		return "commit " + one(who, "tool", "tool group=h") + " offsets=" + one("t/0:1", "t/0:2,u/1:3", "t/1:4,t/1:5") +
			one("", " epoch=7 note=x", " v=10", " v=2 retention=20s")
	case "leave":
		return "leave " + who
	case "wait":
		return "wait " + one("1s", "11s", "70s")
	}
	if r.img.Topic("u") == nil {
		return "create-topic u"
	}
	return one("delete", "delete group=h", "delete-offset", "delete-offset topic=u partition=1", "delete-topic u", "elect", "heartbeat "+who)
}

// durable describes what the log must hold of m. It leaves out the members of those
// groups that are rebalancing in live.
func durable(m, live *machine) map[string]string {
	state := map[string]string{}
	for id, g := range m.groups {
		if len(g.offsets) > 0 {
			state[id+" offsets"] = fmt.Sprint(g.offsets)
		}
		if len(g.pending) > 0 {
			state[id+" pending"] = fmt.Sprint(g.pending)
		}
		settled := live.open(id).members.IsEmpty() || live.open(id).members.State() == "Stable"
		if members := g.members.(*classic.Group); settled && members.IsStored() {
			state[id+" members"] = fmt.Sprintf("%q", members.Snapshot().AppendTo(nil))
		}
	}
	return state
}

func checkReplay(r *rig, log []entry) {
	loaded := newMachine()
	for _, e := range log {
		var err error
		switch {
		case e.marker != nil:
			loaded.ReplayMarker(*e.marker)
		case e.producerID >= 0:
			err = loaded.ReplayPending(e.producerID, e.Record)
		default:
			err = loaded.Replay(e.Record)
		}
		if err != nil {
			r.t.Fatalf("%v", err)
		}
	}
	if diff := cmp.Diff(winners(log), committedIn(loaded)); diff != "" {
		r.t.Fatalf("the latest records (-) and the replayed offsets (+) differ:\n%s", diff)
	}
	for _, g := range loaded.groups {
		g.offsets.adoptTopicIDs(r.img)
	}
	var diff string
	if err := r.runtime.Do("", func(live *machine, _ *coordinator.Step) { diff = cmp.Diff(durable(live, live), durable(loaded, live)) }); err != nil || diff != "" {
		r.t.Fatalf("memory (-) and the replayed log (+) differ: %v\n%s", err, diff)
	}
}

func TestR37R39ReplayEqualsMemoryAlsoAfterCompaction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRig(t, map[string]string{
				"offsets.retention.minutes": "2", "offsets.retention.check.interval.ms": "30000",
				"group.initial.rebalance.delay.ms": rapid.SampledFrom([]string{"0", "0", "500"}).Draw(t, "delay"),
				"group.max.size":                   rapid.SampledFrom([]string{"9", "9", "2"}).Draw(t, "size"),
			})
			defer r.Close()
			s := newScript(r)
			for range rapid.IntRange(30, 100).Draw(t, "events") {
				event := drawEvent(t, r)
				t.Log(event, s.run(event))
				checkReplay(r, r.entries())
			}
			checkReplay(r, compact(t, r.entries()))

			// With no transaction open, everything is answered and then expires.
			for producer := range 3 {
				s.run(fmt.Sprint("mark commit producer-epoch=1 producer=", producer+1))
			}
			s.run("wait 20m")
			if left := s.run("list"); s.unanswered != 0 || left[0] != "<- []" {
				t.Fatalf("%d requests have no reply, and the groups are %v", s.unanswered, left)
			}
			checkReplay(r, compact(t, r.entries()))
		})
	})
}

func TestRecordsAreGolden(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		s := newScript(r)
		for _, event := range []string{
			"commit tool offsets=t/2:5 epoch=3 note=hi", "commit tool offsets=t/2:6 v=2 retention=1s",
			"join a instance=i", "sync a assign=a:mine", "leave a", "delete",
		} {
			s.run(event)
		}
		var got strings.Builder
		fixed := strings.NewReplacer(s.client("a").id, "i-00000000-0000-0000-0000-000000000000")
		for _, record := range r.log.Records() {
			fmt.Fprintf(&got, "key   %x\nvalue %x\n", record.Key, fixed.Replace(string(record.Value)))
		}
		transcript.Compare(t, "testdata/records.txt", got.String())
	})
}

func TestOlderAndUnknownRecords(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		r.elect(2)
		r.log.Replace([]coordinator.Record{
			{Key: (&kmsg.OffsetCommitKey{Version: 0, Group: "g", Topic: "t"}).AppendTo(nil), Value: (&kmsg.OffsetCommitValue{Version: 0, Offset: 4}).AppendTo(nil)},
			{Key: []byte{0x7f, 0, 1}, Value: []byte("from a later release")},
			{Key: (&kmsg.GroupMetadataKey{Version: 2, Group: "g"}).AppendTo(nil), Value: (&kmsg.GroupMetadataValue{
				Version: 0, ProtocolType: "connect", Generation: 3, Protocol: new("p"), Leader: new("m"),
				Members: []kmsg.GroupMetadataValueMember{{MemberID: "m", ClientID: "c", SessionTimeoutMillis: 9000, Assignment: []byte("x")}},
			}).AppendTo(nil)},
		})
		r.elect(1)
		s := newScript(r)
		s.shown = 3
		if got := fmt.Sprint(s.run("fetch"), s.run("describe")); got != `[<- [t/0:4]] [<- Stable "connect" "p" [c:x]]` {
			t.Error(got)
		}
	})
}

func TestDamagedRecordsAreNamed(t *testing.T) {
	key := appendOffsetKey(nil, "g", "t", 0)
	for want, record := range map[string]coordinator.Record{
		"too short to name its type": {Key: []byte{0}},
		"an offset's record":         {Key: key, Value: []byte{0, 4, 1}},
		"has version 5":              {Key: key, Value: []byte{0, 5}},
		"a classic group's record":   {Key: []byte{0, 2, 0, 9}},
	} {
		if err := newMachine().Replay(record); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// FuzzReplay checks that a record which is refused changes nothing.
func FuzzReplay(f *testing.F) {
	golden, err := os.ReadFile("testdata/records.txt")
	if err != nil {
		f.Fatal(err)
	}
	for _, pair := range strings.Split(string(golden), "key ")[1:] {
		keyText, valueText, _ := strings.Cut(pair, "value")
		key, _ := hex.DecodeString(strings.TrimSpace(keyText))
		value, _ := hex.DecodeString(strings.TrimSpace(valueText))
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		m := newMachine()
		record := coordinator.Record{Key: key, Value: value}
		if err := m.ReplayPending(1, record); err != nil && len(m.groups)+len(m.transactions) > 0 {
			t.Errorf("a pending offset is left after %v", err)
		}
		m.ReplayMarker(batch.Marker{ProducerID: 1})
		if err := m.Replay(record); err != nil && len(m.groups) > 0 {
			t.Errorf("a group is left after %v", err)
		}
		for _, g := range m.groups {
			if members, ok := g.members.(*classic.Group); ok {
				members.Subscribes("t")
				members.Snapshot()
			}
		}
	})
}
