package balance

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

type cluster struct {
	brokers    []Broker
	partitions []Partition
}

// brokersIn gives brokers 0, 1 and so on, one for each letter, which is its rack.
func brokersIn(racks string) (brokers []Broker) {
	for i, rack := range racks {
		brokers = append(brokers, Broker{ID: int32(i), Rack: string(rack)})
	}
	return brokers
}

// striped lays partitions round the first few brokers.
func striped(count, factor, brokers int, bytes func(i int) int64) []Partition {
	partitions := make([]Partition, count)
	for i := range partitions {
		partitions[i].Bytes = bytes(i)
		for j := range factor {
			partitions[i].Replicas = append(partitions[i].Replicas, int32((i+j)%brokers))
		}
	}
	return partitions
}

func sameSize(int) int64 { return 1 << 30 }

func drawCluster(t *rapid.T, racks string, plain bool) cluster {
	c := cluster{brokers: brokersIn(rapid.StringOfN(rapid.RuneFrom([]rune(racks)), 1, 8, -1).Draw(t, "racks"))}
	used := rapid.IntRange(1, len(c.brokers)).Draw(t, "brokers in use")
	for range rapid.IntRange(0, 40).Draw(t, "partitions") {
		p := Partition{Replicas: rapid.SliceOfNDistinct(rapid.Int32Range(0, int32(used)-1), 1, min(used, 4), rapid.ID).Draw(t, "replicas")}
		if !plain {
			p.Bytes, p.Pinned = rapid.Int64Range(0, 1000).Draw(t, "size")<<22, rapid.IntRange(0, 19).Draw(t, "pin") == 19
		}
		c.partitions = append(c.partitions, p)
	}
	for i := range c.brokers {
		if !plain && rapid.IntRange(0, 9).Draw(t, "closed") == 9 {
			c.brokers[i].Standing = Closed
		}
	}
	return c
}

// follow plans, checks what holds for every plan, and returns the cluster after it.
func (c cluster) follow(t failer) (next cluster, moves []Move, copies int) {
	t.Helper()
	moves, err := Plan(c.brokers, c.partitions)
	if err != nil {
		t.Fatalf("%v", err)
	}
	next = cluster{c.brokers, slices.Clone(c.partitions)}
	for _, m := range moves {
		p := next.partitions[m.Partition]
		if p.Pinned || slices.Equal(p.Replicas, m.To) || len(slices.Compact(slices.Sorted(slices.Values(m.To)))) != len(p.Replicas) || len(m.To) != len(p.Replicas) {
			t.Fatalf("%+v moves to %v", p, m.To)
		}
		for _, b := range c.brokers {
			had, has := slices.Contains(p.Replicas, b.ID), slices.Contains(m.To, b.ID)
			if has && !had {
				copies++
			}
			if b.Standing == Closed && had != has || b.Standing == Draining && has {
				t.Fatalf("%+v moves to %v, with %+v", p, m.To, b)
			}
		}
		next.partitions[m.Partition].Replicas = m.To
	}
	if again, err := Plan(next.brokers, next.partitions); len(again) > 0 || err != nil {
		t.Fatalf("a second plan has %d moves, and error %v", len(again), err)
	}
	return next, moves, copies
}

// spread gives the number of racks that hold the replicas, and the most that one holds.
func (c cluster) spread(replicas []int32) (racks, most int) {
	counts := map[string]int{}
	for _, id := range replicas {
		counts[c.brokers[id].Rack]++
	}
	return len(counts), slices.Max(slices.Collect(maps.Values(counts)))
}

func (c cluster) loads() (replicas, leaders, bytes []int64) {
	replicas, leaders, bytes = make([]int64, len(c.brokers)), make([]int64, len(c.brokers)), make([]int64, len(c.brokers))
	for _, p := range c.partitions {
		leaders[p.Replicas[0]]++
		for _, id := range p.Replicas {
			replicas[id]++
			bytes[id] += p.Bytes
		}
	}
	return replicas, leaders, bytes
}

func gap(loads []int64) int64 { return slices.Max(loads) - slices.Min(loads) }

func TestARebalanceNeverNarrowsTheSpreadOverRacks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t, "abc", false)
		next, moves, _ := c.follow(t)
		for _, m := range moves {
			racks, most := c.spread(c.partitions[m.Partition].Replicas)
			if racksNow, mostNow := next.spread(m.To); racksNow < racks || mostNow > most {
				t.Fatalf("%v moves to %v", c.partitions[m.Partition], m.To)
			}
		}
		slices.Reverse(c.brokers)
		if same, _ := Plan(c.brokers, c.partitions); !reflect.DeepEqual(same, moves) {
			t.Fatalf("one cluster has two plans: %v and %v", moves, same)
		}
	})
}

func TestARebalanceUsesEveryRackThatItCan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		next, _, _ := drawCluster(t, "abc", true).follow(t)
		all, _ := next.spread(striped(1, len(next.brokers), len(next.brokers), sameSize)[0].Replicas)
		for _, p := range next.partitions {
			if racks, _ := next.spread(p.Replicas); racks != min(all, len(p.Replicas)) {
				t.Fatalf("%v is in %d of %d racks", p.Replicas, racks, all)
			}
		}
	})
}

