package metadata

import (
	"bytes"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	iradix "github.com/hashicorp/go-immutable-radix/v2"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func treeAsMap[T any]() cmp.Option {
	return cmp.Transformer("tree", func(tree *iradix.Tree[T]) map[string]T {
		all := map[string]T{}
		tree.Root().Walk(func(key []byte, value T) bool {
			all[string(key)] = value
			return false
		})
		return all
	})
}

// tableAsMaps leaves out the slots, which depend on the order of creations.
func tableAsMaps(table topicTable) (maps [2]map[string]*Topic) {
	for i, tree := range []*iradix.Tree[int32]{table.byID, table.byName} {
		maps[i] = map[string]*Topic{}
		tree.Root().Walk(func(key []byte, slot int32) bool {
			maps[i][string(key)] = table.at(slot, true)
			return false
		})
	}
	return maps
}

// diffImages compares every field, so that one which a snapshot forgets is noticed.
func diffImages(a, b *Image) string {
	return cmp.Diff(a, b, cmp.AllowUnexported(Image{}, Topic{}, chunk{}, moveQueue{}, ACLs{}, Credentials{}, ClientQuotas{}), cmpopts.EquateEmpty(),
		cmpopts.EquateComparable(ACLRule{}), treeAsMap[[]ACLRule](), treeAsMap[int](), treeAsMap[*ScramCredential](), treeAsMap[ClientQuota](), treeAsMap[*Remote](),
		cmp.Transformer("table", tableAsMaps), treeAsMap[string](), treeAsMap[map[string]string](), treeAsMap[struct{}](),
		cmp.Comparer(func(p, q *Partition) bool { return bytes.Equal(encode(p), encode(q)) }))
}

func checkSnapshotLosesNothing(t failer, img *Image) {
	restored, err := ReadSnapshot(bytes.NewReader(snapshotOf(t, img)))
	if err != nil {
		t.Fatal(err)
	}
	if diff := diffImages(img, restored); diff != "" {
		t.Fatal(diff)
	}
}

func drawPartition(t *rapid.T, old *Partition) Partition {
	p := Partition{Replicas: rapid.SliceOfNDistinct(rapid.Custom(drawBrokerID), 1, 3, rapid.ID).Draw(t, "replicas"), Leader: NoBroker}
	for _, id := range p.Replicas {
		list := rapid.SampledFrom([]*[]BrokerID{&p.ISR, &p.ISR, &p.ELR, &p.LastKnownELR, new([]BrokerID)}).Draw(t, "standing")
		*list = append(*list, id)
	}
	if len(p.ISR) > 0 {
		p.Leader = rapid.SampledFrom(p.ISR).Draw(t, "leader")
	}
	if old != nil {
		p.Epoch, p.LeaderEpoch = old.Epoch+1, old.LeaderEpoch+1
	}
	return p
}

func drawBrokerID(t *rapid.T) BrokerID { return BrokerID(rapid.IntRange(0, 4).Draw(t, "broker")) }

// drawRecords draws a change that fits img. fresh is a number not used before.
func drawRecords(t *rapid.T, img *Image, fresh int) []Record {
	id, topics := drawBrokerID(t), slices.Collect(img.Topics())
	name := rapid.SampledFrom([]string{"a", "ab", "a.b", "a_b", "b"}).Draw(t, "name")
	value := rapid.Ptr(rapid.String(), true).Draw(t, "value")
	switch roll := rapid.IntRange(0, 16).Draw(t, "kind"); {
	case roll < 3 && img.CollidingTopic(name) == nil:
		return topicWith(uuid(fresh), name, rapid.SampledFrom([]int32{1, 1, 2, 3, chunkSize}).Draw(t, "partitions"))
	case roll < 8 && len(topics) > 0:
		topic := rapid.SampledFrom(topics).Draw(t, "topic")
		switch roll {
		case 6:
			return []Record{DeleteTopic{topic.ID}}
		case 7:
			return []Record{SetTopicConfig{topic.ID, name, value}}
		}
		i := rapid.Int32Range(0, topic.count).Draw(t, "index")
		return []Record{SetPartition{topic.ID, i, drawPartition(t, topic.Partition(i))}}
	case roll < 10 && img.Broker(id) != nil:
		return []Record{ChangeBroker{id, img.Broker(id).Epoch, value == nil, roll == 9}}
	case roll < 11:
		return []Record{RegisterBroker{Broker{ID: id, Epoch: img.NextBrokerEpoch(), Incarnation: uuid(fresh), Rack: name}}}
	case roll < 12:
		return []Record{SetNodeConfig{id - 1, name, value}, SetGroupConfig{name, name[:1], value}}
	case roll > 13:
		return drawAccess(t, name, value != nil)
	}
	return []Record{SetFeature{name, int16(id)}, SetVoter{id, uuid(fresh), name}, RemoveVoter{id + 1}, ReserveProducerIDs{img.NextProducerID() + 10}}
}

func drawAccess(t *rapid.T, name string, present bool) []Record {
	pattern := rapid.SampledFrom([]kmsg.ACLResourcePatternType{literal, prefixed}).Draw(t, "pattern")
	acl := ACL{2, pattern, name, "User:" + name[:1], rapid.SampledFrom([]string{"*", "::1"}).Draw(t, "host"), 3, 3}
	entity := QuotaEntity{User: QuotaName{Named: true, Name: name[1:]}, ClientID: QuotaName{Default: pattern == literal}}
	if !present {
		return []Record{RemoveACL{acl}, SetScramCredential{name, ScramSHA256, nil}, SetClientQuota{entity, name[:1], nil}}
	}
	return []Record{AddACL{acl}, SetScramCredential{name, ScramSHA256, &ScramCredential{Salt: []byte(acl.Host)}}, SetClientQuota{entity, name[:1], new(1.5)}}
}

func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		img, fresh := Empty(), 0
		for range rapid.IntRange(1, 4).Draw(t, "entries") {
			// Apply the same records one change at a time, and as one entry.
			entry := Entry{ID: uuid(-fresh - 1), Parent: img.LastEntry()}
			offset := img.Offset() + 2
			stepwise, deltas := img.Advance(offset), []Delta{}
			for range rapid.IntRange(1, 12).Draw(t, "changes") {
				fresh++
				records := drawRecords(t, stepwise, fresh)
				next, delta := apply(t, stepwise, records...)
				stepwise, deltas, entry.Records = next, append(deltas, delta), append(entry.Records, records...)
			}
			before := snapshotOf(t, img)
			next, delta, err := img.ApplyEntry(offset, must(DecodeEntry(entry.Encode())))
			if err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(before, snapshotOf(t, img)) {
				t.Fatal("applying an entry changed the earlier image")
			}
			checkDelta(t, img, next, delta)
			checkDelta(t, img, stepwise, deltas[0].Merge(deltas[1:]...))
			checkIndexes(t, next)
			checkIndexes(t, stepwise)
			stepwise.offset, stepwise.lastEntry = next.offset, next.lastEntry
			if !bytes.Equal(snapshotOf(t, stepwise), snapshotOf(t, next)) {
				t.Fatal("batching changed the result:", diffImages(stepwise, next))
			}
			img = next
		}
		checkSnapshotLosesNothing(t, img)
	})
}

