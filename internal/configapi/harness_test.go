package configapi_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/configapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
	"github.com/kontiki-log/kontiki/kontikitest"
)

type (
	resource = configapi.Resource
	change   = kmsg.IncrementalAlterConfigsRequestResource
)

var clusterDefault = broker("")

func topic(name string) resource { return resource{Type: configapi.Topic, Name: name} }
func broker(id string) resource  { return resource{Type: configapi.Broker, Name: id} }
func group(name string) resource { return resource{Type: configapi.Group, Name: name} }
func loggers(id string) resource {
	return resource{Type: kmsg.ConfigResourceTypeBrokerLogger, Name: id}
}

// edit reads name=value as SET, and a first !, +, - or ? as DELETE, APPEND, SUBTRACT or an unknown operation.
func edit(r resource, edits ...string) change {
	c := change{ResourceType: r.Type, ResourceName: r.Name}
	for _, text := range edits {
		name, value, hasValue := strings.Cut(strings.TrimLeft(text, "!+-?"), "=")
		e := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOp(strings.IndexByte("!+-?", text[0]) + 1)}
		if hasValue {
			e.Value = &value
		}
		c.Configs = append(c.Configs, e)
	}
	return c
}

type cluster struct {
	*kontikitest.Cluster
	t   *testing.T
	ctx context.Context
}

func start(t *testing.T, o kontikitest.Options) cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return cluster{kontikitest.Start(t, o), t, ctx}
}

// ask sends req, at its version, to one broker or controller.
func (c cluster) ask(node int, req kmsg.Request) kmsg.Response {
	c.t.Helper()
	addresses, i := c.BootstrapServers(), node-1
	if node > 100 {
		addresses, i = c.BootstrapControllers(), node-101
	}
	conn, err := wiretest.Dial(addresses[i])
	if err != nil {
		c.t.Fatal(err)
	}
	defer conn.Close()
	resp, err := conn.Do(req)
	if err != nil {
		c.t.Fatal(err)
	}
	return resp
}

func (c cluster) alter(node int, changes ...change) (results []error) {
	c.t.Helper()
	for _, r := range c.ask(node, &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: changes}).(*kmsg.IncrementalAlterConfigsResponse).Resources {
		results = append(results, wire.ErrorFor(r.ErrorCode, r.ErrorMessage))
	}
	return results
}

// set makes one change through a broker, and waits until that broker reports it.
func (c cluster) set(node int, r resource, text string) {
	c.t.Helper()
	if err := c.alter(node, edit(r, text))[0]; err != nil {
		c.t.Fatal(err)
	}
	if name, value, ok := strings.Cut(text, "="); ok {
		c.await(text, func() bool { return c.value(node, r, name) == value })
	}
}

func (c cluster) describe(node int, r resource, name string) (none kmsg.DescribeConfigsResponseResourceConfig) {
	c.t.Helper()
	resp := c.ask(node, &kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: r.Type, ResourceName: r.Name, ConfigNames: []string{name}},
	}}).(*kmsg.DescribeConfigsResponse).Resources[0]
	if len(resp.Configs) == 0 {
		return none
	}
	return resp.Configs[0]
}

func (c cluster) value(node int, r resource, name string) string {
	c.t.Helper()
	if value := c.describe(node, r, name).Value; value != nil {
		return *value
	}
	return "null"
}

func (c cluster) await(what string, holds func() bool) {
	c.t.Helper()
	for !holds() {
		select {
		case <-c.ctx.Done():
			c.t.Fatalf("still waiting for %s", what)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// create makes a topic of one partition, and waits until its leader knows of it.
func (c cluster) create(name string, replicas ...int32) {
	c.t.Helper()
	result := c.ask(1, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}}).(*kmsg.CreateTopicsResponse).Topics[0]
	if err := wire.ErrorFor(result.ErrorCode, result.ErrorMessage); err != nil {
		c.t.Fatal(err)
	}
	c.await(name, func() bool { return c.partition(int(replicas[0]), name).LeaderID == replicas[0] })
}

func (c cluster) partition(node int, name string) (none kmsg.DescribeTopicPartitionsResponseTopicPartition) {
	c.t.Helper()
	partitions := c.ask(node, &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 1, Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: name}}}).(*kmsg.DescribeTopicPartitionsResponse).Topics[0].Partitions
	if len(partitions) == 0 {
		return none
	}
	return partitions[0]
}

func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.BootstrapServers()...), kgo.MetadataMinAge(20*time.Millisecond))...)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(client.Close)
	return client
}

func (c cluster) admin() *kadm.Client { return kadm.NewClient(c.client()) }

// produce sends one record of some size to a broker with acks=all, once.
func (c cluster) produce(node int, name string, size int) error {
	c.t.Helper()
	records := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, size)})
	result := c.ask(node, &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}},
	}}}).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	return wire.ErrorFor(result.ErrorCode, result.ErrorMessage)
}

func wantError(t *testing.T, got error, want *kerr.Error, text string) {
	t.Helper()
	if !errors.Is(got, want) || !strings.Contains(got.Error(), text) {
		t.Errorf("got %v, want %s with %q", got, want.Message, text)
	}
}
