package consumer

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
)

// seeing is a Viewer of the topics that it lists, under one version of the ACLs.
type seeing struct {
	topics  string
	version int
}

func (s seeing) Sees(topic string) bool { return slices.Contains(strings.Fields(s.topics), topic) }
func (s seeing) RightsVersion() any     { return s.version }

func guardedStep(t *testing.T, topics map[string]int32) *coordinator.Step {
	step := newStep(t, topics)
	var err error
	step.Config, err = config.Parse(map[string]string{
		"process.roles": "broker", "node.id": "1", "listeners": "PLAINTEXT://127.0.0.1:1", "authorizer.class.name": config.StandardAuthorizer,
		"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "101@127.0.0.1:2",
	}, config.RoleBroker)
	if err != nil {
		t.Fatal(err)
	}
	return step
}

func TestAnExpressionMatchesOnlyWhatItsMemberSees(t *testing.T) {
	step, g := guardedStep(t, map[string]int32{"a": 1, "b": 1}), New("g")
	beat := func(v Viewer) {
		t.Helper()
		req := joinRequest("m")
		if req.SubscribedTopicRegex = new(".*"); g.members["m"] != nil {
			req.MemberEpoch = g.members["m"].epoch
		}
		g.UseViewer(v)
		defer g.UseViewer(nil)
		if _, err := g.ConsumerHeartbeat(step, member.Client{}, req); err != nil {
			t.Fatal(err)
		}
	}
	create := func(name string) {
		step.Image, _ = apply(t, step.Image, newTopic(name, 1)...)
		g.TopicsChanged(step, []string{name})
	}
	want := func(when, topics string) {
		t.Helper()
		if got := strings.Join(g.patterns[".*"].topics, " "); got != topics || len(g.topics) != len(strings.Fields(topics)) {
			t.Fatalf("%s the group has %q and watches %d, want %q", when, got, len(g.topics), topics)
		}
	}
	beat(seeing{"a c", 1})
	want("at first", "a")
	if !g.HoldsHidden(step.Image, seeing{}) || g.HoldsHidden(step.Image, seeing{topics: "a"}) {
		t.Error("the group does not hold just a")
	}
	create("c")
	create("d")
	want("with new topics", "a c")
	epoch := g.epoch
	beat(seeing{"b", 1})
	want("with another's rights under the same ACLs", "a c")
	beat(seeing{"b c d e", 2})
	want("under new ACLs", "b c d")
	if g.epoch != epoch+1 {
		t.Errorf("the epoch went from %d to %d", epoch, g.epoch)
	}

	g.writePattern(step, ".*")
	g = replayAll(t, New("g"), append(stored(g), step.Records[len(step.Records)-1]))
	g.Start(step)
	create("e")
	want("under a new coordinator", "b c d")
	beat(seeing{"b c d e", 2})
	want("once that has heard from the member", "b c d e")
}

func TestAnExpressionKeepsNoRightsOfAMemberThatHasGone(t *testing.T) {
	type request = kmsg.ConsumerGroupHeartbeatRequest
	for how, goes := range map[string]func(*request){
		"leaves":       func(req *request) { req.MemberEpoch = leaveEpoch },
		"is away":      func(req *request) { req.MemberEpoch = awayEpoch },
		"resubscribes": func(req *request) { req.SubscribedTopicRegex = new("other") },
	} {
		for _, sees := range []map[string]string{{"alice": "a", "bob": ""}, {"alice": "", "bob": "a"}} {
			step, g := guardedStep(t, map[string]int32{"a": 1}), New("g")
			beat := func(id string, edit func(*request)) string {
				t.Helper()
				req := joinRequest(id)
				if req.InstanceID, req.SubscribedTopicRegex = &id, new(".*"); g.members[id] != nil {
					req.MemberEpoch = g.members[id].epoch
				}
				edit(req)
				g.UseViewer(seeing{topics: sees[id]})
				if _, err := g.ConsumerHeartbeat(step, member.Client{}, req); err != nil {
					t.Fatal(err)
				}
				return strings.Join(g.patterns[".*"].topics, " ")
			}
			stays := func(*request) {}
			beat("alice", stays)
			beat("bob", stays)
			if got := beat("alice", stays); got != sees["bob"] {
				t.Errorf("with bob the group has %q, want %q", got, sees["bob"])
			}
			beat("bob", goes)
			if got := beat("alice", stays); got != sees["alice"] {
				t.Errorf("once bob %s the group has %q, want %q", how, got, sees["alice"])
			}
		}
	}
}
