package quorum

import (
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestAdminChangesArePublishedBeforeTheReply(t *testing.T) {
	c := startCluster(t, 1, nil)
	b := c.startBrokers(1)[1]
	timeout := int32(patience.Milliseconds())
	for _, step := range []struct {
		req        kmsg.Request
		partitions int32
	}{
		{createTopicRequest("t", 2, 1), 2},
		{&kmsg.CreatePartitionsRequest{TimeoutMillis: timeout, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 5}}}, 5},
		{&kmsg.DeleteTopicsRequest{TimeoutMillis: timeout, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: new("t")}}}, 0},
	} {
		published := func() bool {
			topic := b.image.Load().Topic("t")
			return topic == nil && step.partitions == 0 || topic != nil && topic.PartitionCount() == step.partitions
		}
		start := time.Now()
		forward[kmsg.Response](c, step.req)
		if !published() && time.Since(start) < publicationWait {
			t.Fatalf("%T was answered before the broker had published it", step.req)
		}
		c.await("the change", published)
	}
}

func TestElectLeadersIsForwarded(t *testing.T) {
	c := startCluster(t, 1, nil)
	c.startBrokers(1)
	c.createTopic("t", 1, 1)
	resp := forward[*kmsg.ElectLeadersResponse](c, &kmsg.ElectLeadersRequest{
		TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: []int32{0}}},
	})
	wantEqual(t, "the result", resp.Topics[0].Partitions[0].ErrorCode, kerr.ElectionNotNeeded.Code)
}

func TestLagIsOnOneScale(t *testing.T) {
	c := startCalmly(t)
	brokers := c.startBrokers(2)
	c.awaitNoLag(2)
	// A new leader's own entries never reach the state machine, and must not look like lag.
	old := c.active()
	c.kill(old)
	c.active()
	c.start(old)
	c.awaitNoLag(2)

	stopped := c.followers()[0]
	c.kill(stopped)
	brokers[2].stopObserving()
	c.fillLog(64, 0)
	c.await("broker 1 to catch up", func() bool { p := c.describe(); return p.Observers[0].LogEndOffset == p.HighWatermark })
	p := c.describe()
	wantEqual(t, "the directory of broker 2", p.Observers[1].ReplicaDirectoryID, brokers[2].directory)
	for _, replica := range slices.Concat(p.CurrentVoters, p.Observers) {
		var want int64
		if replica.ReplicaID == stopped || replica.ReplicaID == 2 {
			want = 64
		}
		if lag := p.HighWatermark - replica.LogEndOffset; lag != want || replica.LastCaughtUpTimestamp <= 0 {
			t.Errorf("node %d has lag %d, want %d: %+v", replica.ReplicaID, lag, want, replica)
		}
	}
}

func TestFollowerPointsToTheActiveController(t *testing.T) {
	c := startCalmly(t)
	c.awaitNoLag(0)
	active, follower := c.active(), c.direct(c.followers()[0])

	cluster := send[*kmsg.DescribeClusterResponse](c, follower, &kmsg.DescribeClusterRequest{EndpointType: controllerEndpoints})
	if cluster.ControllerID != active || cluster.ClusterID != clusterID || len(cluster.Brokers) != 3 || cluster.EndpointType != controllerEndpoints {
		t.Errorf("DescribeCluster gave %+v", cluster)
	}
	for endpoints, want := range map[int8]*kerr.Error{brokerEndpoints: kerr.MismatchedEndpointType, 7: kerr.UnsupportedEndpointType} {
		resp := send[*kmsg.DescribeClusterResponse](c, follower, &kmsg.DescribeClusterRequest{EndpointType: endpoints})
		wantEqual(t, "DescribeCluster's error", resp.ErrorCode, want.Code)
	}
	p := send[*kmsg.DescribeQuorumResponse](c, follower, describeQuorumRequest()).Topics[0].Partitions[0]
	wantEqual(t, "DescribeQuorum's error", p.ErrorCode, kerr.NotLeaderForPartition.Code)
	wantEqual(t, "DescribeQuorum's leader", p.LeaderID, active)
	beat := send[*kmsg.BrokerHeartbeatResponse](c, follower, &kmsg.BrokerHeartbeatRequest{})
	wantEqual(t, "a heartbeat's error", beat.ErrorCode, kerr.NotController.Code)
}

func TestVoterStatusNeedsNoQuorum(t *testing.T) {
	c := newCluster(t, 3, properties{"controller.quorum.fetch.timeout.ms": "100"})
	c.start(102)
	client := c.direct(102)
	var state wire.VoterState
	c.await("the lone voter to stand", func() bool {
		var err error
		state, err = peer.Ask(c.ctx, client, wire.VoterStatus, struct{}{})
		check(t, err)
		return state.Role == wire.RoleCandidate
	})
	if state.NodeID != 102 || state.ClusterID != clusterID || state.LeaderID != -1 || state.LogEndOffset != 2 || len(state.Voters) != 3 {
		t.Errorf("got %+v", state)
	}
	c.start(101)
	c.await("a leader", func() bool { return c.running[102].node.Leader() != -1 })
}

func TestObserverStopsAtALogThatIsNotItsOwn(t *testing.T) {
	c := startCluster(t, 1, nil)
	b := c.startBrokers(1)[1]
	c.createTopic("t", 1, 1)
	b.awaitTopic("t")
	b.stopObserving()
	if err := b.follow(c.ctx, metadata.NewUUID().String()); !errors.Is(err, kerr.InconsistentClusterID) {
		t.Fatalf("another cluster's broker got %v", err)
	}
	c.kill(101)
	check(t, os.RemoveAll(c.nodes[101].DataDir))
	check(t, c.layout.Format(clusterID))
	c.start(101)
	wantError(t, b.follow(c.ctx, clusterID), "the controllers have lost their data")
}