func partitionsWhere(img *Image, keep func(PartitionID, *Partition) bool) (ids []PartitionID) {
	for topic := range img.Topics() {
		for i, p := range topic.Partitions() {
			if id := (PartitionID{topic.ID, i}); keep(id, p) {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

func checkSame[T comparable](t failer, what string, got, want []T) {
	t.Helper()
	counts := map[T]int{}
	for _, v := range got {
		counts[v]++
	}
	if len(got) != len(want) || slices.ContainsFunc(want, func(v T) bool { return counts[v] != 1 }) {
		t.Fatal(what, " are ", got, ", want ", want)
	}
}

func checkDelta(t failer, before, after *Image, d Delta) {
	checkSame(t, "changed partitions", d.Partitions, partitionsWhere(after, func(id PartitionID, p *Partition) bool { return p != before.Partition(id) }))
	var brokers []BrokerID
	for b := range after.Brokers() {
		if b != before.Broker(b.ID) {
			brokers = append(brokers, b.ID)
		}
	}
	checkSame(t, "changed brokers", d.Brokers, brokers)
	for old := range before.Topics() {
		now := after.TopicByID(old.ID)
		listed := slices.ContainsFunc(d.DeletedTopics, func(gone *Topic) bool { return gone.ID == old.ID && gone.count >= old.count })
		if listed != (now == nil) || listed != after.WasDeleted(old.ID) {
			t.Fatal("the delta is wrong about the deletion of ", old.Name)
		}
		named := slices.Contains(d.TopicConfigs, old.ID)
		if now == nil && named || now != nil && !named && !cmp.Equal(old.Config, now.Config) {
			t.Fatal("the delta is wrong about the settings of ", old.Name)
		}
	}
	if !d.NodeConfigs && !cmp.Equal(before.nodeConfigs, after.nodeConfigs) || d.Features != (before.featuresEpoch != after.featuresEpoch) {
		t.Fatal("the delta is wrong about settings or features")
	}
}

func checkIndexes(t failer, img *Image) {
	if all := partitionsWhere(img, func(PartitionID, *Partition) bool { return true }); img.PartitionCount() != len(all) {
		t.Fatal("it counts", img.PartitionCount(), "of", len(all), "partitions")
	}
	checkSame(t, "leaderless", slices.Collect(img.Leaderless()), partitionsWhere(img, func(_ PartitionID, p *Partition) bool { return p.Leader == NoBroker }))
	checkSame(t, "displaced", slices.Collect(img.Displaced()), partitionsWhere(img, func(_ PartitionID, p *Partition) bool {
		return slices.Contains(p.ISR, p.Replicas[0]) && p.Leader != p.Replicas[0]
	}))
	for id := range BrokerID(5) {
		want := Load{
			Replicas:  len(partitionsWhere(img, func(_ PartitionID, p *Partition) bool { return slices.Contains(p.Replicas, id) })),
			Preferred: len(partitionsWhere(img, func(_ PartitionID, p *Partition) bool { return p.Replicas[0] == id })),
		}
		if img.Load(id) != want {
			t.Fatal("broker ", id, " has load ", img.Load(id), ", want ", want)
		}
	}
	for topic := range img.Topics() {
		if img.TopicByID(topic.ID) != topic || img.CollidingTopic(collisionKey(topic.Name)) != topic {
			t.Fatal("the lookups of ", topic.Name, " disagree")
		}
	}
}
