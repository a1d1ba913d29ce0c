package ctl

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

// backupReport describes a backup.
type backupReport struct {
	// Applied is for restore, and says that the controller has been given the backup.
	Applied    *bool   `json:"applied,omitempty"`
	ClusterID  string  `json:"clusterId"`
	Generation int64   `json:"generation"`
	Taken      int64   `json:"timestamp"`
	Offset     int64   `json:"offset"`
	Brokers    []int32 `json:"brokers"`
	Topics     int     `json:"topics"`
	Partitions int     `json:"partitions"`
}

func reportBackup(w io.Writer, b restore.Backup, applied *bool, asJSON bool) error {
	img := b.Image
	r := backupReport{
		Applied: applied, ClusterID: img.ClusterID(), Generation: img.Generation().Number, Taken: b.Taken.UnixMilli(), Offset: img.Offset(), Brokers: []int32{},
	}
	for broker := range img.Brokers() {
		r.Brokers = append(r.Brokers, int32(broker.ID))
	}
	for t := range img.Topics() {
		r.Topics++
		r.Partitions += int(t.PartitionCount())
	}
	if asJSON {
		return writeJSON(w, r)
	}
	return table{
		{"CLUSTER", "GENERATION", "TAKEN", "OFFSET", "BROKERS", "TOPICS", "PARTITIONS"},
		{r.ClusterID, r.Generation, formatTime(b.Taken), r.Offset, idList(r.Brokers), r.Topics, r.Partitions},
	}.write(w)
}

func metadataBackupCommand() *cobra.Command {
	var (
		flags  controllerFlags
		node   string
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the metadata to a file",
		Long: `Save the cluster's topics, brokers, settings, ACLs, quotas and hashed passwords to one checksummed file, which only its owner can
read. It holds no records and no group offsets. FILE is replaced atomically, and only if it is a backup of the same cluster.

With --from-node it works without a quorum: a broker that has run since before the loss still has the last metadata.`,
		Example: `  kctl metadata backup /var/backups/kontiki.backup
  kctl metadata backup last.backup --from-node broker1:9092`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			snapshot, err := copyImage(cmd.Context(), &flags, node)
			if err != nil {
				return err
			}
			backup := restore.Backup{Taken: time.Now()}
			if backup.Image, err = metadata.ReadSnapshot(bytes.NewReader(snapshot)); err != nil {
				return err
			}
			if err := backup.WriteFile(args[0]); err != nil {
				return err
			}
			return reportBackup(cmd.OutOrStdout(), backup, nil, asJSON)
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&node, "from-node", "", "take the copy of the broker or controller at `HOST:PORT`, however old")
	demand(cmd, atMostOne, "from-node", "bootstrap-controller")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func copyImage(ctx context.Context, flags *controllerFlags, node string) (snapshot []byte, err error) {
	if node == "" {
		err := flags.withControllers(ctx, func(c *controllers) (err error) {
			snapshot, err = askController(ctx, c, restore.CopyImage, restore.ImageWanted{})
			return err
		})
		if errors.Is(err, kerr.RequestTimedOut) {
			err = fmt.Errorf("%w; without a quorum, use --from-node", err)
		}
		return snapshot, err
	}
	ctx, cancel := context.WithTimeout(ctx, flags.timeout)
	defer cancel()
	conn, err := peer.Dialer{ClientID: clientID, Timeout: flags.timeout, MaxReplyBytes: math.MaxInt32, Security: credentialsOf(ctx).inUse}.Dial(ctx, node)
	if err != nil {
		return nil, fmt.Errorf("cannot reach --from-node %s: %s", node, plainCause(err))
	}
	defer conn.Close()
	return peer.Ask(ctx, conn, restore.CopyImage, restore.ImageWanted{Any: true})
}
