package ctl

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/moveapi"
)

func partitionThrottleCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use:   "throttle BYTES|off",
		Short: "Change or remove the limit on the speed of moves",
		Long: `Limit what each broker sends and copies for the moves under way, and for the rest of a running plan, to BYTES a second;
or lift the limit. It ends with each move, and slows only the replicas that the move adds.

Either way, Kafka's four replication.throttled settings, which kafka-reassign-partitions leaves behind, are removed from
the cluster's defaults, the live brokers and the topics.`,
		Example: `  kctl partition throttle 100000000
  kctl partition throttle off`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			off := strings.EqualFold(args[0], "off")
			rate, err := strconv.ParseInt(args[0], 10, 64)
			if !off && (err != nil || rate < 1) {
				return fmt.Errorf("throttle %q: want a number of bytes from 1, or off", args[0])
			}
			done := fmt.Sprintf("Moves are throttled to %s a second on each broker.", count(rate, "byte"))
			if off {
				done = "Moves are not throttled."
			}
			return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
				err := conn.withControllers(ctx, func(c *controllers) error { return c.throttleMoves(ctx, a, rate) })
				if err == nil {
					err = a.removeThrottleSettings(ctx)
				}
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), done)
				}
				return err
			})
		},
	}
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

// throttleMoves lifts the limit if rate is 0.
func (c *controllers) throttleMoves(ctx context.Context, a admin, rate int64) error {
	status, err := c.planStatus(ctx)
	if err == nil && rate > 0 && !status.Plan.IsRunning() {
		var moves []move
		if moves, err = a.listMoves(ctx); err == nil && len(moves) == 0 {
			err = errors.New("no move is under way; start one with `kctl partition reassign --throttle`")
		}
	}
	if err == nil {
		_, err = askController(ctx, c, moveapi.ThrottleMoves, moveapi.Throttle{BytesPerSecond: rate})
	}
	return err
}

func (a admin) removeThrottleSettings(ctx context.Context) error {
	topics, err := a.describeTopics(ctx)
	if err == nil && len(topics) > 0 {
		err = a.loadConfigs(ctx, topics)
	}
	if err != nil {
		return err
	}
	var throttled []string
	for _, t := range topics {
		if t.Config[config.LeaderThrottledReplicas]+t.Config[config.FollowerThrottledReplicas] != "" {
			throttled = append(throttled, t.Name)
		}
	}
	if len(throttled) > 0 {
		lists := deletions(config.LeaderThrottledReplicas, config.FollowerThrottledReplicas)
		if err := throttleFailure(a.AlterTopicConfigs(ctx, lists, throttled...)); err != nil {
			return err
		}
	}
	rates := deletions(config.LeaderThrottledRate.Name, config.FollowerThrottledRate.Name)
	if err := throttleFailure(a.AlterBrokerConfigs(ctx, rates)); err != nil {
		return err
	}
	brokers, err := a.ListBrokers(ctx)
	if err != nil {
		return err
	}
	return throttleFailure(a.AlterBrokerConfigs(ctx, rates, brokers.NodeIDs()...))
}

func deletions(names ...string) (changes []kadm.AlterConfig) {
	for _, name := range names {
		changes = append(changes, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name})
	}
	return changes
}

func throttleFailure(responses kadm.AlterConfigsResponses, err error) error {
	for _, r := range responses {
		if err == nil && r.Err != nil {
			err = fmt.Errorf("%w %s", r.Err, r.ErrMessage)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot change the throttle: %w", err)
	}
	return nil
}
