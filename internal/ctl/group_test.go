package ctl

import (
	"context"
	"io"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/kontikitest"
)

func startForGroups(t *testing.T, brokers int, copies string) *kontikitest.Cluster {
	return kontikitest.Start(t, kontikitest.Options{Brokers: brokers, Properties: map[string]string{
		"group.initial.rebalance.delay.ms":      "0",
		"group.consumer.assignment.interval.ms": "0",
		"offsets.topic.num.partitions":          "2",
		"offsets.topic.replication.factor":      copies,
	}})
}

// With one broker, what a command has changed is there for the next to see.
func TestWithOneBroker(t *testing.T) {
	t.Parallel()
	c := startForGroups(t, 1, "1")
	runScripts(t, "testdata/single", []string{"BROKERS=" + c.BootstrapServers()[0], "SHADY=a\x1b[2J\tb"})
}

// await repeats a command until its output matches.
func (u user) await(line, pattern string) {
	u.Helper()
	ctx, cancel := context.WithTimeout(u.Context(), 4*defaultTimeout)
	defer cancel()
	for {
		var stdout strings.Builder
		_, stderr := u.main(ctx, line, "", &stdout)
		if regexp.MustCompile("(?m)" + pattern).MatchString(stdout.String()) {
			return
		}
		if !pause(ctx) {
			u.Fatalf("kctl %s: no match for %q in:\n%s%s", line, pattern, &stdout, stderr)
		}
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func TestConsumeInAGroup(t *testing.T) {
	t.Parallel()
	c := startForGroups(t, 1, "1")
	// Each case has a topic and a group of the same name.
	each := func(name string, test func(u user, name, protocol, consume string)) {
		for _, protocol := range groupTypes {
			name := name + "-" + protocol
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				u := newUser(t, c)
				u.expect("topic create --partitions 2 "+name, "", 0)
				u.expect("produce -p 0 "+name, "a\nb\nc\n", 0)
				test(u, name, protocol, "consume "+name+" -g "+name+" --group-protocol "+protocol)
			})
		}
	}
	each("resumes", func(u user, name, protocol, consume string) {
		u.expect(consume+" --from-beginning -n 1", "", 0, `\Aa\n\z`)
		u.expect("group describe "+name, "", 0, `^Type: +`+protocol+`\nState: +Empty$`, `^\S+ +0 +1 +3 +2 +-\n\z`)
		if status, stderr := u.main(u.Context(), consume+" -e", "", closedPipe{}); status != 1 || !strings.Contains(stderr, "broken pipe") {
			u.Errorf("into a closed pipe: status %d, %s", status, stderr)
		}
		u.expect(consume+" -e", "", 0, `\Ab\nc\n\z`)
		u.expect(consume+" -e", "", 0, `\A\z`)
		u.expect("group reset-offsets "+name+" --all-topics --shift-by -1 --yes", "", 0)
		u.expect(consume+" -n 1", "", 0, `\Ac\n\z`)
	})
	each("follows", func(u user, name, protocol, consume string) {
		ctx, interrupt := context.WithCancel(u.Context())
		defer interrupt()
		next := u.follow(ctx, consume)
		u.await("group describe "+name, `^\S+ +0 +3 +3 +0 +\S{2,}\n\S+ +1 +0 +0 +0 +\S{2,}$`)
		u.expect("group describe "+name, "", 0, `^State: +Stable\nProtocol: +consumer \((range|uniform)\)$`, `^\S+ +- +kctl +\S+ +`+name+`:0,1$`)
		u.expect("group list --state stable --type "+protocol, "", 0, `^`+name+` +`+protocol+` +consumer +Stable$`)
		u.expect("group reset-offsets "+name+" --all-topics --to-earliest --yes", "", 1, `has 1 live member, such as client "kctl" at .*stop them first`)
		u.expect("group delete --yes "+name, "", 1, `has live members; stop them first`)
		u.expect("group delete --yes "+name+" -t "+name, "", 1, `live members that are subscribed to topic`)
		u.expect("produce -p 0 "+name, "d\n", 0)
		next("^d$")
		interrupt()
		next("^status 0 $")
		u.expect("group describe "+name, "", 0, `^Members: +0\nTotal lag: +0$`)

		// A partition from which nothing was printed resumes too.
		u.expect("produce -p 1 "+name, "e\n", 0)
		u.expect(consume+" -n 1", "", 0, `\Ae\n\z`)
		u.expect("group delete --yes "+name, "", 0)
	})
}

