package consumer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestASubscriptionMustFitASegment(t *testing.T) {
	step, g := newStep(t, map[string]int32{member.Topic: 1}), New("g")
	step.Image, _ = apply(t, step.Image, metadata.SetTopicConfig{Topic: step.Image.Topic(member.Topic).ID, Name: "segment.bytes", Value: new("1048576")})
	var names []string
	for i := range 5000 {
		names = append(names, fmt.Sprintf("%0249d", i))
	}
	if _, err := g.ConsumerHeartbeat(step, member.Client{}, joinRequest("a", names...)); !errors.Is(err, kerr.InvalidRequest) || len(step.Records) > 0 {
		t.Errorf("got %v and %d records", err, len(step.Records))
	}
	if _, err := g.ConsumerHeartbeat(step, member.Client{}, joinRequest("a", names[:1000]...)); err != nil {
		t.Error(err)
	}
}

// Comparing each offer with each stored name would take twenty billion comparisons here.
func TestSharedProtocolAmongVeryMany(t *testing.T) {
	offer := func(prefix string, last ...string) (protocols []kmsg.JoinGroupRequestProtocol) {
		for i := range 100_000 {
			protocols = append(protocols, kmsg.JoinGroupRequestProtocol{Name: fmt.Sprint(prefix, i)})
		}
		for _, name := range last {
			protocols = append(protocols, kmsg.JoinGroupRequestProtocol{Name: name})
		}
		return protocols
	}
	g := New("g")
	g.members["modern"] = newParticipant("modern")
	g.members["a"] = &participant{profile: profile{classic: &classicProfile{protocols: offer("a", "twice", "twice", "all")}}}
	g.members["b"] = &participant{profile: profile{classic: &classicProfile{protocols: offer("b", "all", "all")}}}
	if name, ok := g.sharedProtocol(offer("a", "twice", "all")); !ok || name != "all" {
		t.Errorf("got %q, %v", name, ok)
	}
	if name, ok := g.sharedProtocol(offer("c", "twice")); ok {
		t.Errorf("got %q", name)
	}
}

func TestLookUpErrorsDoNotRepeatLongNames(t *testing.T) {
	long := strings.Repeat("x", member.MaxTextBytes)
	g := New(long)
	g.static["i"] = newParticipant(long)
	for _, instanceID := range []*string{nil, new("i")} {
		if _, err := g.find("stranger", instanceID); err == nil || len(err.Error()) > 1000 {
			t.Errorf("got %.1000v", err)
		}
	}
}

func TestAJoinKeepsTheRegexOfTheMemberThatItRemoves(t *testing.T) {
	step, g := newStep(t, map[string]int32{"t": 1}), New("g")
	static, plain, successor := joinRequest("a", "other"), joinRequest("b"), joinRequest("b")
	static.InstanceID, successor.InstanceID = new("i"), new("i")
	plain.SubscribedTopicRegex, successor.SubscribedTopicRegex = new("t.*"), new("t.*")
	away := &kmsg.ConsumerGroupHeartbeatRequest{MemberID: "a", InstanceID: new("i"), MemberEpoch: awayEpoch}
	for _, req := range []*kmsg.ConsumerGroupHeartbeatRequest{static, plain, away, successor} {
		if _, err := g.ConsumerHeartbeat(step, member.Client{}, req); err != nil {
			t.Fatal(err)
		}
	}
	if !g.Subscribes("t") {
		t.Error("the regex matches nothing")
	}
}

func TestMatchesFromAnOlderImageAreTrustedAndCompleted(t *testing.T) {
	step, g := newStep(t, map[string]int32{"t-kept": 1, "t-deleted": 1, "t-untried": 1, "other": 1}), New("g")
	req := joinRequest("a")
	req.SubscribedTopicRegex = new("t-.*")
	if !g.NeedsMatches(req) {
		t.Error("a new expression needs no matching")
	}
	matches := Match("t-.*", step.Image)
	// If the step tried this topic again, it would come back.
	matches.topics = slices.DeleteFunc(matches.topics, func(name string) bool { return name == "t-untried" })
	step.Image, _ = apply(t, step.Image, append(newTopic("t-created", 1), metadata.DeleteTopic{ID: step.Image.Topic("t-deleted").ID})...)
	g.UseMatches(matches)
	if _, err := g.ConsumerHeartbeat(step, member.Client{}, req); err != nil {
		t.Fatal(err)
	}
	if got := g.patterns["t-.*"].topics; !slices.Equal(got, []string{"t-created", "t-kept"}) || g.NeedsMatches(req) {
		t.Errorf("the topics are %v, and needing matches is %v", got, g.NeedsMatches(req))
	}
}
