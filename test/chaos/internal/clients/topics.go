package clients

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/chaos/internal/wait"
)

const (
	plainTopic     = "plain"
	flushedTopic   = "flushed"
	compactedTopic = "compacted"
	ordersTopic    = "orders" // Written in transactions.
	copiesTopic    = "copies" // The orders, copied exactly once.

	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"

	partitions = 3
)

// topics names the topics that a Load creates.
func topics() []string {
	return []string{plainTopic, flushedTopic, compactedTopic, ordersTopic, copiesTopic}
}

func logOf(topic string, partition int32) history.LogID {
	return history.LogID(int32(slices.Index(topics(), topic))*partitions + partition)
}

func (l *Load) logsOf(topics ...string) (ids []history.LogID) {
	for id, log := range l.logs {
		if slices.Contains(topics, log.Topic) {
			ids = append(ids, history.LogID(id))
		}
	}
	return ids
}

// createTopics makes segments small, so that faults meet rolls and compaction.
func (l *Load) createTopics(ctx context.Context) error {
	client, err := kgo.NewClient(l.optionsAs(ctx, devcluster.Admin, "setup")...)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	for _, topic := range topics() {
		log := history.Log{Topic: topic, Compacted: topic == compactedTopic, Tiered: l.tiers(topic)}
		settings := map[string]*string{"min.insync.replicas": new("2"), "internal.segment.bytes": new("300000"), "retention.ms": new("-1")}
		if topic == flushedTopic {
			settings["flush.messages"] = new("1")
		}
		if log.Tiered {
			maps.Copy(settings, tierSettings)
		}
		if log.Compacted {
			settings["cleanup.policy"], settings["segment.ms"], settings["min.cleanable.dirty.ratio"] = new("compact"), new("5000"), new("0.01")
			settings["file.delete.delay.ms"] = new("1000")
		}
		if err := retry(ctx, "creating "+topic, func() error {
			_, err := admin.CreateTopic(ctx, partitions, 3, settings, topic)
			if errors.Is(err, kerr.TopicAlreadyExists) { // An earlier attempt timed out, and went through.
				return nil
			}
			return err
		}); err != nil {
			return err
		}
		for log.Partition = range int32(partitions) {
			l.logs = append(l.logs, log)
		}
	}
	return retry(ctx, "setting up the coordinators' topics", func() error { return setUpCoordinators(ctx, admin) })
}

func setUpCoordinators(ctx context.Context, admin *kadm.Client) error {
	// Asking for a coordinator creates its topic.
	if err := errors.Join(admin.FindGroupCoordinators(ctx, "setup").Error(), admin.FindTxnCoordinators(ctx, "setup").Error()); err != nil {
		return err
	}
	settings := []kadm.AlterConfig{{Name: "min.insync.replicas", Value: new("2")}, {Name: "segment.ms", Value: new("20000")}}
	altered, err := admin.AlterTopicConfigs(ctx, settings, offsetsTopic, transactionsTopic)
	for _, topic := range altered {
		err = errors.Join(err, topic.Err)
	}
	return err
}

// retry returns the last error that attempt gave before ctx ended, if it never succeeds.
func retry(ctx context.Context, what string, attempt func() error) error {
	if err := wait.Insist(ctx, func(context.Context) error { return attempt() }); err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