func TestToEndCountsWhatOtherMembersRead(t *testing.T) {
	t.Parallel()
	c := startForGroups(t, 1, "1")
	u := newUser(t, c)
	u.expect("topic create shared --partitions 2", "", 0)
	u.expect("produce shared -p 0", "a\n", 0)
	u.expect("produce shared -p 1", "b\n", 0)
	other, err := kgo.NewClient(kgo.SeedBrokers(c.BootstrapServers()...), kgo.ConsumerGroup("pair"), kgo.ConsumeTopics("shared"),
		kgo.DisableAutoCommit(), kgo.Balancers(kgo.RangeBalancer()), kgo.HeartbeatInterval(retryPause))
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	u.await("group describe pair", `^State: +Stable$`)

	next := u.follow(t.Context(), "consume shared -g pair -e --timeout 1m")
	next("^[ab]$")
	if err := other.CommitRecords(t.Context(), other.PollFetches(t.Context()).Records()...); err != nil {
		t.Fatal(err)
	}
	next("^status 0 $")
	u.expect("group describe pair", "", 0, `^Total lag: +0$`)

	u.expect("produce shared -p 0", "c\n", 0)
	u.expect("produce shared -p 1", "d\n", 0)
	u.expect("consume shared -g pair -e --timeout 3s", "", 1, `group "pair" read nothing of shared:\S+ for 3s`)
}

func TestGroupThatIsNotOfConsumers(t *testing.T) {
	t.Parallel()
	c := startForGroups(t, 1, "1")
	u := newUser(t, c)
	u.expect("produce jobs", "a\n", 0)
	u.expect("group describe workers", "", 1, "does not exist")
	worker, err := kgo.NewClient(kgo.SeedBrokers(c.BootstrapServers()...), kgo.ClientID("worker\x1b"))
	if err != nil {
		t.Fatal(err)
	}
	defer worker.Close()
	join := kmsg.NewPtrJoinGroupRequest()
	join.Group, join.InstanceID, join.ProtocolType = "workers", new("w1"), "connect"
	join.SessionTimeoutMillis, join.RebalanceTimeoutMillis = 300_000, 300_000
	join.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "sessioned"}}
	joined, err := join.RequestWith(t.Context(), worker)
	if err != nil || joined.ErrorCode != 0 {
		t.Fatal(joined, err)
	}
	sync := kmsg.NewPtrSyncGroupRequest()
	sync.Group, sync.MemberID, sync.Generation = "workers", joined.MemberID, joined.Generation
	sync.ProtocolType, sync.Protocol = joined.ProtocolType, joined.Protocol
	sync.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: make([]byte, 10)}}
	if synced, err := sync.RequestWith(t.Context(), worker); err != nil || synced.ErrorCode != 0 {
		t.Fatal(synced, err)
	}
	u.expect("group describe", "", 0, `^Protocol: +connect \(sessioned\)$`, `^w1-\S+ +w1 +worker\\x1b +\S+ +opaque\n\z`)
	u.expect("group describe --json", "", 0, `"assignment":null\}\],"partitions":\[\]`)
	u.expect("consume jobs -g workers -e", "", 1, `has members that kctl cannot join by the classic protocol`)
}

func TestLagIsUnknownWithoutALeader(t *testing.T) {
	t.Parallel()
	c := startForGroups(t, 2, "2")
	u := newUser(t, c)
	u.expect("topic create split --partitions 2 -r 1", "", 0)
	u.expect("produce split -p 0", "a\nb\n", 0)
	u.expect("produce split -p 1", "a\nb\n", 0)
	u.expect("group reset-offsets behind -t split --to-earliest --yes", "", 0)
	c.StopNode(2)
	u.expect("group describe behind", "", 0,
		`^Total lag: +unknown \(at least 2; no leader answered for 1 partition\)$`, `^split +\d +0 +unknown +unknown +-$`, `^split +\d +0 +2 +2 +-$`)
	u.expect("group describe behind --json", "", 0, `"committedOffset":0,"endOffset":null,"lag":null`, `"totalLag":null`)
	u.expect("group reset-offsets behind -t split --to-latest --yes --timeout 3s", "", 1, `no leader of partition \d answered`)
	u.expect("group describe behind", "", 0, `^split +\d +0 +2 +2 +-$`)
}

func TestMissingCoordinatorsAreExplained(t *testing.T) {
	t.Parallel()
	t.Run("too few brokers", func(t *testing.T) {
		t.Parallel()
		u := newUser(t, startForGroups(t, 1, "3"))
		u.expect("group list", "", 0, `\AGROUP .*\n\z`)
		u.expect("group describe any --timeout 3s", "", 1, `no coordinator answered in time .*offsets.topic.replication.factor`)
	})
	t.Run("a broker is down", func(t *testing.T) {
		t.Parallel()
		c := startForGroups(t, 2, "1")
		u := newUser(t, c)
		u.main(t.Context(), "group describe any", "", io.Discard) // Creates the offsets topic.
		c.StopNode(2)
		u.expect("group list", "", 1, `groups may be missing, since there is no leader for 1 partition of __consumer_offsets`)
	})
}

func TestAssignmentOnTheMove(t *testing.T) {
	m := groupMember{Assignment: map[string][]int32{"b": {0, 1}, "a": {2}}, Target: map[string][]int32{}}
	if got, want := m.assignmentCell(), "a:2 b:0,1 -> -"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
