package server

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/txn"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// A stateTopic is where coordinators keep their state. It is created when a client first looks for one.
type stateTopic struct {
	name       string
	users      string // who lacks a coordinator without it
	partitions int32
	replicas   int
	// replicasSetting is the name under which replicas is set.
	replicasSetting string
	settings        map[string]string

	created   chan struct{}
	once      sync.Once
	shortages rate.Sometimes
}

func offsetsTopic(c *config.Config) *stateTopic {
	return &stateTopic{
		name: group.Topic, users: "consumer groups", partitions: int32(config.OffsetsTopicNumPartitions.Get(c)),
		replicas: config.OffsetsTopicReplicationFactor.Get(c), replicasSetting: config.OffsetsTopicReplicationFactor.Name,
		settings: map[string]string{
			"cleanup.policy":   "compact",
			"compression.type": "producer",
			"segment.bytes":    strconv.Itoa(config.OffsetsTopicSegmentBytes.Get(c)),
		},
		created: make(chan struct{}), shortages: rate.Sometimes{Interval: time.Minute},
	}
}

func transactionTopic(c *config.Config) *stateTopic {
	return &stateTopic{
		name: txn.Topic, users: "transactions", partitions: int32(config.TransactionLogNumPartitions.Get(c)),
		replicas: config.TransactionLogReplicationFactor.Get(c), replicasSetting: config.TransactionLogReplicationFactor.Name,
		settings: map[string]string{
			"cleanup.policy":                 "compact",
			"compression.type":               "uncompressed",
			"min.insync.replicas":            strconv.Itoa(config.TransactionLogMinISR.Get(c)),
			"segment.bytes":                  strconv.Itoa(config.TransactionLogSegmentBytes.Get(c)),
			"unclean.leader.election.enable": "false",
		},
		created: make(chan struct{}), shortages: rate.Sometimes{Interval: time.Minute},
	}
}

// stateTopic returns nil for the name of any other topic.
func (b *Broker) stateTopic(name string) *stateTopic {
	switch name {
	case b.offsets.name:
		return b.offsets
	case b.transactionState.name:
		return b.transactionState
	}
	return nil
}

// Publish tells those who wait for the topic that it exists.
func (t *stateTopic) Publish(img *metadata.Image, _ metadata.Delta) {
	if img.Topic(t.name) != nil {
		t.once.Do(func() { close(t.created) })
	}
}

func (t *stateTopic) request() kmsg.CreateTopicsRequestTopic {
	req := kmsg.CreateTopicsRequestTopic{Topic: t.name, NumPartitions: t.partitions, ReplicationFactor: int16(t.replicas)}
	for _, name := range slices.Sorted(maps.Keys(t.settings)) {
		req.Configs = append(req.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: new(t.settings[name])})
	}
	return req
}

// needStateTopic has the topic created if it is missing, in the name of the broker and not of a client, and waits briefly for that.
func (b *Broker) needStateTopic(t *stateTopic) error {
	img := b.image.Load()
	if img.Topic(t.name) != nil {
		return nil
	}
	if err := b.checkReplicas(img, t); err != nil {
		return err
	}
	b.createInBackground(nil, []string{t.name})
	select {
	case <-t.created:
	case <-time.After(creationWait):
	}
	return nil
}

// checkReplicas explains what otherwise looks like a client that hangs.
func (b *Broker) checkReplicas(img *metadata.Image, t *stateTopic) error {
	live := 0
	for broker := range img.Brokers() {
		if broker.Active() {
			live++
		}
	}
	if live >= t.replicas {
		return nil
	}
	err := wire.Errorf(kerr.CoordinatorNotAvailable, "%s cannot be created: %s is %d, but the live brokers number %d; "+
		"start more brokers, or set %s=%d in each broker's file", t.name, t.replicasSetting, t.replicas, live, t.replicasSetting, max(live, 1))
	t.shortages.Do(func() { b.log.Warn(t.users+" have no coordinator", "error", err) })
	return err
}
