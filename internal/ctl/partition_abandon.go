package ctl

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// abandonment is the records that no replica can supply, and its JSON.
type abandonment struct {
	Applied bool        `json:"applied"`
	Ranges  []lostRange `json:"ranges"`
}

type lostRange struct {
	topicPartition
	First  int64   `json:"firstOffset"`
	Last   int64   `json:"lastOffset"`
	Silent []int32 `json:"silentBrokers,omitempty"`
}

func partitionAbandonCommand() *cobra.Command {
	var conn connection
	var topics []string
	var asked wire.Abandonment
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "abandon --topic TOPIC",
		Short: "Give up damaged records that no replica can supply",
		Long: `Give up the damaged records of which no replica has a good copy, so that consumers, coordinators and new replicas can get
past them. Their offsets become a gap, as compaction leaves, and all other records stay. It works on any topic.

Without --yes, kctl only lists the offsets. It refuses while a replica that may have them does not answer.`,
		Example: `  kctl partition abandon --topic orders
  kctl partition abandon --topic __consumer_offsets:7 --yes`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			chosen, err := parseSelection(topics)
			if err != nil {
				return err
			}
			result := abandonment{Applied: asked.Apply, Ranges: []lostRange{}}
			err = conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error { return result.run(ctx, a, chosen, asked) })
			if !result.Applied && len(result.Ranges) > 0 {
				defer invite(cmd, "give those records up")
			}
			switch {
			case err != nil && len(result.Ranges) == 0:
				return err
			case asJSON:
				return errors.Join(err, writeJSON(cmd.OutOrStdout(), result))
			}
			result.write(cmd)
			return err
		},
	}
	cmd.Flags().StringArrayVarP(&topics, "topic", "t", nil, "look at `TOPIC[:PARTITION,...]`; may be repeated")
	yesFlag(cmd, &asked.Apply, "give the records up")
	cmd.Flags().BoolVar(&asked.Force, "force", false, "do not wait for replicas that do not answer")
	demand(cmd, atLeastOne, "topic")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

func (r *abandonment) run(ctx context.Context, a admin, chosen selection, asked wire.Abandonment) error {
	topics, err := a.describeSelection(ctx, chosen)
	if err != nil {
		return err
	}
	brokers, err := a.ListBrokers(ctx)
	if err != nil {
		return err
	}
	leaders := map[int32]*peer.Client{}
	for _, b := range brokers {
		leaders[b.NodeID] = dialerOf(ctx).Client(hostPort(b.Host, int(b.Port)))
		defer leaders[b.NodeID].Close()
	}
	for _, t := range topics {
		for _, p := range t.Partitions {
			if p.Leader == nil || leaders[*p.Leader] == nil {
				return fmt.Errorf("%s-%d has no leader; see `kctl cluster health`", t.Name, p.Partition)
			}
			asked.Topic, asked.Partition = t.Name, p.Partition
			if err := r.ask(ctx, leaders[*p.Leader], asked); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *abandonment) ask(ctx context.Context, leader *peer.Client, asked wire.Abandonment) error {
	lost, err := peer.Ask(ctx, leader, wire.AbandonDamage, asked)
	if errors.Is(err, kerr.ReplicaNotAvailable) {
		return fmt.Errorf("%w; bring them back, or pass --force", err)
	}
	for _, l := range lost {
		r.Ranges = append(r.Ranges, lostRange{topicPartition{l.Topic, l.Partition}, l.From, l.To - 1, l.Silent})
	}
	return err
}

func (r *abandonment) write(cmd *cobra.Command) {
	verb := "No good copy of"
	if r.Applied {
		verb = "Gave up"
	}
	for _, l := range r.Ranges {
		caveat := ""
		if len(l.Silent) > 0 {
			caveat = fmt.Sprintf(" There is no answer from %s.", nameNodes(l.Silent))
		}
		say(cmd.OutOrStdout(), "%s offsets %d to %d of %s-%d.%s", verb, l.First, l.Last, l.Topic, l.Partition, caveat)
	}
	if len(r.Ranges) == 0 {
		say(cmd.OutOrStdout(), "The leaders of those partitions know of no records that cannot be repaired.")
	}
}
