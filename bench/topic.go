package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// standardPartitions is the width of the topics that rates and latencies are measured on.
const standardPartitions = 12

// A topic belongs to one trial.
type topic struct {
	cluster    *cluster
	name       string
	partitions int32
	// acknowledged must be told of every record that the cluster acknowledges.
	acknowledged tally
}

// createTopic asks until the cluster has created a topic with a replica on every broker.
func (c *cluster) createTopic(ctx context.Context, partitions int32) (*topic, error) {
	return c.createTopicWith(ctx, partitions, nil)
}

func (c *cluster) createTopicWith(ctx context.Context, partitions int32, settings map[string]*string) (*topic, error) {
	c.topics++
	t := &topic{cluster: c, name: topicName(c.topics), partitions: partitions}
	return t, retry(ctx, "a topic to be created", func() error {
		_, err := kadm.NewClient(c.admin).CreateTopic(ctx, partitions, int16(len(c.brokers)), settings, t.name)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return nil // the answer to an earlier attempt was lost
		}
		return err
	})
}

const topicPrefix = "bench"

func topicName(number int) string { return fmt.Sprint(topicPrefix, number) }

// deleteTopics keeps one workload's partitions from burdening the next, which idle ones do in Kafka.
func (c *cluster) deleteTopics(ctx context.Context) error {
	for ; c.deleted < c.topics; c.deleted++ {
		name := topicName(c.deleted + 1)
		if _, err := kadm.NewClient(c.admin).DeleteTopic(ctx, name); err != nil {
			return fmt.Errorf("deleting %s: %w", name, err)
		}
		err := retry(ctx, "the brokers to give up "+name, func() error {
			for _, broker := range c.brokers {
				if _, err := os.Stat(filepath.Join(broker.DataDir, name+"-0")); !errors.Is(err, fs.ErrNotExist) {
					return fmt.Errorf("%v still has its folder", broker)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readyTopic creates a topic and waits until every broker knows of it.
func (c *cluster) readyTopic(ctx context.Context, partitions int32) (*topic, error) {
	t, err := c.createTopic(ctx, partitions)
	if err != nil {
		return nil, err
	}
	return t, t.awaitFullISR(ctx)
}

// awaitFullISR waits until each broker says that every partition has a leader and all its replicas
// in sync. Asking them all rules out an answer from before a failure.
func (t *topic) awaitFullISR(ctx context.Context) error {
	for _, broker := range t.cluster.brokers {
		err := retry(ctx, fmt.Sprintf("broker %d to list a full ISR", broker.ID), func() error {
			partitions, err := t.describe(ctx, broker)
			for _, p := range partitions {
				if p.Leader < 0 || len(p.ISR) < len(t.cluster.brokers) {
					return fmt.Errorf("%s-%d has leader %d and ISR %v", t.name, p.Partition, p.Leader, p.ISR)
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// firstLeader is the broker that leads the topic's first partition.
func (t *topic) firstLeader(ctx context.Context) (*node, error) {
	partitions, err := t.describe(ctx, t.cluster.brokers[0])
	if err != nil {
		return nil, err
	}
	return t.cluster.node(partitions[0].Leader)
}

func (t *topic) describe(ctx context.Context, broker *node) ([]kmsg.MetadataResponseTopicPartition, error) {
	wanted := kmsg.NewMetadataRequestTopic()
	wanted.Topic = &t.name
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = append(request.Topics, wanted)
	response, err := request.RequestWith(ctx, t.cluster.connection(broker))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != int(t.partitions) {
		return nil, fmt.Errorf("broker %d does not list the %d partitions of %s", broker.ID, t.partitions, t.name)
	}
	return response.Topics[0].Partitions, nil
}
