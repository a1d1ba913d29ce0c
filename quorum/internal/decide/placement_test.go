package decide

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/metadata"
)

// unevenness is how many more replicas, and preferred ones, the fullest broker has than the emptiest.
func unevenness(img *metadata.Image) (replicas, preferred int) {
	var all, first []int
	for b := range img.Brokers() {
		all, first = append(all, img.Load(b.ID).Replicas), append(first, img.Load(b.ID).Preferred)
	}
	return slices.Max(all) - slices.Min(all), slices.Max(first) - slices.Min(first)
}

func TestPlacementSpansAsManyRacksAsItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := rapid.SliceOfN(rapid.SampledFrom([]string{"", "a", "b", "c"}), 1, 9).Draw(t, "racks")
		factor := rapid.IntRange(1, len(racks)).Draw(t, "factor")
		c := newCluster(t, nil).start(racks...)
		c.create(sized("t", rapid.Int32Range(1, 40).Draw(t, "partitions"), int16(factor)))

		want := min(factor, len(slices.Compact(slices.Sorted(slices.Values(racks)))))
		for _, p := range c.img.Topic("t").Partitions() {
			used := map[string]bool{}
			for _, id := range p.Replicas {
				used[c.img.Broker(id).Rack] = true
			}
			if len(p.Replicas) != factor || len(used) != want {
				t.Fatalf("%v is on %d racks, want %d replicas on %d", p.Replicas, len(used), factor, want)
			}
		}
		if _, preferred := unevenness(c.img); preferred > 1 {
			t.Fatalf("leaders are uneven by %d", preferred)
		}
	})
}

func TestPlacementIsEven(t *testing.T) {
	for _, racks := range [][]string{make([]string, 3), make([]string, 5), make([]string, 8), {"a", "a", "b", "b", "c", "c"}} {
		for factor := int16(1); factor <= 3; factor++ {
			for _, size := range []int32{1, 2, 7, 60} {
				c := newCluster(t, nil).start(racks...)
				for i := range 60 / size {
					c.create(sized(fmt.Sprint("t", i), size, factor))
					if replicas, preferred := unevenness(c.img); replicas > 2 || preferred > 1 {
						t.Fatalf("racks %q, %d topics of %d x %d: replicas are uneven by %d and leaders by %d", racks, i+1, size, factor, replicas, preferred)
					}
				}
			}
		}
	}
}

func TestFailedLeadersLoadGoesToMany(t *testing.T) {
	for _, brokers := range []int{3, 4, 6} {
		c := newCluster(t, nil).start(make([]string, brokers)...)
		c.create(sized("t", int32(brokers*60), 3))
		c.fence(1)
		heirs := map[metadata.BrokerID]int{}
		for _, p := range c.img.Topic("t").Partitions() {
			if p.Replicas[0] == 1 {
				heirs[p.Leader]++
			}
		}
		if fair := 60 / (brokers - 1); len(heirs) != brokers-1 || slices.Max(slices.Collect(maps.Values(heirs))) > fair*3/2 {
			t.Errorf("with %d brokers, broker 1's 60 partitions went to %v", brokers, heirs)
		}
	}
}

func TestFencedBrokerIsALastResort(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.fence(2)
	c.create(sized("two", 6, 2))
	if load := c.img.Load(2); load.Replicas != 0 {
		t.Errorf("fenced broker got %+v of a topic that fits without it", load)
	}
	c.create(sized("three", 6, 3))
	if load := c.img.Load(2); load != (metadata.Load{Replicas: 6}) {
		t.Errorf("fenced broker got %+v, want 6 replicas and none preferred", load)
	}
}

func TestAddedPartitionsEvenOutTheirTopic(t *testing.T) {
	c := newCluster(t, nil).start("", "", "")
	c.create(assigned("t", []int32{1}, []int32{1}), assigned("other", []int32{2}, []int32{2}, []int32{2}, []int32{2}))
	c.commit(CreatePartitions(c.img, c.cfg, &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 6}}}).Records)
	leads := map[metadata.BrokerID]int{}
	for _, p := range c.img.Topic("t").Partitions() {
		leads[p.Leader]++
	}
	if want := (map[metadata.BrokerID]int{1: 2, 2: 2, 3: 2}); !maps.Equal(leads, want) {
		t.Errorf("leaders are %v, want %v", leads, want)
	}
}
