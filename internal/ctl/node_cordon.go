package ctl

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/metadata"
)

func nodeCordonCommand() *cobra.Command {
	return cordonCommand(true, "Broker %d is cordoned: it gets no new replica.", &cobra.Command{
		Use:     "cordon ID",
		Short:   "Keep new replicas off a broker",
		Long:    `Keep new replicas off a broker, up or down, by setting its cordoned.log.dirs to *. It goes on serving those that it has.`,
		Example: `  kctl node cordon 4`,
	})
}

func nodeUncordonCommand() *cobra.Command {
	return cordonCommand(false, "Broker %d takes new replicas; `kctl cluster rebalance` gives it its share.", &cobra.Command{
		Use:     "uncordon ID",
		Short:   "Let a broker take new replicas again",
		Long:    `Lift the cordon from every log directory of a broker, even if its file sets one. A drain that is running goes on.`,
		Example: `  kctl node uncordon 4`,
	})
}

func cordonCommand(closed bool, done string, cmd *cobra.Command) *cobra.Command {
	var f controllerFlags
	var asJSON bool
	cmd.Args = operands(1, 1)
	cmd.RunE = f.onNode(func(cmd *cobra.Command, c *controllers, id int32) error {
		if err := c.cordon(cmd.Context(), metadata.BrokerID(id), closed); err != nil {
			return err
		}
		return writeOutcome(cmd, asJSON, nodeChange{true, id}, done, id)
	})
	f.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (c *controllers) cordon(ctx context.Context, id metadata.BrokerID, closed bool) error {
	_, err := askController(ctx, c, moveapi.Cordon, moveapi.CordonOrder{Broker: id, Closed: closed})
	return err
}
