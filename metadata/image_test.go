package metadata

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestEntryDecidedOnAnotherStateIsSkipped(t *testing.T) {
	img := exampleImage()
	deposed := Entry{ID: uuid(20), Parent: uuid(19), Records: []Record{DeleteTopic{uuid(5)}}}
	next, delta, err := img.ApplyEntry(9, deposed)
	if err != nil || next.Offset() != 10 || next.LastEntry() != img.LastEntry() || next.Topic("orders") == nil || len(delta.DeletedTopics) > 0 {
		t.Fatalf("got image %+v, delta %+v and error %v", next, delta, err)
	}
	deposed.Parent = img.LastEntry()
	_, _, err = next.ApplyEntry(9, deposed)
	wantError(t, err, "already applied")
	if next, _, _ = next.ApplyEntry(10, deposed); next.Topic("orders") != nil || next.LastEntry() != deposed.ID {
		t.Error("an entry with the right parent had no effect")
	}
}

func TestRegistrationRemembersItsOffset(t *testing.T) {
	img, _, err := Empty().ApplyEntry(41, Entry{ID: uuid(1), Records: []Record{RegisterBroker{Broker{ID: 1, Epoch: 5}}}})
	if err != nil || img.Broker(1).RegisteredAt != 41 || img.NextBrokerEpoch() != 6 {
		t.Errorf("got %+v and error %v", img.Broker(1), err)
	}
}

func TestBatchWithAnUnfitRecordChangesNothing(t *testing.T) {
	img, _ := apply(t, exampleImage(), CreateTopic{ID: uuid(7), Name: "a.b"})
	before := snapshotOf(t, img)
	state := func(p Partition) Record { return SetPartition{uuid(5), 1, p} }
	one := []BrokerID{1}
	for text, r := range map[string]Record{
		"cannot be renamed":              SetClusterID{"other"},
		"upgrade this node":              SetFeature{formatFeature, latestFormatLevel + 1},
		"not above its last":             RegisterBroker{Broker{ID: 1, Epoch: 7}},
		"not registered with":            ChangeBroker{ID: 1, Epoch: 6},
		"needs a name":                   CreateTopic{ID: uuid(8)},
		"already has ID":                 CreateTopic{ID: uuid(5), Name: "new"},
		`"orders" exists`:                CreateTopic{ID: uuid(8), Name: "orders"},
		`"a_b" exists or coll`:           CreateTopic{ID: uuid(8), Name: "a_b"},
		"no topic has ID":                DeleteTopic{uuid(6)},
		"cannot be the next":             SetPartition{uuid(5), 3, healthy()},
		"go back from 4 and 6":           SetPartition{uuid(5), 0, healthy()},
		"no replicas":                    state(Partition{}),
		"a broker twice":                 state(Partition{Replicas: []BrokerID{1, 1}}),
		"not disjoint":                   state(Partition{Replicas: one, ISR: one, ELR: one}),
		"is not in ISR":                  state(Partition{Replicas: one, Leader: 1}),
		"the next producer ID goes back": ReserveProducerIDs{999},
	} {
		_, _, err := img.Apply([]Record{SetPartition{uuid(5), 1, healthy()}, SetTopicConfig{uuid(5), "retention.ms", nil}, r})
		wantError(t, err, text)
	}
	if !bytes.Equal(before, snapshotOf(t, img)) {
		t.Error("the image changed")
	}
}

func TestKindNeedsItsFeatureLevel(t *testing.T) {
	img, original := exampleImage(), kinds[kindSetVoter]
	t.Cleanup(func() { kinds[kindSetVoter] = original })
	later := original
	later.since = 2
	kinds[kindSetVoter] = later
	_, _, err := img.Apply([]Record{SetVoter{}})
	wantError(t, err, "needs kontiki.metadata.version 2, and the cluster is at 1")
}

func TestTopicsFrom(t *testing.T) {
	names := []string{"a", "a-b", "ab", "abc", "b"}
	img := Empty()
	for i, name := range names {
		img, _ = apply(t, img, CreateTopic{ID: uuid(i + 1), Name: name})
	}
	for from, skipped := range map[string]int{"": 0, "a": 0, "aa": 2, "ab": 2, "abcd": 4, "b": 4, "c": 5} {
		var got []string
		for topic := range img.TopicsFrom(from) {
			got = append(got, topic.Name)
		}
		if !slices.Equal(got, names[skipped:]) {
			t.Errorf("from %q: got %q", from, got)
		}
	}
}

