package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// dirMove is the replicas of one broker that are to be in one of its directories.
type dirMove struct {
	Broker   int32            `json:"broker"`
	To       string           `json:"to"`
	Replicas []topicPartition `json:"replicas"`
	// Arrived says that all of them are there.
	Arrived bool `json:"arrived"`
}

func diskMoveCommand() *cobra.Command {
	var conn connection
	var m dirMove
	var topics []string
	var from string
	var wait, asJSON bool
	cmd := &cobra.Command{
		Use:   "move --broker ID (--topic TOPIC | --from DIR) --to DIR",
		Short: "Move replicas to another directory of their broker",
		Long: `Move a broker's replicas to another of its log directories: those of some topics, all those in one directory, or both.
They stay in service, and the broker carries on after kctl exits and after a restart. To cancel, move them to where they are.

The broker setting replica.alter.log.dirs.io.max.bytes.per.second limits the rate.`,
		Example: `  kctl disk move --broker 2 --topic orders:0,3 --to /disk2/kontiki
  kctl disk move --broker 2 --from /disk1/kontiki --to /disk2/kontiki --wait`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			chosen, err := parseSelection(topics)
			if err != nil {
				return err
			}
			err = conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
				if err := m.choose(ctx, a, chosen, from); err != nil {
					return err
				}
				if err := m.start(ctx, a); err != nil {
					return err
				}
				return m.look(ctx, a)
			})
			for err == nil && wait && !m.Arrived {
				if !pause(cmd.Context()) {
					return errors.New("interrupted; the move goes on")
				}
				err = conn.withAdmin(cmd.Context(), m.look)
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				return writeJSON(cmd.OutOrStdout(), m)
			case m.Arrived:
				say(cmd.OutOrStdout(), "Broker %d has %s in %s.", m.Broker, count(len(m.Replicas), "chosen replica"), m.To)
			default:
				say(cmd.OutOrStdout(), "Broker %d is moving %s to %s; `kctl disk list` shows how far it is.", m.Broker, count(len(m.Replicas), "replica"), m.To)
			}
			return nil
		},
	}
	cmd.Flags().Int32Var(&m.Broker, "broker", 0, "the broker's `ID`")
	cmd.Flags().StringArrayVarP(&topics, "topic", "t", nil, "move the replicas of `TOPIC[:PARTITION,...]`; may be repeated")
	cmd.Flags().StringVar(&from, "from", "", "move the replicas in this `DIR`")
	cmd.Flags().StringVar(&m.To, "to", "", "the `DIR` to move them to, one of the broker's log.dirs")
	cmd.Flags().BoolVar(&wait, "wait", false, "return once they have arrived")
	demand(cmd, atLeastOne, "topic", "from")
	demand(cmd, atLeastOne, "broker")
	demand(cmd, atLeastOne, "to")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

// findDir returns the directory at a path, unless it is offline.
func findDir(dirs []logDir, path string) (logDir, error) {
	var paths []string
	for _, d := range dirs {
		if paths = append(paths, d.Path); d.Path != filepath.Clean(path) {
			continue
		}
		if d.State == dirOffline {
			return d, fmt.Errorf("%s of broker %d is offline; `kctl cluster health` says what to do", d.Path, d.Broker)
		}
		return d, nil
	}
	return logDir{}, fmt.Errorf("%q is not a log directory of that broker, which has %s", path, strings.Join(paths, ", "))
}

// choose finds the replicas, and refuses a selection that names one that the broker lacks.
func (m *dirMove) choose(ctx context.Context, a admin, chosen selection, from string) error {
	live, err := a.registeredBrokers(ctx)
	if err == nil {
		err = checkServing(live, m.Broker)
	}
	if err != nil {
		return err
	}
	dirs, err := a.logDirs(ctx, m.Broker)
	if err != nil {
		return err
	}
	to, err := findDir(dirs, m.To)
	if m.To = to.Path; err != nil {
		return err
	}
	place := fmt.Sprintf("broker %d", m.Broker)
	if from != "" {
		source, err := findDir(dirs, from)
		if dirs, place = []logDir{source}, source.Path; err != nil {
			return err
		}
	}
	m.Replicas = []topicPartition{}
	for _, d := range dirs {
		for _, r := range d.Replicas {
			if !r.Arriving && (len(chosen) == 0 || chosen.has(r.topicPartition)) {
				m.Replicas = append(m.Replicas, r.topicPartition)
			}
		}
	}
	slices.SortFunc(m.Replicas, topicPartition.compare)
	return m.checkCovers(chosen, place)
}

func (m *dirMove) checkCovers(chosen selection, place string) error {
	for _, topic := range slices.Sorted(maps.Keys(chosen)) {
		if !slices.ContainsFunc(m.Replicas, func(p topicPartition) bool { return p.Topic == topic }) && chosen[topic] == nil {
			return fmt.Errorf("%s has no replica of topic %q online; see `kctl disk list --per-replica`", place, topic)
		}
		for _, index := range chosen[topic] {
			if !slices.Contains(m.Replicas, topicPartition{topic, index}) {
				return fmt.Errorf("%s has no replica of %s-%d online; see `kctl disk list --per-replica`", place, topic, index)
			}
		}
	}
	return nil
}

var dirMoveRefusals = map[int16]string{
	kerr.InvalidReplicaAssignment.Code: "the directory is cordoned",
	kerr.KafkaStorageError.Code:        "the directory has no room for it, or a disk has failed",
}

func (m *dirMove) start(ctx context.Context, a admin) error {
	dir := kmsg.AlterReplicaLogDirsRequestDir{Dir: m.To}
	for _, p := range m.Replicas {
		dir.Topics = append(dir.Topics, kmsg.AlterReplicaLogDirsRequestDirTopic{Topic: p.Topic, Partitions: []int32{p.Partition}})
	}
	req := &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{dir}}
	resp, err := req.RequestWith(ctx, a.raw.Broker(int(m.Broker)))
	if err != nil {
		return err
	}
	var refused []string
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if p.ErrorCode != 0 {
				reason := cmp.Or(dirMoveRefusals[p.ErrorCode], kerr.ErrorForCode(p.ErrorCode).Error())
				refused = append(refused, fmt.Sprintf("%s-%d: %s", t.Topic, p.Partition, reason))
			}
		}
	}
	if len(refused) > 0 {
		return fmt.Errorf("broker %d refused to move %d of %s to %s, such as %s", m.Broker, len(refused), count(len(m.Replicas), "replica"), m.To, refused[0])
	}
	return nil
}

// look sets Arrived, and fails if a replica is neither there nor on its way.
func (m *dirMove) look(ctx context.Context, a admin) error {
	dirs, err := a.logDirs(ctx, m.Broker)
	if err != nil {
		return err
	}
	to, err := findDir(dirs, m.To)
	if err != nil {
		return err
	}
	arriving := map[topicPartition]bool{}
	for _, r := range to.Replicas {
		arriving[r.topicPartition] = r.Arriving
	}
	m.Arrived = true
	for _, p := range m.Replicas {
		onItsWay, known := arriving[p]
		if !known {
			return fmt.Errorf("the move of %s-%d was cancelled or has failed; the log of broker %d says why it failed", p.Topic, p.Partition, m.Broker)
		}
		m.Arrived = m.Arrived && !onItsWay
	}
	return nil
}
