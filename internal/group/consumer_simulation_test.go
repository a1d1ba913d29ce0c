package group

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
)

var simulations = flag.Uint64("simulations", 40, "how many seeds to simulate consumer groups with")

// Members of both protocols start, stop, crash, resubscribe and lose replies, while
// topics change and the coordinator is loaded again from a log that is partly compacted.
func TestR41NoPartitionEverHasTwoOwners(t *testing.T) {
	for seed := range *simulations {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			cryptotest.SetGlobalRandom(t, seed) // IDs decide the order of members and topics.
			settings := map[string]string{
				"group.consumer.assignment.interval.ms": []string{"0", "1000"}[seed%2],
				"group.consumer.assignors":              []string{"uniform,range", "range,uniform"}[seed/2%2],
			}
			withRig(t, settings, func(t *testing.T, r *rig) {
				s := &simulation{rig: r, rand: rand.New(rand.NewPCG(seed, 848)), seats: make([]*simulatedMember, 2+seed%5), live: []string{"t", "u"}}
				defer func() {
					if t.Failed() {
						t.Log("the last events:\n", s.trace[max(0, len(s.trace)-80):])
					}
				}()
				s.faulty = true
				for range 300 {
					s.disturb()
					s.round(100 * time.Millisecond)
				}
				s.faulty = false
				// Long enough for the sessions of those that crashed to end, and then their successors' rebalance.
				for range 120 {
					s.round(time.Second)
				}
				s.checkSettled()
			})
		})
	}
}

type simulation struct {
	*rig
	rand   *rand.Rand
	faulty bool
	// A seat is a place where one process after another runs. The odd ones are static.
	seats   []*simulatedMember
	live    []string // topics
	started int
	trace   []string
}

func (s *simulation) note(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf(format+"\n", args...))
}

func (s *simulation) chance(percent int) bool { return s.faulty && s.rand.IntN(100) < percent }

func (s *simulation) round(pause time.Duration) {
	for _, seat := range s.rand.Perm(len(s.seats)) {
		if m := s.seats[seat]; m != nil && !s.chance(40) {
			m.turn()
			s.checkOwners()
		}
	}
	time.Sleep(pause)
	synctest.Wait() // Timers that are due at this instant run first.
}

func (s *simulation) disturb() {
	seat := s.rand.IntN(len(s.seats))
	switch m := s.seats[seat]; {
	case m == nil && s.chance(30):
		s.seats[seat] = s.startMember(seat)
	case m != nil && s.chance(8):
		m.stop(s.chance(5))
		s.seats[seat] = nil
	case m != nil && s.chance(3):
		m.subscribe()
	case s.chance(2):
		s.changeTopics()
	case s.chance(3):
		s.reload()
	}
}

// changeTopics never uses a name again, so that a partition's name is enough to tell it by.
func (s *simulation) changeTopics() {
	switch i := s.rand.IntN(len(s.live)); {
	case s.chance(50):
		s.growTopic(s.live[i])
	case s.chance(50) && len(s.live) > 1:
		s.deleteTopic(s.live[i])
		s.live = slices.Delete(s.live, i, i+1)
	default:
		name := "t-" + string(rune('a'+s.topics))
		s.createTopic(name, 2)
		s.live = append(s.live, name)
	}
	s.note("topics: %v", s.partitionsOf(func(string) bool { return true }))
	for _, m := range s.seats {
		if m != nil {
			m.sawNewTopics = true
		}
	}
}

func (s *simulation) partitionsOf(reads func(topic string) bool) (partitions []string) {
	for _, name := range s.live {
		for index := range s.img.Topic(name).Partitions() {
			if reads(name) {
				partitions = append(partitions, fmt.Sprint(name, index))
			}
		}
	}
	return partitions
}

func (s *simulation) describe() kmsg.ConsumerGroupDescribeResponseGroup {
	return answered[*kmsg.ConsumerGroupDescribeResponse](s.rig, func(c Caller) {
		s.DescribeConsumers(c, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}})
	}).Groups[0]
}

func (s *simulation) reload() {
	s.note("reload")
	before := s.describe()
	s.elect(2)
	s.compact()
	s.elect(1)
	after := s.describe()
	if before.State == "Assigning" {
		after.Epoch = before.Epoch // It rises again for topics whose match was not stored yet.
	}
	if diff := cmp.Diff(before.Members, after.Members, cmp.AllowUnexported(kmsg.Tags{})); diff != "" ||
		before.State != after.State || before.Epoch != after.Epoch || before.AssignmentEpoch != after.AssignmentEpoch {
		s.t.Fatalf("a reload changed\n%s into\n%s\n%s", showConsumers(&before), showConsumers(&after), diff)
	}
}

// compact removes most superseded records, and most tombstones that have nothing left to hide.
func (s *simulation) compact() {
	records := s.log.Records()
	last, kept := map[string]int{}, map[string]bool{}
	for i, record := range records {
		last[string(record.Key)] = i
	}
	var left []coordinator.Record
	for i, record := range records {
		key := string(record.Key)
		if removable := i < last[key] || record.Value == nil && !kept[key]; !removable || s.chance(20) {
			left, kept[key] = append(left, record), true
		}
	}
	s.log.Replace(left)
}

func (s *simulation) checkOwners() map[string]*simulatedMember {
	owners := map[string]*simulatedMember{}
	for _, m := range s.seats {
		if m == nil {
			continue
		}
		for _, partition := range m.owned {
			if other := owners[partition]; other != nil && s.img.Topic(topicOf(partition)) != nil {
				s.t.Fatalf("%s and %s both own %s", other.name, m.name, partition)
			}
			owners[partition] = m
		}
	}
	return owners
}

func (s *simulation) checkSettled() {
	owners := s.checkOwners()
	running := slices.DeleteFunc(slices.Clone(s.seats), func(m *simulatedMember) bool { return m == nil })
	for _, partition := range s.partitionsOf(func(string) bool { return true }) {
		topic, owner := topicOf(partition), owners[partition]
		wanted := slices.ContainsFunc(running, func(m *simulatedMember) bool { return m.reads(topic) })
		if wanted && owner == nil || owner != nil && !owner.reads(topic) {
			s.t.Fatalf("in the end %s has owner %+v", partition, owner)
		}
	}
	if len(running) == 0 {
		return
	}
	want := kmsg.ListGroupsResponseGroup{Group: "g", ProtocolType: "consumer", GroupState: "Stable", GroupType: "classic"}
	if slices.ContainsFunc(running, func(m *simulatedMember) bool { return !m.classic }) {
		want.GroupType = "consumer"
	}
	got := answered[*kmsg.ListGroupsResponse](s.rig, func(c Caller) { s.List(c, &kmsg.ListGroupsRequest{}) }).Groups
	if len(got) != 1 || got[0].GroupState != want.GroupState || got[0].GroupType != want.GroupType {
		s.t.Fatalf("in the end the groups are %+v, want %+v", got, want)
	}
}
