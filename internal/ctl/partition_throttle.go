package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func partitionThrottleCommand() *cobra.Command {
	var conn connection
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "throttle (BYTES | off)",
		Short: "Change or remove the limit on the speed of moves",
		Long: `Limit what each broker sends and copies for the moves under way, and for the rest of a running plan, to BYTES a second;
or lift the limit. It ends with each move, and slows only the replicas that the move adds.
Either way, Kafka's four replication.throttled settings, which kafka-reassign-partitions leaves behind, are removed from
the cluster's defaults, the topics and every broker, up or down.`,
		Example: `  kctl partition throttle 100MB
  kctl partition throttle off`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var rate byteRate
			done := "Moves are not throttled."
			if !strings.EqualFold(args[0], "off") {
				if err := rate.Set(args[0]); err != nil {
					return fmt.Errorf("throttle %q: %w, or off", args[0], err)
				}
				done = fmt.Sprintf("Moves are throttled to %v a second on each broker.", vfs.Bytes(rate))
			}
			err := conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
				return conn.withControllers(ctx, func(c *controllers) error { return c.throttleMoves(ctx, a, int64(rate)) })
			})
			if err != nil {
				return err
			}
			return writeOutcome(cmd, asJSON, map[string]any{"throttleBytesPerSecond": rate}, "%s", done)
		},
	}
	jsonFlag(cmd, &asJSON)
	conn.addFlagsForControllers(cmd)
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
	if err == nil {
		err = c.removeThrottledRates(ctx, status.Brokers)
	}
	if err == nil {
		err = a.removeThrottledReplicas(ctx)
	}
	return err
}

// removeThrottledRates asks the controller, since a client would send each broker's change to that broker, which may be down.
func (c *controllers) removeThrottledRates(ctx context.Context, brokers []moveapi.Broker) error {
	names := []string{""} // The cluster's defaults.
	for _, b := range brokers {
		names = append(names, strconv.Itoa(int(b.ID)))
	}
	req := removal(kmsg.ConfigResourceTypeBroker, names, config.LeaderThrottledRate.Name, config.FollowerThrottledRate.Name)
	return throttleFailure(c.Do(ctx, req))
}

func (a admin) removeThrottledReplicas(ctx context.Context) error {
	topics, err := a.describeTopics(ctx)
	if err == nil && len(topics) > 0 {
		err = a.loadConfigs(ctx, topics)
	}
	var throttled []string
	for _, t := range topics {
		if t.Config[config.LeaderThrottledReplicas]+t.Config[config.FollowerThrottledReplicas] != "" {
			throttled = append(throttled, t.Name)
		}
	}
	if err != nil || len(throttled) == 0 {
		return err
	}
	req := removal(kmsg.ConfigResourceTypeTopic, throttled, config.LeaderThrottledReplicas, config.FollowerThrottledReplicas)
	return throttleFailure(a.raw.Request(ctx, req))
}

// removal unsets the same settings of each of the named resources.
func removal(kind kmsg.ConfigResourceType, names []string, settings ...string) *kmsg.IncrementalAlterConfigsRequest {
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	for _, name := range names {
		req.Resources = append(req.Resources, configChange{resource: resource{kind, name}, Unset: settings}.onTheWire())
	}
	return req
}

func throttleFailure(resp kmsg.Response, err error) error {
	if err == nil {
		for _, r := range resp.(*kmsg.IncrementalAlterConfigsResponse).Resources {
			err = cmp.Or(err, wire.ErrorFor(r.ErrorCode, r.ErrorMessage))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot remove Kafka's throttle settings: %w", err)
	}
	return nil
}
