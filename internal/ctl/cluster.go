package ctl

import "github.com/spf13/cobra"

func clusterCommand() *cobra.Command {
	return noun("cluster", "Act on the cluster as a whole",
		clusterHealthCommand(),
		clusterRollCommand(),
		clusterRebalanceCommand(),
		clusterPlanCommand(),
	)
}
