package history

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/metadata"
)

type ids = []metadata.BrokerID

var orders, audit = metadata.UUID{1}, metadata.UUID{2}

// past is a Log of entries whose times in milliseconds are their offsets.
type past struct {
	t   *testing.T
	img *metadata.Image
	log Log
}

func (p *past) commit(cause string, records ...metadata.Record) []string {
	p.t.Helper()
	offset := p.img.Offset()
	entry := metadata.Entry{ID: metadata.NewUUID(), Parent: p.img.LastEntry(), Time: time.UnixMilli(offset), Cause: cause, Records: records}
	after, delta, err := p.img.ApplyEntry(offset, entry)
	if err != nil {
		p.t.Fatal(err)
	}
	e := Describe(offset, entry, p.img, after, delta)
	p.img = after
	p.log.Add(e)
	return lines(e)
}

func lines(e Event) (all []string) {
	for _, c := range e.Changes {
		all = append(all, c.String())
	}
	return all
}

func (p *past) find(q Query) Page {
	p.t.Helper()
	page, err := p.log.Save().Find(q)
	if err != nil {
		p.t.Fatal(err)
	}
	return page
}

func want[T any](t *testing.T, got, wanted T) {
	t.Helper()
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func ledBy(leader metadata.BrokerID, isr ...metadata.BrokerID) metadata.Partition {
	return metadata.Partition{Replicas: ids{1, 2, 3}, Leader: leader, ISR: isr}
}

func set(topic metadata.UUID, index int32, state metadata.Partition) metadata.Record {
	return metadata.SetPartition{Topic: topic, Index: index, State: state}
}

func newPast(t *testing.T) *past {
	p, whole := &past{t: t, img: metadata.Empty()}, ledBy(1, 1, 2, 3)
	want(t, p.commit("start", metadata.RegisterBroker{Broker: metadata.Broker{ID: 1, Epoch: 1}}), []string{"broker 1 registered, with epoch 1"})
	want(t, p.commit("creation",
		metadata.CreateTopic{ID: orders, Name: "orders", Config: map[string]string{"retention.ms": "5"}},
		set(orders, 0, whole), set(orders, 1, ledBy(3, 1, 2, 3)), set(orders, 2, whole),
		metadata.CreateTopic{ID: audit, Name: "audit"}, set(audit, 0, whole),
	), []string{`topic orders: created with 3 partitions of 3 replicas, retention.ms="5"`, "topic audit: created with 1 partition of 3 replicas"})
	return p
}

func TestPartitionChangesInWords(t *testing.T) {
	p, three := newPast(t), ids{1, 2, 3}
	for _, step := range []struct {
		state metadata.Partition
		text  string
	}{
		{ledBy(2, 2, 3), "leader moved from 1 to 2; 1 left the ISR"},
		{ledBy(2, 1, 2, 3), "1 joined the ISR"},
		{ledBy(1, 1, 2, 3), "leader moved from 2 to 1, the preferred replica"},
		{metadata.Partition{Replicas: ids{1, 2, 4, 3}, Leader: 1, ISR: three, Adding: ids{4}, Removing: ids{3}}, "began to move from brokers 1,2,3 to 1,2,4"},
		{ledBy(1, 1, 2, 3), "gave up its move, and is on brokers 1,2,3"},
		{metadata.Partition{Replicas: three, Leader: 1, ISR: three, Removing: ids{3}}, "began to move from brokers 1,2,3 to 1,2"},
		{metadata.Partition{Replicas: ids{1, 2}, Leader: 1, ISR: ids{1, 2}}, "finished its move to brokers 1,2; 3 left the ISR"},
		{metadata.Partition{Replicas: ids{2, 1}, Leader: 1, ISR: ids{1, 2}}, "replicas changed from 1,2 to 2,1"},
		{metadata.Partition{Replicas: ids{2, 1}, Leader: -1, ELR: ids{1}}, "lost leader 1 and is offline; 1,2 left the ISR; 1 may still lead (ELR)"},
		{metadata.Partition{Replicas: ids{2, 1}, Leader: -1, LastKnownELR: ids{1}}, "1 may no longer lead (ELR)"},
		{metadata.Partition{Replicas: ids{2, 1}, Leader: -1}, "last known ELR went from 1 to none"},
		{metadata.Partition{Replicas: ids{2, 1}, Leader: 2, ISR: ids{2}}, "is back online under leader 2, which was not in sync; 2 joined the ISR"},
		{metadata.Partition{Replicas: ids{2, 1}, Leader: 2, ISR: ids{2}, LeaderEpoch: 1}, "began a new leader epoch under the same leader"},
	} {
		want(t, p.commit("", set(orders, 0, step.state)), []string{"orders-0: " + step.text})
	}
	want(t, p.commit("", set(audit, 1, ledBy(1, 1))), []string{"audit-1: added, on brokers 1,2,3"})
}

func TestFiltersNarrowEventsAndKeepTheirReason(t *testing.T) {
	p, moved := newPast(t), ledBy(2, 2, 3)
	const fenced, leader = "broker 1 was fenced: it may neither lead nor be in an ISR", ": leader moved from 1 to 2; 1 left the ISR"
	want(t, p.commit("fencing", metadata.ChangeBroker{ID: 1, Epoch: 1, Fenced: true},
		set(orders, 0, moved), set(orders, 1, ledBy(3, 2, 3)), set(orders, 2, moved), set(audit, 0, moved),
	), []string{fenced, "orders-0,2 audit-0" + leader, "orders-1: 1 left the ISR"})
	p.commit("rejoin", set(orders, 1, ledBy(3, 1, 2, 3)))
	p.commit("deletion", metadata.DeleteTopic{ID: audit})

	for causes, q := range map[string]Query{
		"start creation fencing rejoin deletion": {},
		"creation fencing deletion":              {Topic: "audit"},
		"creation fencing":                       {Topic: "orders", Partition: new(int32(0))},
		"creation deletion":                      {Node: new(int32(3))},
		"creation":                               {Topic: "orders", Partition: new(int32(1)), Node: new(int32(2))},
		"fencing rejoin":                         {SinceMillis: new(int64(2)), UntilMillis: new(int64(3))},
		"... rejoin deletion":                    {Limit: 2},
		"creation fencing rejoin":                {Topic: "orders", Limit: 3},
		"":                                       {Topic: "order"},
	} {
		var got []string
		page := p.find(q)
		if page.More {
			got = append(got, "...")
		}
		for _, e := range page.Events {
			got = append(got, e.Cause)
		}
		want(t, strings.Join(got, " "), causes)
	}
	want(t, lines(p.find(Query{Topic: "orders", Partition: new(int32(2)), Limit: 1}).Events[0]), []string{fenced, "orders-2" + leader})
}

func TestSecretsNeverEnterTheLog(t *testing.T) {
	const name, secret = "ssl.key.password", "hunter2"
	p := newPast(t)
	for _, value := range []*string{new(secret), new(secret + "b"), nil} {
		p.commit("", metadata.SetNodeConfig{Broker: 1, Name: name, Value: value}, metadata.SetGroupConfig{Group: "g", Name: name, Value: value},
			metadata.SetTopicConfig{Topic: orders, Name: name, Value: value})
	}
	p.commit("", metadata.CreateTopic{ID: metadata.UUID{3}, Name: "t", Config: map[string]string{name: secret}}, set(metadata.UUID{3}, 0, ledBy(1, 1)))
	var stored bytes.Buffer
	if err := p.log.Save().Write(&stored); err != nil || strings.Contains(stored.String(), secret) || !strings.Contains(stored.String(), name+" was set to (hidden)") {
		t.Errorf("stored %q, %v", stored.String(), err)
	}
	want(t, p.commit("", metadata.SetTopicConfig{Topic: orders, Name: "retention.ms", Value: new("6")}), []string{`topic orders: retention.ms was set to "6" (it was "5")`})
}

func TestUnwordedKindShowsItsShapeAndNoText(t *testing.T) {
	type Credential struct {
		Iterations int
		Salt       []byte
		Key        [4]byte
		Notes      []string
		Unset      int
	}
	type SetSCRAMUser struct {
		NodeIDs    ids
		Topic      metadata.UUID
		Password   string
		Credential *Credential
		Extra      map[string]string
		Positions  []int
		Active     bool
	}
	img := newPast(t).img
	got := (&describer{before: img, after: img}).general(SetSCRAMUser{
		NodeIDs: ids{3, 1}, Topic: orders, Password: "s", Extra: map[string]string{"s": "s"}, Positions: make([]int, 100),
		Credential: &Credential{Iterations: 4096, Salt: []byte("s"), Key: [4]byte{1}, Notes: []string{"s"}},
	})
	want(t, got, Change{
		Text: "set SCRAM user: node IDs 3,1, topic orders, password (hidden), credential (iterations 4096, salt (hidden), key (hidden), notes (hidden)), " +
			"extra (1 item), positions (100 items), active false",
		Topics: []Target{{Topic: "orders"}}, Nodes: []int32{1, 3},
	})
}

func TestLogKeepsTheNewestWithinItsBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var l Log
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{1, 1, 40, 400}), 1, 12).Draw(t, "topics")
		for offset, topics := range sizes {
			c := Change{Topics: slices.Repeat([]Target{{Topic: strings.Repeat("t", 2000)}}, topics)}
			l.Add(Event{Offset: int64(offset), Changes: []Change{c}})
			if last := len(l.events[len(l.events)-1]); l.bytes > maxLogBytes || last > maxEventBytes {
				t.Fatalf("%d bytes, and %d in the last event", l.bytes, last)
			}
		}
		page, err := l.Save().Find(Query{})
		if err != nil || len(page.Events) < min(len(sizes), maxLogBytes/maxEventBytes) {
			t.Fatalf("%d events, %v", len(page.Events), err)
		}
		for i, e := range page.Events {
			offset := len(sizes) - len(page.Events) + i
			if e.Offset != int64(offset) || e.Truncated != (len(e.Changes[0].Topics) < sizes[offset]) {
				t.Fatalf("event %d has offset %d and is truncated: %v", i, e.Offset, e.Truncated)
			}
		}
	})
}

