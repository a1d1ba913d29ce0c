package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// never is the protocol's timestamp for what has not happened.
const never = -1

// quorumReport is the leader's view of the quorum, and the JSON of describe.
type quorumReport struct {
	ClusterID            string          `json:"clusterId"`
	LeaderID             int32           `json:"leaderId"`
	LeaderEpoch          int32           `json:"leaderEpoch"`
	HighWatermark        int64           `json:"highWatermark"`
	MaxFollowerLag       int64           `json:"maxFollowerLag"`
	MaxFollowerLagTimeMs int64           `json:"maxFollowerLagTimeMs"`
	Voters               []quorumReplica `json:"voters"`
	Observers            []quorumReplica `json:"observers"`
}

type quorumReplica struct {
	ID                    int32    `json:"id"`
	DirectoryID           string   `json:"directoryId"`
	Endpoints             []string `json:"endpoints,omitempty"`
	Status                string   `json:"status"`
	LogEndOffset          int64    `json:"logEndOffset"`
	Lag                   int64    `json:"lag"`
	LastFetchTimestamp    int64    `json:"lastFetchTimestamp"`
	LastCaughtUpTimestamp int64    `json:"lastCaughtUpTimestamp"`
}

type replicaState = kmsg.DescribeQuorumResponseTopicPartitionReplicaState

func newQuorumReport(clusterID string, resp *kmsg.DescribeQuorumResponse) (*quorumReport, error) {
	if err := wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage); err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, errors.New("its reply does not describe the metadata log")
	}
	p := resp.Topics[0].Partitions[0]
	if err := wire.ErrorFor(p.ErrorCode, p.ErrorMessage); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(p.CurrentVoters, func(v replicaState) bool { return v.ReplicaID == p.LeaderID })
	if i < 0 {
		return nil, fmt.Errorf("its leader, %d, is not among the voters", p.LeaderID)
	}
	leader := p.CurrentVoters[i]
	last := slices.MinFunc(p.CurrentVoters, func(a, b replicaState) int { return cmp.Compare(a.LogEndOffset, b.LogEndOffset) })

	endpoints := make(map[int32][]string)
	for _, node := range resp.Nodes {
		for _, l := range node.Listeners {
			endpoints[node.NodeID] = append(endpoints[node.NodeID], l.Name+"://"+hostPort(l.Host, int(l.Port)))
		}
	}
	replicas := func(states []replicaState, status string) []quorumReplica {
		rows := make([]quorumReplica, len(states))
		for i, s := range states {
			rows[i] = quorumReplica{
				ID: s.ReplicaID, DirectoryID: metadata.UUID(s.ReplicaDirectoryID).String(), Endpoints: endpoints[s.ReplicaID],
				Status: status, LogEndOffset: s.LogEndOffset, Lag: leader.LogEndOffset - s.LogEndOffset,
				LastFetchTimestamp: s.LastFetchTimestamp, LastCaughtUpTimestamp: s.LastCaughtUpTimestamp,
			}
		}
		return rows
	}
	report := &quorumReport{
		ClusterID: clusterID, LeaderID: p.LeaderID, LeaderEpoch: p.LeaderEpoch, HighWatermark: p.HighWatermark,
		MaxFollowerLag: leader.LogEndOffset - last.LogEndOffset, MaxFollowerLagTimeMs: lagTime(leader, last),
		Voters: replicas(p.CurrentVoters, "Follower"), Observers: replicas(p.Observers, "Observer"),
	}
	report.Voters[i].Status = "Leader"
	return report, nil
}

func lagTime(leader, follower replicaState) int64 {
	switch {
	case follower.ReplicaID == leader.ReplicaID:
		return 0
	case leader.LastCaughtUpTimestamp == never || follower.LastCaughtUpTimestamp == never:
		return never
	}
	return leader.LastCaughtUpTimestamp - follower.LastCaughtUpTimestamp
}

// writeStatus and writeReplication match Kafka's tool byte for byte, since
// operators' scripts parse its output.
func (q *quorumReport) writeStatus(w io.Writer) error {
	var out strings.Builder
	line := func(label string, value any) { fmt.Fprintf(&out, "%-24s%s\n", label+":", printable(fmt.Sprint(value))) }
	line("ClusterId", q.ClusterID)
	line("LeaderId", q.LeaderID)
	line("LeaderEpoch", q.LeaderEpoch)
	line("HighWatermark", q.HighWatermark)
	line("MaxFollowerLag", q.MaxFollowerLag)
	line("MaxFollowerLagTimeMs", q.MaxFollowerLagTimeMs)
	line("CurrentVoters", replicaList(q.Voters))
	line("CurrentObservers", replicaList(q.Observers))
	_, err := io.WriteString(w, out.String())
	return err
}

func replicaList(replicas []quorumReplica) string {
	objects := make([]string, len(replicas))
	for i, r := range replicas {
		fields := fmt.Sprintf(`"id": %d`, r.ID)
		if r.DirectoryID != (metadata.UUID{}).String() {
			fields += fmt.Sprintf(`, "directoryId": %q`, r.DirectoryID)
		}
		if len(r.Endpoints) > 0 {
			fields += `, "endpoints": ["` + strings.Join(r.Endpoints, `", "`) + `"]`
		}
		objects[i] = "{" + fields + "}"
	}
	return "[" + strings.Join(objects, ", ") + "]"
}

func (q *quorumReport) writeReplication(w io.Writer, ages bool, now time.Time) error {
	when := func(timestamp int64) string {
		if !ages || timestamp == never {
			return strconv.FormatInt(timestamp, 10)
		}
		return fmt.Sprintf("%d ms ago", max(now.UnixMilli()-timestamp, 0)) // The leader's clock may be ahead.
	}
	rows := [][]string{{"NodeId", "DirectoryId", "LogEndOffset", "Lag", "LastFetchTimestamp", "LastCaughtUpTimestamp", "Status"}}
	for _, r := range slices.Concat(q.Voters, q.Observers) {
		at := len(rows)
		if r.Status == "Leader" {
			at = 1
		}
		rows = slices.Insert(rows, at, []string{
			fmt.Sprint(r.ID), r.DirectoryID, fmt.Sprint(r.LogEndOffset), fmt.Sprint(r.Lag),
			when(r.LastFetchTimestamp), when(r.LastCaughtUpTimestamp), r.Status,
		})
	}
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			fmt.Fprintf(&out, "%-*s\t", widths[i], cell)
		}
		out.WriteByte('\n')
	}
	_, err := io.WriteString(w, out.String())
	return err
}
