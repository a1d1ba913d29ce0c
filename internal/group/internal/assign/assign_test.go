package assign

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/metadata"
)

func topicID(t int) metadata.UUID { return metadata.UUID{byte(t >> 8), byte(t)} }

func topicOf(id metadata.PartitionID) int { return int(id.Topic[0])<<8 | int(id.Topic[1]) }

// drawGroup gives members old partitions that may be gone, unsubscribed or shared with another.
func drawGroup(t *rapid.T, mostSubscriptions int) (g Group) {
	for i, n := range rapid.SliceOfN(rapid.Int32Range(1, 12), 1, 6).Draw(t, "partitions") {
		g.Topics = append(g.Topics, Topic{topicID(i), n})
	}
	for range rapid.IntRange(1, mostSubscriptions).Draw(t, "subscriptions") {
		topics := rapid.SliceOfDistinct(rapid.IntRange(0, len(g.Topics)-1), rapid.ID).Draw(t, "topics")
		slices.Sort(topics)
		g.Subscriptions = append(g.Subscriptions, topics)
	}
	partition := rapid.Custom(func(t *rapid.T) metadata.PartitionID {
		return metadata.PartitionID{Topic: topicID(rapid.IntRange(0, 6).Draw(t, "topic")), Index: rapid.Int32Range(-1, 12).Draw(t, "index")}
	})
	for i := range rapid.IntRange(1, 9).Draw(t, "members") {
		g.Members = append(g.Members, Member{
			ID: fmt.Sprint("m", i), Subscription: rapid.IntRange(0, len(g.Subscriptions)-1).Draw(t, "subscription"),
			Current: rapid.SliceOfN(partition, 0, 30).Draw(t, "current"),
		})
	}
	return g
}

type failer interface{ Fatalf(string, ...any) }

func (g Group) subscribes(member, topic int) bool {
	_, ok := slices.BinarySearch(g.Subscriptions[g.Members[member].Subscription], topic)
	return ok
}

func (g Group) after(result [][]metadata.PartitionID) Group {
	g.Members = slices.Clone(g.Members)
	for m := range result {
		g.Members[m].Current = result[m]
	}
	return g
}

func checkValid(t failer, g Group, result [][]metadata.PartitionID) {
	owners := map[metadata.PartitionID]int{}
	for m, partitions := range result {
		if !slices.IsSortedFunc(partitions, Compare) {
			t.Fatalf("member %d has %v, which is out of order", m, partitions)
		}
		for _, id := range partitions {
			if owners[id]++; owners[id] > 1 || !g.subscribes(m, topicOf(id)) || id.Index < 0 || id.Index >= g.Topics[topicOf(id)].Partitions {
				t.Fatalf("member %d has %v", m, id)
			}
		}
	}
	want := 0
	for topic := range g.Topics {
		if slices.ContainsFunc(positions(len(g.Members)), func(m int) bool { return g.subscribes(m, topic) }) {
			want += int(g.Topics[topic].Partitions)
		}
	}
	if len(owners) != want {
		t.Fatalf("%d partitions are assigned, want %d", len(owners), want)
	}
}

// checkEven fails if a chain of hand-overs leads from any member to one that has two fewer.
func checkEven(t failer, g Group, result [][]metadata.PartitionID) {
	for poor := range result {
		reached := []int{poor}
		for i := 0; i < len(reached); i++ {
			for giver, partitions := range result {
				if !slices.Contains(reached, giver) && slices.ContainsFunc(partitions, func(id metadata.PartitionID) bool { return g.subscribes(reached[i], topicOf(id)) }) {
					reached = append(reached, giver)
				}
			}
			if rich := reached[i]; len(result[rich]) > len(result[poor])+1 {
				t.Fatalf("member %d has %d partitions, and could pass one to member %d, which has %d", rich, len(result[rich]), poor, len(result[poor]))
			}
		}
	}
}

func taken(g Group, result [][]metadata.PartitionID) (n int) {
	for m, member := range g.Members {
		for _, id := range member.Current {
			if !slices.Contains(result[m], id) {
				n++
			}
		}
	}
	return n
}

func TestUniformIsEvenAndThenStays(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 9)
		result := Uniform(g)
		checkValid(t, g, result)
		checkEven(t, g, result)
		if diff := cmp.Diff(result, Uniform(g.after(result)), cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("an even assignment was changed:\n%s", diff)
		}
	})
}

func TestUniformMovesTheFewestAmongEqualMembers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 1)
		g = g.after(Uniform(g))
		g.Members = g.Members[rapid.IntRange(0, len(g.Members)-1).Draw(t, "leavers"):]
		g.Members = append(g.Members, make([]Member, rapid.IntRange(0, 4).Draw(t, "joiners"))...)
		g.Topics[0].Partitions += rapid.Int32Range(0, 5).Draw(t, "growth")
		result := Uniform(g)
		checkValid(t, g, result)
		checkEven(t, g, result)

		total := len(slices.Concat(result...))
		share, odd := total/len(g.Members), total%len(g.Members)
		excess, over := 0, 0
		for _, m := range g.Members {
			if len(m.Current) > share {
				excess, over = excess+len(m.Current)-share, over+1
			}
		}
		if got, least := taken(g, result), excess-min(odd, over); got != least {
			t.Fatalf("%d partitions were taken from their owners, where %d would do", got, least)
		}
	})
}

