package consumer

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/metadata"
)

func newStep(t testing.TB, topics map[string]int32) *coordinator.Step {
	settings, err := config.Parse(map[string]string{
		"process.roles": "broker", "node.id": "1", "listeners": "PLAINTEXT://127.0.0.1:1",
		"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "101@127.0.0.1:2",
	}, config.RoleBroker)
	if err != nil {
		t.Fatal(err)
	}
	var records []metadata.Record
	for name, partitions := range topics {
		records = append(records, newTopic(name, partitions)...)
	}
	img, _ := apply(t, metadata.Empty(), records...)
	return &coordinator.Step{Now: time.Unix(2e9, 0), Image: img, Config: settings}
}

func setPartition(topic metadata.UUID, index int32) metadata.Record {
	one := []metadata.BrokerID{1}
	return metadata.SetPartition{Topic: topic, Index: index, State: metadata.Partition{Replicas: one, ISR: one, Leader: 1}}
}

func newTopic(name string, partitions int32) []metadata.Record {
	id := metadata.NewUUID()
	records := []metadata.Record{metadata.CreateTopic{ID: id, Name: name}}
	for index := range partitions {
		records = append(records, setPartition(id, index))
	}
	return records
}

func apply(t testing.TB, img *metadata.Image, records ...metadata.Record) (*metadata.Image, metadata.Delta) {
	img, delta, err := img.Apply(records)
	if err != nil {
		t.Fatal(err)
	}
	return img, delta
}

func joinRequest(id string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: id, RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: topics, Topics: claim{}}
}

func TestChangedTopicsAreThoseThatMatterToAnAssignment(t *testing.T) {
	before := newStep(t, map[string]int32{"grown": 1, "deleted": 1, "remade": 1, "re-elected": 1, "untouched": 1}).Image
	after, delta := apply(t, before, slices.Concat([]metadata.Record{
		setPartition(before.Topic("grown").ID, 1), setPartition(before.Topic("re-elected").ID, 0),
		metadata.DeleteTopic{ID: before.Topic("deleted").ID}, metadata.DeleteTopic{ID: before.Topic("remade").ID},
	}, newTopic("remade", 1), newTopic("created", 2))...)
	for _, d := range []metadata.Delta{delta, {Reset: true}} {
		if got := ChangedTopics(before, after, d); !slices.Equal(got, []string{"created", "deleted", "grown", "remade"}) {
			t.Errorf("with reset %v: %v", d.Reset, got)
		}
	}
}

func TestPatternsMatchWholeNames(t *testing.T) {
	for regex, want := range map[string]string{
		"a": "a", "a|ab": "a ab", "a.*?": "a ab a.b", "b": "", `\Qa.b`: "a.b", "(?i)AB": "ab", "^.a$": "ba", `[[:alpha:]]{2}`: "ab ba",
	} {
		compiled, err := compile(regex)
		if err != nil {
			t.Fatal(err)
		}
		p := pattern{compiled: compiled}
		if got := strings.Join(slices.DeleteFunc([]string{"a", "ab", "ba", "a.b"}, func(name string) bool { return !p.matches(name) }), " "); got != want {
			t.Errorf("%s matches %q, want %q", regex, got, want)
		}
	}
}

// FuzzCompile checks that no accepted expression compiles to much more than the limit.
func FuzzCompile(f *testing.F) {
	for _, regex := range []string{"t.*", "(a|bc|d?){900}", "((a{10}){10,}){0,10}", `\pL{1000}`, "(", strings.Repeat("x{999}", 9)} {
		f.Add(regex)
	}
	f.Fuzz(func(t *testing.T, regex string) {
		if _, err := compile(regex); err != nil {
			if !errors.Is(err, kerr.InvalidRegularExpression) {
				t.Fatal(err)
			}
			return
		}
		tree, _ := syntax.Parse(regex, syntax.Perl)
		if program, _ := syntax.Compile(tree.Simplify()); len(program.Inst) > 3*maxRegexSteps {
			t.Errorf("%d steps became %d instructions", steps(tree), len(program.Inst))
		}
	})
}