func TestEveningOutCopiesTheFewestReplicas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t, "a", true)
		next, _, copies := c.follow(t)
		before, _, _ := c.loads()
		after, _, _ := next.loads()
		if gap(after) > 1 {
			t.Fatalf("replicas go from %v to %v", before, after)
		}
		// No pairing of the loads before and after needs fewer copies than the one in order.
		slices.Sort(before)
		slices.Sort(after)
		var least int64
		for i := range before {
			least += max(0, after[i]-before[i])
		}
		if int64(copies) != least {
			t.Fatalf("%d copies take %v to %v, and %d would do", copies, before, after, least)
		}
	})
}

func TestABalancedClusterNeedsNoPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		racks := strings.Repeat("abc", rapid.IntRange(1, 4).Draw(t, "brokers a rack"))
		count := len(racks) * rapid.IntRange(0, 9).Draw(t, "rounds")
		nearlySame := func(int) int64 { return rapid.Int64Range(1000, 1090).Draw(t, "size") << 20 }
		c := cluster{brokersIn(racks), striped(count, rapid.IntRange(1, 3).Draw(t, "factor"), len(racks), nearlySame)}
		if _, moves, _ := c.follow(t); len(moves) > 0 {
			t.Fatalf("got %v", moves)
		}
	})
}

func TestADrainMovesTheBrokersReplicasAndNoOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := drawCluster(t, "abc", false)
		gone := rapid.Int32Range(0, int32(len(c.brokers))-1).Draw(t, "drained")
		c.brokers[gone].Standing = Draining
		// widest is the most racks that each of its partitions can have afterwards, or 0 if it cannot move.
		widest := map[int]int{}
		for i, p := range c.partitions {
			if at := slices.Index(p.Replicas, gone); at >= 0 {
				widest[i] = 0
				for _, b := range c.brokers {
					if b.Standing == Open && !p.Pinned && !slices.Contains(p.Replicas, b.ID) {
						racks, _ := c.spread(slices.Replace(slices.Clone(p.Replicas), at, at+1, b.ID))
						widest[i] = max(widest[i], racks)
					}
				}
			}
		}
		if slices.Contains(slices.Collect(maps.Values(widest)), 0) {
			moves, err := Plan(c.brokers, c.partitions)
			if fault, ok := errors.AsType[*Fault](err); !ok || moves != nil || widest[fault.Partition] != 0 {
				t.Fatalf("got %v and error %v, want a refusal", moves, err)
			}
			return
		}
		_, moves, copies := c.follow(t)
		if len(moves) != len(widest) || copies != len(widest) {
			t.Fatalf("%d moves make %d copies of %d replicas", len(moves), copies, len(widest))
		}
		for _, m := range moves {
			if racks, _ := c.spread(m.To); racks != widest[m.Partition] {
				t.Fatalf("%v is in %d racks, and could be in %d", m.To, racks, widest[m.Partition])
			}
		}
	})
}

func TestBytesAreEvenedOutByTrades(t *testing.T) {
	c := cluster{brokersIn("aa"), striped(8, 1, 2, func(i int) int64 { return int64(1-i%2) << 30 })}
	next, moves, _ := c.follow(t)
	if replicas, _, bytes := next.loads(); gap(replicas)+gap(bytes) != 0 || len(moves) != 4 {
		t.Errorf("%v leave replicas %v and bytes %v", moves, replicas, bytes)
	}
}

func TestLeadersAreEvenedOutAlongAChain(t *testing.T) {
	// Broker 0 shares nothing with broker 2, which leads nothing.
	c := cluster{brokersIn("aaa"), []Partition{{Replicas: []int32{0, 1}}, {Replicas: []int32{0}}, {Replicas: []int32{1, 2}}}}
	next, _, copies := c.follow(t)
	if _, leaders, _ := next.loads(); gap(leaders) != 0 || copies != 0 {
		t.Errorf("%d copies leave leaders %v", copies, leaders)
	}
}

func TestFaultyClustersAreRefused(t *testing.T) {
	for want, replicas := range map[string][]int32{"broker 7, which is not": {0, 7}, "broker 1 twice": {1, 1}, "no replicas": nil} {
		if _, err := Plan(brokersIn("aa"), []Partition{{Replicas: replicas}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got error %v, want one with %q", replicas, err, want)
		}
	}
}

// grown has partitions of very different sizes on all but the last of its brokers.
func grown(racks string, old, partitions int) cluster {
	random := rand.New(rand.NewPCG(2, 2))
	return cluster{brokersIn(racks), striped(partitions, 3, old, func(int) int64 { return 1 << 20 << random.IntN(12) })}
}

func TestALargeClusterGrows(t *testing.T) {
	next, _, copies := grown(strings.Repeat("abc", 4), 9, 100_000).follow(t)
	replicas, leaders, bytes := next.loads()
	if gap(replicas) > 1 || gap(leaders) > 1 || gap(bytes) > bytes[0]/9 || copies > 75_000*101/100 {
		t.Errorf("%d copies leave replicas %v, leaders %v and bytes %v", copies, replicas, leaders, bytes)
	}
}

func BenchmarkPlan(b *testing.B) {
	for _, shape := range []struct {
		racks string
		old   int
	}{{"aaaaa", 3}, {"abcab", 3}, {strings.Repeat("abc", 33) + "a", 75}} {
		c := grown(shape.racks, shape.old, 100_000)
		b.Run(fmt.Sprintf("%d to %d brokers", shape.old, len(shape.racks)), func(b *testing.B) {
			for b.Loop() {
				if _, err := Plan(c.brokers, c.partitions); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
