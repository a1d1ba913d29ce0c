package ctl

import (
	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/metadata"
)

func clusterPlanCommand() *cobra.Command {
	return noun("plan", "Follow or cancel a drain or a rebalance", planDescribeCommand(), planCancelCommand())
}

// onPlan runs do if the controller has a plan, be it one that has ended.
func onPlan(conn *connection, asJSON *bool, do func(*cobra.Command, *controllers, moveapi.Status) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		return conn.withControllers(cmd.Context(), func(c *controllers) error {
			switch status, err := c.planStatus(cmd.Context()); {
			case err != nil:
				return err
			case status.Plan != nil:
				return do(cmd, c, status)
			case *asJSON:
				return writeJSON(cmd.OutOrStdout(), nil)
			}
			cmd.PrintErrln("There is no plan.")
			return nil
		})
	}
}

func planDescribeCommand() *cobra.Command {
	var conn connection
	var wait, asJSON bool
	cmd := &cobra.Command{
		Use:   "describe",
		Short: "Show how far the latest plan has got",
		Long: `Show how far the latest drain or rebalance has got, what holds it up, and its moves that are under way.
With --wait, kctl fails if the plan is cancelled, or leaves a replica on a broker that it drains.`,
		Example: `  kctl cluster plan describe
  kctl cluster plan describe --wait`,
		Args: operands(0, 0),
		RunE: onPlan(&conn, &asJSON, func(cmd *cobra.Command, c *controllers, status moveapi.Status) error {
			if wait {
				return followPlan(cmd, c, status.Plan.ID, asJSON)
			}
			return printPlanState(cmd, status, nil, asJSON)
		}),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "show the progress until it ends")
	jsonFlag(cmd, &asJSON)
	conn.addFlagsForControllers(cmd)
	return cmd
}

func planCancelCommand() *cobra.Command {
	var conn connection
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "cancel",
		Short: "End the running plan",
		Long: `End the running drain or rebalance. Moves that are done stay done. Those under way are taken back, and what they have
copied is deleted, unless acknowledged records depend on it. A drained broker stays cordoned. Without --yes, kctl only
shows the plan.`,
		Example: `  kctl cluster plan cancel --yes`,
		Args:    operands(0, 0),
		RunE: onPlan(&conn, &asJSON, func(cmd *cobra.Command, c *controllers, status moveapi.Status) (err error) {
			cancels := yes && status.Plan.Stage <= metadata.PlanRunning
			switch plan := status.Plan; {
			case plan.Stage > metadata.PlanRunning:
				cmd.PrintErrln("No plan is running.")
			case !yes:
				defer invite(cmd, "cancel the plan and delete the replicas under ADD")
			default:
				if _, err = askController(cmd.Context(), c, moveapi.CancelPlan, moveapi.PlanChoice{ID: plan.ID}); err == nil {
					status, err = c.planStatus(cmd.Context())
				}
				if err != nil || status.Plan == nil {
					return err
				}
				for _, id := range plan.Drains {
					defer cmd.PrintErrf("Broker %d stays cordoned until `kctl node uncordon %[1]d`.\n", id)
				}
			}
			return printPlanState(cmd, status, &cancels, asJSON)
		}),
	}
	yesFlag(cmd, &yes, "cancel the plan")
	jsonFlag(cmd, &asJSON)
	conn.addFlagsForControllers(cmd)
	return cmd
}