func TestR8MinISRComesFromTheImage(t *testing.T) {
	img, _ := apply(t, Empty(), topicWith(uuid(1), "t", 1)...)
	const name = "min.insync.replicas"
	for _, step := range []struct {
		change Record
		want   int
	}{
		{SetNodeConfig{1, name, new("3")}, 1},
		{SetNodeConfig{NoBroker, name, new("2")}, 2},
		{SetTopicConfig{uuid(1), name, new("1")}, 1},
		{SetTopicConfig{uuid(1), name, new("5")}, 3},
		{SetTopicConfig{uuid(1), name, nil}, 2},
	} {
		img, _ = apply(t, img, step.change)
		if got := img.MinISR(img.Topic("t"), img.Topic("t").Partition(0)); got != step.want {
			t.Errorf("after %+v: got %d, want %d", step.change, got, step.want)
		}
	}
}

func TestMemoryOfDeletionsIsBounded(t *testing.T) {
	img, _ := apply(t, Empty(), topicWith(uuid(-1), "t", 1)...)
	for i := range maxDeletionsRemembered {
		img.deleted = append(img.deleted, uuid(i+1))
	}
	img, _ = apply(t, img, DeleteTopic{uuid(-1)})
	if img.WasDeleted(uuid(1)) || !img.WasDeleted(uuid(2)) || !img.WasDeleted(uuid(-1)) {
		t.Error("want only the oldest deletion forgotten")
	}
}

func TestLookupsDoNotAllocate(t *testing.T) {
	name := strings.Repeat("x", 249)
	img, _ := apply(t, exampleImage(), topicWith(uuid(9), name, 1)...)
	allocs := testing.AllocsPerRun(10, func() {
		p := img.Partition(PartitionID{uuid(9), 0})
		if _, ok := img.Broker(p.Leader).Endpoint("SSL"); !ok || img.MinISR(img.Topic(name), p) != 2 {
			t.Error("a lookup failed")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func millionPartitions(t failer, topics int) *Image {
	img := Empty()
	for i := range topics {
		img, _ = apply(t, img, topicWith(uuid(i+1), fmt.Sprint("topic-", i), int32(1_000_000/topics))...)
	}
	return img
}

func memory() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestAChangeCostsWhatItTouches(t *testing.T) {
	const size = 100_000
	start := memory()
	img, _ := apply(t, Empty(), topicWith(uuid(1), "t", size)...)
	if each := (memory().HeapAlloc - start.HeapAlloc) / size; each > 236 {
		t.Errorf("a partition takes %d bytes", each)
	}
	for _, touched := range []int32{1, chunkSize} {
		batch := topicWith(uuid(1), "t", touched)[1:]
		before := memory()
		apply(t, img, batch...)
		if spent, limit := memory().TotalAlloc-before.TotalAlloc, uint64(32<<10+400*touched); spent > limit {
			t.Errorf("changing %d partitions allocates %d bytes, want at most %d", touched, spent, limit)
		}
	}
}

func TestChangingManyTopicsLeavesTheirIndexesAlone(t *testing.T) {
	const topics = 4 * pageSize
	var creations, changes []Record
	for i := range topics {
		records := topicWith(uuid(i+1), fmt.Sprint("topic-", i), 1)
		creations, changes = append(creations, records...), append(changes, records[1])
	}
	img, _ := apply(t, Empty(), creations...)
	if each := testing.AllocsPerRun(1, func() { apply(t, img, changes...) }) / topics; each > 8 {
		t.Errorf("a change takes %v allocations for each topic", each)
	}
	next, _ := apply(t, img, DeleteTopic{uuid(1)}, DeleteTopic{uuid(topics)})
	next, _ = apply(t, next, CreateTopic{ID: uuid(-1), Name: "a"}, CreateTopic{ID: uuid(-2), Name: "b"})
	if next.topics.slots != topics || img.TopicByID(uuid(topics)).ID != uuid(topics) {
		t.Errorf("%d topics take %d slots, or reusing one has changed an earlier image", topics, next.topics.slots)
	}
}

func BenchmarkChangeAmongAMillionPartitions(b *testing.B) {
	for _, topics := range []int{1, 10_000, 100_000} {
		b.Run(fmt.Sprint(topics, "_topics"), func(b *testing.B) {
			img, batch := millionPartitions(b, topics), []Record{SetPartition{uuid(1), 0, healthy()}}
			heap := memory().HeapAlloc
			b.ReportAllocs()
			for b.Loop() {
				img, _ = apply(b, img, batch...)
			}
			b.ReportMetric(float64(heap)/(1<<20), "MiB/image")
		})
	}
}
