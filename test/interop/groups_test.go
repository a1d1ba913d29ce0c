//go:build interop

package interop

import (
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/consumers"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// endlessSession outlasts every wait, so a member is gone only if it has really left.
const endlessSession = 10 * rig.Patience

func TestGroupsReadEverythingThroughChurnAndFailover(t *testing.T) {
	t.Parallel()
	program := buildSarama(t)
	for name, client := range map[string]consumers.Client{
		"Java classic":           java(consumers.Classic),
		"Java consumer":          java(consumers.Consumer),
		"librdkafka eager":       librdkafka("range"),
		"librdkafka cooperative": librdkafka("cooperative-sticky"),
		"sarama default":         sarama(program),
		"sarama newest":          sarama(program, "-newest"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			consumers.Churn(t, client)
		})
	}
}

func TestJavaGroupChangesProtocolOneMemberAtATime(t *testing.T) {
	t.Parallel()
	g := consumers.Start(t, endlessSession)
	eager := java(consumers.Classic)
	members := []*consumers.Member{g.Join(eager, "a"), g.Join(eager, "b")}
	g.Settle()

	cooperative := java(consumers.Classic, "--assignment-strategy", "org.apache.kafka.clients.consumer.CooperativeStickyAssignor")
	for _, client := range []consumers.Client{java(consumers.Consumer), cooperative} {
		for i, name := range []string{"a", "b"} {
			members[i].Leave()
			members[i] = g.Join(client, name+"-"+string(client.Protocol))
			g.Settle()
			// The next coordinator must rebuild the group from its records, mixed or just converted.
			restart := g.KillCoordinator()
			g.Settle()
			restart()
			g.AwaitFullISRs()
			g.Settle()
		}
	}
	g.Verify()
}

func TestStaticJavaMemberRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	for _, protocol := range []consumers.Protocol{consumers.Classic, consumers.Consumer} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			g := consumers.Start(t, endlessSession)
			join := func(name string) *consumers.Member { return g.Join(java(protocol, "--group-instance-id", name), name) }
			leader := join("leader")
			g.Settle()
			bystander := join("bystander")
			owners, rebalances := g.Settle(), bystander.Rebalances()
			if rebalances == 0 {
				t.Fatal("the bystander did not report its first assignment")
			}

			leader.Leave()
			join("leader")
			if after := g.Settle(); after != owners || bystander.Rebalances() != rebalances {
				t.Errorf("the owners went from %v to %v, and the bystander saw %d more changes", owners, after, bystander.Rebalances()-rebalances)
			}
			g.Verify()
		})
	}
}
