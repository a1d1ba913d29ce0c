package ctl

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func nodeCheckStopCommand() *cobra.Command {
	var f controllerFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check-stop ID",
		Short: "Say whether a node is safe to stop",
		Long: `Exit with 0 only if stopping the node now leaves every partition at or above its minimum ISR, and a caught-up majority of
controllers. Nodes with a stop lease count as down. Otherwise name what is at risk, and fail.

A partition or quorum with no replica to spare is a warning and does not block. The check reserves nothing:
"kctl node maintenance begin" makes the same check and holds the result.`,
		Example: `  kctl node check-stop 2
  kctl node check-stop 101 --json --bootstrap-controller c1:9093`,
		Args: operands(1, 1),
		RunE: f.onNode(func(cmd *cobra.Command, c *controllers, id int32) error {
			check, err := askController(cmd.Context(), c, wire.CheckStop, wire.NodeChoice{Node: id})
			if err != nil {
				return err
			}
			return reportStop(cmd.OutOrStdout(), id, check, asJSON, fmt.Sprintf("Node %d is safe to stop.", id))
		}),
	}
	f.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	return cmd
}

// reportStop prints a check, and returns an error if it has risks.
func reportStop(w io.Writer, id int32, check wire.StopCheck, asJSON bool, ifSafe string) (err error) {
	if len(check.Risks) > 0 {
		err = fmt.Errorf("node %d is not safe to stop: %s", id, check.Risks[0])
	}
	if asJSON {
		return errors.Join(err, writeJSON(w, map[string]any{
			"node": id, "safe": err == nil, "risks": append([]string{}, check.Risks...), "warnings": append([]string{}, check.Warnings...),
		}))
	}
	writeCheck(w, "", check)
	if err == nil {
		say(w, "%s", ifSafe)
	}
	return err
}

func writeCheck(w io.Writer, prefix string, check wire.StopCheck) {
	for _, warning := range check.Warnings {
		say(w, "%swarning: %s", prefix, warning)
	}
	for _, risk := range check.Risks {
		say(w, "%sat risk: %s", prefix, risk)
	}
}
