package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// quorumTimeout, and half as much again for asking the voters, is under 5 s.
const quorumTimeout = 3 * time.Second

func quorumCommand() *cobra.Command {
	cmd := noun("quorum", "Inspect and change the controllers' quorum", quorumDescribeCommand(), quorumAddCommand(), quorumRemoveCommand())
	cmd.Aliases = []string{"metadata-quorum"}
	return cmd
}

type quorumFlags struct {
	controllerFlags
	status, replication, humanReadable, asJSON bool
}

func quorumDescribeCommand() *cobra.Command {
	var f quorumFlags
	cmd := &cobra.Command{
		Use:   "describe [--status | --replication]",
		Short: "Show the quorum's leader and how far each node lags",
		Long: `Show the quorum's leader and how far each controller and broker lags, as kafka-metadata-quorum prints it.

If no leader answers within the timeout, kctl asks each voter for its role, epoch and log end, waiting half as long again.
It prints those, names the voters that it cannot reach, and fails.`,
		Example: `  kctl quorum describe --status
  kctl quorum describe --replication --human-readable --bootstrap-controller c1:9093
  kctl metadata-quorum --bootstrap-server b1:9092 describe --status`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.status, "status", false, "show a summary, which is the default")
	flags.BoolVar(&f.replication, "replication", false, "show a row for each voter and observer")
	flags.BoolVar(&f.humanReadable, "human-readable", false, "with --replication, show times as ages")
	jsonFlag(cmd, &f.asJSON)
	f.addFlagsWithTimeout(cmd, quorumTimeout)
	demand(cmd, atMostOne, "status", "replication")
	return cmd
}

func (f *quorumFlags) run(cmd *cobra.Command) error {
	if f.humanReadable && !f.replication {
		return errors.New("--human-readable goes only with --replication")
	}
	conn, role, flag := f.seeds()
	endpoints := brokerEndpoints
	if f.controllers != nil {
		endpoints = controllerEndpoints
	}
	addresses, err := conn.check()
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(toRole(cmd.Context(), role), f.timeout)
	defer cancel()
	voters := make(chan []wire.VoterAddress, 1)
	go func() { voters <- findVoters(ctx, addresses) }()
	report, err := firstAnswer(ctx, addresses, func(ctx context.Context, address string) (*quorumReport, error) {
		return awaitQuorum(ctx, address, endpoints)
	})
	if err != nil {
		// A failure before the deadline is about the addresses, not the quorum.
		if known := <-voters; len(known) > 0 && expired(ctx) {
			return f.survey(cmd, known)
		}
		return unreachable(role, flag, err)
	}
	switch {
	case f.asJSON:
		return writeJSON(cmd.OutOrStdout(), report)
	case !f.replication:
		return report.writeStatus(cmd.OutOrStdout())
	}
	return report.writeReplication(cmd.OutOrStdout(), f.humanReadable, time.Now())
}

// awaitQuorum asks through the node at address until a leader answers. It gives
// up early only if that node is itself out of reach or of the wrong kind.
func awaitQuorum(ctx context.Context, address string, endpoints int8) (*quorumReport, error) {
	for {
		var report *quorumReport
		cluster, err := describeCluster(ctx, address, endpoints)
		if err == nil {
			report, err = describeQuorum(ctx, address, cluster)
		} else if !kerr.IsRetriable(err) {
			return nil, err
		}
		if err == nil || isDenial(err) || !pause(ctx) {
			return report, err
		}
	}
}

func describeQuorum(ctx context.Context, address string, cluster *kmsg.DescribeClusterResponse) (*quorumReport, error) {
	if cluster.EndpointType == controllerEndpoints { // Only brokers forward.
		i := slices.IndexFunc(cluster.Brokers, func(b kmsg.DescribeClusterResponseBroker) bool { return b.NodeID == cluster.ControllerID })
		if i < 0 {
			return nil, errors.New("it knows no leader")
		}
		address = hostPort(cluster.Brokers[i].Host, int(cluster.Brokers[i].Port))
	}
	req := kmsg.NewPtrDescribeQuorumRequest()
	req.Topics = []kmsg.DescribeQuorumRequestTopic{{
		Topic:      "__cluster_metadata",
		Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}},
	}}
	resp, err := request[*kmsg.DescribeQuorumResponse](ctx, address, req)
	if err != nil {
		return nil, fmt.Errorf("asking for the quorum: %w", err)
	}
	return newQuorumReport(cluster.ClusterID, resp)
}
