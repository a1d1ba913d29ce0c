package ctl

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

// laggingQuorum has voter 3 stopped, and broker 4 as an observer.
func laggingQuorum(t *testing.T, lastCaughtUp int64) *quorumReport {
	t.Helper()
	directory, err := metadata.ParseUUID("tQavOrG_q1uwA-XHhED_1A")
	if err != nil {
		t.Fatal(err)
	}
	resp := &kmsg.DescribeQuorumResponse{Topics: []kmsg.DescribeQuorumResponseTopic{{
		Partitions: []kmsg.DescribeQuorumResponseTopicPartition{{
			LeaderID: 2, LeaderEpoch: 1, HighWatermark: 734,
			CurrentVoters: []replicaState{
				{ReplicaID: 1, LogEndOffset: 737, LastFetchTimestamp: 1798199698851, LastCaughtUpTimestamp: 1798199698851},
				{ReplicaID: 2, LogEndOffset: 737, LastFetchTimestamp: 1798199698948, LastCaughtUpTimestamp: 1798199698948},
				{ReplicaID: 3, LogEndOffset: 711, LastFetchTimestamp: 1798199688325, LastCaughtUpTimestamp: lastCaughtUp},
			},
			Observers: []replicaState{
				{ReplicaID: 4, ReplicaDirectoryID: directory, LogEndOffset: 737, LastFetchTimestamp: 1798199698860, LastCaughtUpTimestamp: 1798199698860},
			},
		}},
	}}}
	for i, host := range []string{"127.0.0.1", "c2", "::1"} {
		resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{
			NodeID: int32(i + 1), Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "CONTROLLER", Host: host, Port: 9093}},
		})
	}
	report, err := newQuorumReport("q1Sh-9_ISia_zwGINzRvyQ", resp)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestStatusIsLaidOutAsKafkas(t *testing.T) {
	const want = `ClusterId:              q1Sh-9_ISia_zwGINzRvyQ
LeaderId:               2
LeaderEpoch:            1
HighWatermark:          734
MaxFollowerLag:         26
MaxFollowerLagTimeMs:   11113
CurrentVoters:          [{"id": 1, "endpoints": ["CONTROLLER://127.0.0.1:9093"]}, {"id": 2, "endpoints": ["CONTROLLER://c2:9093"]}, {"id": 3, "endpoints": ["CONTROLLER://[::1]:9093"]}]
CurrentObservers:       [{"id": 4, "directoryId": "tQavOrG_q1uwA-XHhED_1A"}]
`
	var out strings.Builder
	if err := laggingQuorum(t, 1798199687835).writeStatus(&out); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
	if got := laggingQuorum(t, never).MaxFollowerLagTimeMs; got != -1 {
		t.Errorf("a follower that never caught up lags by %d ms, want -1", got)
	}
}

func TestReplicationIsLaidOutAsKafkas(t *testing.T) {
	for _, c := range []struct {
		ages         bool
		lastCaughtUp int64
		want         string // With | for a tab.
	}{
		{false, 1798199687835, `NodeId|DirectoryId           |LogEndOffset|Lag|LastFetchTimestamp|LastCaughtUpTimestamp|Status  |
2     |AAAAAAAAAAAAAAAAAAAAAA|737         |0  |1798199698948     |1798199698948        |Leader  |
1     |AAAAAAAAAAAAAAAAAAAAAA|737         |0  |1798199698851     |1798199698851        |Follower|
3     |AAAAAAAAAAAAAAAAAAAAAA|711         |26 |1798199688325     |1798199687835        |Follower|
4     |tQavOrG_q1uwA-XHhED_1A|737         |0  |1798199698860     |1798199698860        |Observer|
`},
		{true, never, `NodeId|DirectoryId           |LogEndOffset|Lag|LastFetchTimestamp|LastCaughtUpTimestamp|Status  |
2     |AAAAAAAAAAAAAAAAAAAAAA|737         |0  |0 ms ago          |0 ms ago             |Leader  |
1     |AAAAAAAAAAAAAAAAAAAAAA|737         |0  |49 ms ago         |49 ms ago            |Follower|
3     |AAAAAAAAAAAAAAAAAAAAAA|711         |26 |10575 ms ago      |-1                   |Follower|
4     |tQavOrG_q1uwA-XHhED_1A|737         |0  |40 ms ago         |40 ms ago            |Observer|
`},
	} {
		var out strings.Builder
		if err := laggingQuorum(t, c.lastCaughtUp).writeReplication(&out, c.ages, time.UnixMilli(1798199698900)); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(strings.ReplaceAll(c.want, "|", "\t"), out.String()); diff != "" {
			t.Error(diff)
		}
	}
}
