package ctl

import "github.com/spf13/cobra"

func metadataCommand() *cobra.Command {
	return noun("metadata", "Work with the metadata that the controllers keep",
		metadataLogCommand(),
		metadataBackupCommand(),
		metadataRestoreCommand(),
		metadataRecoverCommand(),
		metadataConfirmCommand(),
	)
}