func shaped(topics int, partitions int32, members int, reads func(member, topic int) bool) (g Group) {
	for t := range topics {
		g.Topics = append(g.Topics, Topic{topicID(t), partitions})
	}
	known := map[string]int{}
	for m := range members {
		list := slices.DeleteFunc(positions(topics), func(t int) bool { return !reads(m, t) })
		key := fmt.Sprint(list)
		if _, ok := known[key]; !ok {
			known[key], g.Subscriptions = len(g.Subscriptions), append(g.Subscriptions, list)
		}
		g.Members = append(g.Members, Member{ID: fmt.Sprint(m), Subscription: known[key]})
	}
	return g
}

func everything(_, _ int) bool { return true }

func TestUniformSharesOutEachTopic(t *testing.T) {
	g := shaped(2, 4, 1, everything)
	g = g.after(Uniform(g))
	g.Members = append(g.Members, Member{})
	for m, partitions := range Uniform(g) {
		if first := slices.IndexFunc(partitions, func(id metadata.PartitionID) bool { return topicOf(id) == 1 }); first != 2 {
			t.Errorf("member %d has %v, want two of each topic", m, partitions)
		}
	}
}

func TestUniformDisturbsOnlyTheChainThatItNeeds(t *testing.T) {
	g := Group{Topics: []Topic{{topicID(0), 4}, {topicID(1), 8}, {topicID(2), 4}}, Subscriptions: [][]int{{0}, {0, 1}, {1}, {1, 2}}, Members: make([]Member, 4)}
	for t, topic := range g.Topics {
		owner := &g.Members[t+1]
		owner.Subscription = t + 1
		for index := range topic.Partitions {
			owner.Current = append(owner.Current, metadata.PartitionID{Topic: topic.ID, Index: index})
		}
	}
	// Member 0 can have only what member 1 has, which makes up for it from member 2.
	result := Uniform(g)
	checkEven(t, g, result)
	if got := taken(g, result); got != 8 || !slices.Equal(result[3], g.Members[3].Current) {
		t.Errorf("%d partitions moved, want 8 and none of member 3's: %v", got, result)
	}
}

func TestRangeCutsLikeTopicsAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 3)
		result := Range(g)
		checkValid(t, g, result)
		cuts := map[string]string{}
		for topic := range g.Topics {
			var readers, lengths []int
			var runs []int32
			for m := range g.Members {
				if g.subscribes(m, topic) {
					before := len(runs)
					for _, id := range result[m] {
						if topicOf(id) == topic {
							runs = append(runs, id.Index)
						}
					}
					readers, lengths = append(readers, m), append(lengths, len(runs)-before)
				}
			}
			if !slices.IsSorted(runs) || len(readers) > 0 && (lengths[0] != slices.Max(lengths) || lengths[0] > slices.Min(lengths)+1) {
				t.Fatalf("topic %d is cut into %v with lengths %v", topic, runs, lengths)
			}
			like, cut := fmt.Sprint(readers, g.Topics[topic].Partitions), fmt.Sprint(lengths)
			if other, ok := cuts[like]; ok && other != cut {
				t.Fatalf("like topics are cut %s and %s", other, cut)
			}
			cuts[like] = cut
		}
	})
}

func TestRangeStaysWithStaticMembers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 3)
		static := rapid.IntRange(1, len(g.Members)).Draw(t, "static")
		for m := range static {
			g.Members[m].Instance = fmt.Sprint("instance", m)
		}
		before := Range(g)
		for m := range static {
			g.Members[m].ID = rapid.String().Draw(t, "ID after a restart")
		}
		if diff := cmp.Diff(before, Range(g)); diff != "" {
			t.Fatal(diff)
		}
	})
}

// largeGroups have 1,000 members and 50,000 partitions.
func largeGroups() map[string]Group {
	random := rand.New(rand.NewPCG(1, 2))
	return map[string]Group{
		"one topic":  shaped(1, 50_000, 1000, everything),
		"equal":      shaped(1000, 50, 1000, everything),
		"two kinds":  shaped(2, 25_000, 1000, func(m, t int) bool { return t <= m%2 }),
		"nested":     shaped(1000, 50, 1000, func(m, t int) bool { return t <= m }),
		"narrowing":  shaped(1000, 50, 1000, func(m, t int) bool { return t >= m }),
		"window":     shaped(1000, 50, 1000, func(m, t int) bool { return t >= m && t < m+100 }),
		"ring":       shaped(1000, 50, 1000, func(m, t int) bool { return t == m || t == (m+1)%1000 }),
		"random":     shaped(1000, 50, 1000, func(_, _ int) bool { return random.IntN(2) == 0 }),
		"few topics": shaped(500, 100, 1000, func(_, _ int) bool { return random.IntN(100) == 0 }),
	}
}

// halfGrown is a group whose second half has just joined.
func halfGrown(g Group) Group {
	return g.after(Uniform(Group{g.Topics, g.Subscriptions, g.Members[:len(g.Members)/2]}))
}

func TestLargeGroupsAreWhollyAssigned(t *testing.T) {
	for shape, g := range largeGroups() {
		t.Run(shape, func(t *testing.T) {
			g = halfGrown(g)
			checkValid(t, g, Uniform(g))
			checkValid(t, g, Range(g))
		})
	}
}

func BenchmarkAssignors(b *testing.B) {
	for shape, g := range largeGroups() {
		g = halfGrown(g)
		for name, assignor := range map[string]func(Group) [][]metadata.PartitionID{"uniform": Uniform, "range": Range} {
			b.Run(name+"/"+shape, func(b *testing.B) {
				var result [][]metadata.PartitionID
				for b.Loop() {
					result = assignor(g)
				}
				checkValid(b, g, result)
			})
		}
	}
}
