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
)

func partitionThrottleCommand() *cobra.Command {
	var conn connection
	cmd := &cobra.Command{
		Use:   "throttle BYTES|off",
		Short: "Change or remove the limit on the speed of moves",
		Long: `Limit what each broker sends and copies for the topics that are being moved to BYTES a second, or remove every such
limit. Replicas that are in sync are never slowed.

The limit is Kafka's four replication.throttled settings: the rates as cluster defaults, in place of any that a live
broker has for itself, and * as the replicas of each topic. They stay until they are turned off.`,
		Example: `  kctl partition throttle 100000000
  kctl partition throttle off`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			off := strings.EqualFold(args[0], "off")
			rate, err := strconv.ParseInt(args[0], 10, 64)
			if !off && (err != nil || rate < 1) {
				return fmt.Errorf("throttle %q: want a number of bytes from 1, or off", args[0])
			}
			return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
				done := "Moves are not throttled."
				if off {
					err = a.removeThrottle(ctx)
				} else {
					done, err = fmt.Sprintf("Moves are throttled to %s a second on each broker.", count(rate, "byte")), a.throttleMoves(ctx, rate)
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

func (a admin) throttleMoves(ctx context.Context, rate int64) error {
	moves, err := a.listMoves(ctx)
	if err != nil {
		return err
	}
	if len(moves) == 0 {
		return errors.New("no move is under way; start one with `kctl partition reassign --throttle`")
	}
	return a.setThrottle(ctx, rate, topicsOf(moves))
}

func (a admin) setThrottle(ctx context.Context, rate int64, topics []string) error {
	if err := a.setThrottledRates(ctx, new(strconv.FormatInt(rate, 10))); err != nil {
		return err
	}
	return a.setThrottledReplicas(ctx, new("*"), topics)
}

func (a admin) removeThrottle(ctx context.Context) error {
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
	if err := a.setThrottledReplicas(ctx, nil, throttled); err != nil {
		return err
	}
	return a.setThrottledRates(ctx, nil)
}

func (a admin) setThrottledReplicas(ctx context.Context, value *string, topics []string) error {
	if len(topics) == 0 {
		return nil
	}
	return throttleFailure(a.AlterTopicConfigs(ctx, setOrDelete(value, config.LeaderThrottledReplicas, config.FollowerThrottledReplicas), topics...))
}

func (a admin) setThrottledRates(ctx context.Context, value *string) error {
	rates := []string{config.LeaderThrottledRate.Name, config.FollowerThrottledRate.Name}
	if err := throttleFailure(a.AlterBrokerConfigs(ctx, setOrDelete(value, rates...))); err != nil {
		return err
	}
	brokers, err := a.ListBrokers(ctx)
	if err != nil {
		return err
	}
	return throttleFailure(a.AlterBrokerConfigs(ctx, setOrDelete(nil, rates...), brokers.NodeIDs()...))
}

func setOrDelete(value *string, names ...string) (changes []kadm.AlterConfig) {
	op := kadm.SetConfig
	if value == nil {
		op = kadm.DeleteConfig
	}
	for _, name := range names {
		changes = append(changes, kadm.AlterConfig{Op: op, Name: name, Value: value})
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