// FuzzEmbedded gives any bytes for a classic member's subscription and assignment.
func FuzzEmbedded(f *testing.F) {
	f.Add((&kmsg.ConsumerMemberMetadata{
		Version: 3, Topics: []string{"t"}, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: "t", Partitions: []int32{1, 1, -1, 9}}},
	}).AppendTo(nil), (&kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{0, 0}}, {Topic: "gone"}}}).AppendTo(nil))
	f.Add([]byte{0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0}, []byte{0})
	start := newStep(f, map[string]int32{"t": 2})
	f.Fuzz(func(t *testing.T, subscription, assignment []byte) {
		step := *start
		g, err := FromClassic(&step, "g", &kmsg.GroupMetadataValue{ProtocolType: Type, Protocol: new("p"), Generation: 1, Members: []kmsg.GroupMetadataValueMember{
			{MemberID: "a", Subscription: subscription, Assignment: assignment}, {MemberID: "b", Subscription: subscription, Assignment: assignment},
		}})
		if err != nil {
			if !errors.Is(err, kerr.GroupIDNotFound) {
				t.Fatal(err)
			}
			return
		}
		held := len(g.holders)
		resp, err := g.ConsumerHeartbeat(&step, member.Client{}, joinRequest("newcomer", "t"))
		if err != nil || held > 2 || len(g.members["newcomer"].assigned) > 2-held {
			t.Errorf("with %d partitions held, a newcomer got %+v, %v", held, resp, err)
		}
	})
}

func TestLimitsAreNamed(t *testing.T) {
	long := strings.Repeat("x", member.MaxTextBytes+1)
	for want, edit := range map[string]func(*kmsg.ConsumerGroupHeartbeatRequest){
		"names 20001 topics; the limit is 20000": func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicNames = make([]string, 20_001) },
		"32768 bytes long; the limit is 32767":   func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.MemberID = long },
		"32769 bytes long; the limit is 32767":   func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicNames = []string{long + "x"} },
		"4097 bytes long; the limit is 4096":     func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicRegex = new(long[:4097]) },
	} {
		step, g, req := newStep(t, nil), New("g"), joinRequest("a", "t")
		edit(req)
		err := Validate(step.Config, req, g)
		if err == nil {
			_, err = g.ConsumerHeartbeat(step, member.Client{}, req)
		}
		if err == nil || !strings.Contains(err.Error(), want) || len(step.Records) > 0 {
			t.Errorf("got %v and %d records, want %q", err, len(step.Records), want)
		}
	}
}

func TestAGroupCanAlwaysBeDeletedInOneStep(t *testing.T) {
	step, g := newStep(t, nil), New(strings.Repeat("g", member.MaxTextBytes))
	var err error
	for err == nil {
		_, err = g.ConsumerHeartbeat(step, member.Client{}, joinRequest(fmt.Sprint(len(g.members))))
		step.Records = nil
	}
	g.Delete(step)
	size := 0
	for _, record := range step.Records {
		size += len(record.Key)
	}
	if !errors.Is(err, kerr.GroupMaxSizeReached) || size > member.MaxBytes(step)+2*len(g.id) {
		t.Errorf("after %d members: %v, and %d bytes of tombstones", len(g.members), err, size)
	}
}

// settledGroup has members that share 50 partitions each of one topic.
func settledGroup(t testing.TB, members int) (*Group, *coordinator.Step) {
	step, g := newStep(t, map[string]int32{"t": 50 * int32(members)}), New("g")
	for g.State() != stateStable {
		for i := range members {
			if _, err := g.ConsumerHeartbeat(step, member.Client{}, joinRequest(fmt.Sprint(i), "t")); err != nil {
				t.Fatal(err)
			}
		}
		step.Now, step.Records = step.Now.Add(time.Second), nil
	}
	return g, step
}

func steadyHeartbeat(g *Group) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: "0", MemberEpoch: g.epoch, RebalanceTimeoutMillis: unchangedTimeout}
}

func TestASteadyHeartbeatCostsTheSameInAnyGroup(t *testing.T) {
	var allocations []float64
	for _, members := range []int{1, 1000} {
		g, step := settledGroup(t, members)
		req := steadyHeartbeat(g)
		allocations = append(allocations, testing.AllocsPerRun(10, func() {
			if resp, err := g.ConsumerHeartbeat(step, member.Client{}, req); err != nil || resp.Assignment != nil || len(step.Records) > 0 {
				t.Fatalf("got %+v, %v and %d records", resp, err, len(step.Records))
			}
		}))
	}
	if allocations[0] != allocations[1] {
		t.Errorf("a heartbeat allocates %v times in a small group and a large one", allocations)
	}
}

func BenchmarkSteadyHeartbeat(b *testing.B) {
	g, step := settledGroup(b, 1000)
	req := steadyHeartbeat(g)
	for b.Loop() {
		if _, err := g.ConsumerHeartbeat(step, member.Client{}, req); err != nil {
			b.Fatal(err)
		}
	}
}
