package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

func diskCommand() *cobra.Command {
	return noun("disk", "List log directories, and move replicas between them",
		diskListCommand(),
		diskMoveCommand(),
	)
}

// logDir is one log directory, and its JSON.
type logDir struct {
	Broker int32  `json:"broker"`
	Path   string `json:"path"`
	State  string `json:"state"`
	// TotalBytes and UsableBytes are -1 if they are not known.
	TotalBytes  int64        `json:"totalBytes"`
	UsableBytes int64        `json:"usableBytes"`
	Replicas    []dirReplica `json:"replicas"`
}

// MarshalJSON gives null for a size that is not known.
func (d logDir) MarshalJSON() ([]byte, error) {
	type plain logDir
	return json.Marshal(struct {
		plain
		TotalBytes  *int64 `json:"totalBytes"`
		UsableBytes *int64 `json:"usableBytes"`
	}{plain(d), ifKnown(d.TotalBytes), ifKnown(d.UsableBytes)})
}

func ifKnown(bytes int64) *int64 {
	if bytes < 0 {
		return nil
	}
	return &bytes
}

const (
	dirOnline   = "online"
	dirCordoned = "cordoned"
	dirOffline  = "offline"
)

// dirReplica is a replica in a directory or, if Arriving, the copy of one that is moving there.
type dirReplica struct {
	topicPartition
	Bytes    int64 `json:"bytes"`
	Arriving bool  `json:"arriving,omitempty"`
}

func (a admin) logDirs(ctx context.Context, broker int32) ([]logDir, error) {
	resp, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, a.raw.Broker(int(broker)))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("asking broker %d: %w", broker, err)
	}
	var dirs []logDir
	for _, d := range resp.Dirs {
		dir := logDir{Broker: broker, Path: d.Dir, State: dirOnline, TotalBytes: d.TotalBytes, UsableBytes: d.UsableBytes, Replicas: []dirReplica{}}
		if d.ErrorCode != 0 {
			dir.State = dirOffline
		} else if d.IsCordoned {
			dir.State = dirCordoned
		}
		for _, t := range d.Topics {
			for _, p := range t.Partitions {
				dir.Replicas = append(dir.Replicas, dirReplica{topicPartition{t.Topic, p.Partition}, p.Size, p.IsFuture})
			}
		}
		slices.SortFunc(dir.Replicas, func(a, b dirReplica) int { return a.compare(b.topicPartition) })
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

// checkServing refuses a broker that cannot be asked.
func checkServing(live map[int32]bool, id int32) error {
	if err := checkRegistered(live, id); err != nil {
		return err
	}
	if !live[id] {
		return fmt.Errorf("broker %d is down, and only it knows its directories", id)
	}
	return nil
}

func diskListCommand() *cobra.Command {
	var conn connection
	var brokers []int32
	var asJSON, replicas bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the brokers' log directories",
		Long: `List the log directories of the brokers that run. A directory is online, cordoned, or offline after a failure.

SIZE counts the batches of its replicas; FREE and CAPACITY are those of its file system. ARRIVING counts the replicas that are
being moved to it from another directory.`,
		Example: `  kctl disk list
  kctl disk list --broker 2 --per-replica`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
				ctx, cancel := context.WithTimeout(ctx, conn.timeout-conn.patience())
				defer cancel()
				dirs, err := a.allLogDirs(ctx, cmd, brokers)
				switch {
				case len(dirs) == 0:
					return err
				case asJSON:
					return errors.Join(err, writeJSON(cmd.OutOrStdout(), dirs))
				case replicas:
					return errors.Join(err, dirReplicaTable(dirs).write(cmd.OutOrStdout()))
				}
				return errors.Join(err, logDirTable(dirs).write(cmd.OutOrStdout()))
			})
		},
	}
	cmd.Flags().Int32SliceVar(&brokers, "broker", nil, "ask only these brokers, as `ID,...`")
	cmd.Flags().BoolVar(&replicas, "per-replica", false, "list each replica with its directory")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

// allLogDirs returns what the brokers that answer say, even with an error. With none named, it asks all that are live.
func (a admin) allLogDirs(ctx context.Context, cmd *cobra.Command, named []int32) ([]logDir, error) {
	live, err := a.registeredBrokers(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range named {
		if err := checkServing(live, id); err != nil {
			return nil, err
		}
	}
	ids := slices.Sorted(maps.Keys(live))
	answers := make([][]logDir, len(ids))
	var asking errgroup.Group
	for i, id := range ids {
		switch {
		case len(named) > 0 && !slices.Contains(named, id):
		case !live[id]:
			say(cmd.ErrOrStderr(), "Broker %d is down, and is left out.", id)
		default:
			asking.Go(func() (err error) {
				answers[i], err = a.logDirs(ctx, id)
				return err
			})
		}
	}
	err = asking.Wait()
	return slices.Concat(answers...), err
}

func logDirTable(dirs []logDir) table {
	size := func(bytes int64) any { return sizeOrAbsent(ifKnown(bytes)) }
	rows := table{{"BROKER", "DIRECTORY", "STATE", "REPLICAS", "ARRIVING", "SIZE", "FREE", "CAPACITY"}}
	for _, d := range dirs {
		if d.State == dirOffline {
			rows = append(rows, []any{d.Broker, d.Path, d.State, absent, absent, absent, absent, absent})
			continue
		}
		var stored int64
		arriving := 0
		for _, r := range d.Replicas {
			if stored += r.Bytes; r.Arriving {
				arriving++
			}
		}
		rows = append(rows, []any{d.Broker, d.Path, d.State, len(d.Replicas) - arriving, arriving, size(stored), size(d.UsableBytes), size(d.TotalBytes)})
	}
	return rows
}

func dirReplicaTable(dirs []logDir) table {
	rows := table{{"BROKER", "DIRECTORY", "TOPIC", "PARTITION", "SIZE", "STATE"}}
	for _, d := range dirs {
		for _, r := range d.Replicas {
			state := dirOnline
			if r.Arriving {
				state = "arriving"
			}
			rows = append(rows, []any{d.Broker, d.Path, r.Topic, r.Partition, vfs.Bytes(r.Bytes).String(), state})
		}
	}
	return rows
}
