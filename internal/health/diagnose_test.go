package health

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/metadata"
)

type ids = []metadata.BrokerID

// cluster has brokers 1 to 4, of which 4 is fenced, a minimum ISR of 2, and one topic with these partitions.
func cluster(t *testing.T, more []metadata.Record, partitions ...metadata.Partition) *Census {
	t.Helper()
	topic := metadata.NewUUID()
	records := []metadata.Record{
		metadata.CreateTopic{ID: topic, Name: "t", Config: map[string]string{"follower.replication.throttled.replicas": "*"}},
		metadata.SetNodeConfig{Broker: metadata.NoBroker, Name: "min.insync.replicas", Value: new("2")},
	}
	for id := range metadata.BrokerID(4) {
		records = append(records, metadata.RegisterBroker{Broker: metadata.Broker{ID: id + 1, Epoch: metadata.BrokerEpoch(id + 1), Fenced: id == 3}})
	}
	for i, p := range partitions {
		records = append(records, metadata.SetPartition{Topic: topic, Index: int32(i), State: p})
	}
	img, _, err := metadata.Empty().Apply(append(records, more...))
	if err != nil {
		t.Fatal(err)
	}
	return takeCensus(img)
}

func wantFindings(t *testing.T, f Facts, want ...string) {
	t.Helper()
	var got []string
	for _, f := range Diagnose(f) {
		got = append(got, fmt.Sprintf("%s %s %v %v", f.Severity, f.Code, f.Nodes, f.Examples))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestPartitionsAreGroupedByCauseWorstFirst(t *testing.T) {
	wantFindings(t, Facts{Leader: 101, Census: cluster(t, nil,
		metadata.Partition{Replicas: ids{1, 2, 3}, ISR: ids{1, 2}, Leader: 1},
		metadata.Partition{Replicas: ids{1, 2, 4}, ISR: ids{1, 2}, Leader: 1},
		metadata.Partition{Replicas: ids{4, 3, 2}, ISR: ids{2, 3}, Leader: 2},
		metadata.Partition{Replicas: ids{1, 3, 4}, ISR: ids{1}, Leader: 1},
		metadata.Partition{Replicas: ids{4}, ELR: ids{4}, Leader: metadata.NoBroker},
		metadata.Partition{Replicas: ids{1, 2}, ISR: ids{1, 2}, Leader: 1},
	)},
		"problem broker-fenced [4] []",
		"problem partitions-offline [4] [t-4]",
		"problem partitions-under-min-isr [4 3] [t-3]",
		"problem partitions-under-replicated [4] [t-1 t-2]",
		"problem partitions-under-replicated [3] [t-0]",
		"warning leftover-throttle [] [topic t]",
		"warning single-replica [] [t]",
		"warning min-isr-above-replicas [] [t (2 > 1)]",
	)
}

func TestAMoveExplainsItsThrottleAndItsEmptyReplica(t *testing.T) {
	moving := metadata.Partition{Replicas: ids{1, 2, 3}, Adding: ids{3}, ISR: ids{1, 2}, Leader: 1}
	wantFindings(t, Facts{Leader: 101, Census: cluster(t, nil, moving)}, "problem broker-fenced [4] []")
}

func TestLagLeasesAndSilenceAreNamed(t *testing.T) {
	restarts := []metadata.Record{
		metadata.SetLease{Lease: metadata.Lease{Node: 4, Maintenance: true}}, metadata.SetRoll{Roll: &metadata.Roll{}},
	}
	wantFindings(t, Facts{
		Leader:  101,
		Voters:  []Contact{{ID: 101}, {ID: 102, Behind: time.Second}, {ID: 103, Behind: time.Minute}},
		Brokers: []Contact{{ID: 1}, {ID: 2, Failure: "connection refused"}},
		Census:  cluster(t, restarts, metadata.Partition{Replicas: ids{1, 2}, ISR: ids{1, 2}, Leader: 1}),
	},
		"problem voter-lagging [103] []",
		"problem broker-fenced [4] []",
		"problem broker-unreachable [2] []",
		"warning lease-held [4] []",
		"warning roll-unfinished [] []",
		"warning leftover-throttle [] [topic t]",
	)
}

func TestVotersThatTurnKctlAwayAreNoLostQuorum(t *testing.T) {
	census := cluster(t, nil, metadata.Partition{Replicas: ids{1, 2}, ISR: ids{1, 2}, Leader: 1})
	census.Brokers, census.Throttled = census.Brokers[:3], Sample{}
	rebuffed := func(id metadata.BrokerID) Contact {
		return Contact{ID: id, Failure: "it closed the connection", Rebuffed: true}
	}
	down := func(id metadata.BrokerID) Contact { return Contact{ID: id, Failure: "connection refused"} }

	wantFindings(t, Facts{Leader: metadata.NoBroker, Census: census, Voters: []Contact{rebuffed(101), rebuffed(102), down(103)}},
		"problem voter-refuses [101] []", "problem voter-refuses [102] []", "problem voter-down [103] []")
	wantFindings(t, Facts{Leader: metadata.NoBroker, Census: census, Voters: []Contact{rebuffed(101), down(102), down(103)}},
		"problem no-quorum [102 103] []", "problem voter-refuses [101] []", "problem voter-down [102] []", "problem voter-down [103] []")
}

func TestOnlyALeasedNodesAbsenceIsCalledExpected(t *testing.T) {
	leases := []metadata.Record{metadata.SetLease{Lease: metadata.Lease{Node: 4}}, metadata.SetLease{Lease: metadata.Lease{Node: 102}}}
	var expected []string
	for _, f := range Diagnose(Facts{
		Leader: 101,
		Voters: []Contact{{ID: 101}, {ID: 102, Failure: "connection refused"}, {ID: 103, Failure: "connection refused"}},
		Census: cluster(t, leases,
			metadata.Partition{Replicas: ids{1, 2, 4}, ISR: ids{1, 2}, Leader: 1},
			metadata.Partition{Replicas: ids{1, 2, 3, 4}, ISR: ids{1, 2}, Leader: 1},
			metadata.Partition{Replicas: ids{4}, ELR: ids{4}, Leader: metadata.NoBroker}),
	}) {
		if strings.HasPrefix(f.Remedy, "Expected") {
			expected = append(expected, fmt.Sprint(f.Code, " ", f.Nodes))
		}
	}
	if diff := cmp.Diff([]string{"voter-down [102]", "broker-fenced [4]", "partitions-under-replicated [4]"}, expected); diff != "" {
		t.Error(diff)
	}
}