func TestWritingAFullLogTakesOneCopyOfIt(t *testing.T) {
	var l Log
	for range 1000 {
		l.Add(Event{Cause: strings.Repeat("c", maxLogBytes/1000)})
	}
	saved := l.Save()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := saved.Write(io.Discard)
	runtime.ReadMemStats(&after)
	if took := after.TotalAlloc - before.TotalAlloc; err != nil || took > maxLogBytes*3/2 {
		t.Fatalf("writing %d bytes allocated %d (%v)", l.bytes, took, err)
	}
}

func TestLongListsAreShortenedOnALine(t *testing.T) {
	c := Change{Text: "x", Topics: []Target{{"a", []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}}}}
	for i := range 5 {
		c.add(fmt.Sprint("t", i), 0)
	}
	want(t, c.String(), "a-0,1,2,3,4,5,6,7 (+2) t0-0 t1-0 t2-0 and 2 other topics: x")
}

const goldenBlock = "4b544b48" + "01" + "0000001b" + "81a4010702080361630481a30161780281a2016174028103038101"

func TestStoredForm(t *testing.T) {
	var l Log
	l.Add(Event{Offset: 7, TimeMillis: 8, Cause: "c", Changes: []Change{{Text: "x", Topics: []Target{{"t", []int32{3}}}, Nodes: []int32{1}}}})
	var out bytes.Buffer
	if err := l.Save().Write(&out); err != nil {
		t.Fatal(err)
	}
	block := out.String()
	want(t, hex.EncodeToString(out.Bytes()), goldenBlock)
	for start, events := range map[string]int{block: 1, "": 0, blockMagic + "\x02" + block[5:]: 0} {
		in := bufio.NewReader(strings.NewReader(start + "KTKS image"))
		saved, err := ReadSaved(in)
		if rest, _ := io.ReadAll(in); err != nil || len(saved) != events || string(rest) != "KTKS image" {
			t.Errorf("%q: %d events, then %q, %v", start, len(saved), rest, err)
		}
	}
	for end := len(blockMagic); end < len(block); end++ {
		if _, err := ReadSaved(bufio.NewReader(strings.NewReader(block[:end]))); err == nil {
			t.Errorf("a block cut at %d was read", end)
		}
	}
}

func FuzzReadSaved(f *testing.F) {
	block, _ := hex.DecodeString(goldenBlock)
	f.Add(block)
	f.Fuzz(func(t *testing.T, data []byte) {
		saved, _ := ReadSaved(bufio.NewReader(bytes.NewReader(data)))
		if page, _ := saved.Find(Query{Limit: 1}); len(page.Events) > 1 {
			t.Errorf("%d events past a limit of 1", len(page.Events))
		}
	})
}
