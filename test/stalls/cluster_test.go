// Package stalls_test runs whole brokers in this process, with links that swallow
// bytes and disks that do not return, under a real client's load.
package stalls_test

import (
	"context"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum"
	"github.com/kontiki-log/kontiki/server"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

const (
	topic      = "orders"
	partitions = 2
	controller = 101
	forever    = "3600000"
)

type properties = map[string]string

// cluster is a controller and brokers 1 to 3. Broker 1 is the preferred leader of every partition.
type cluster struct {
	t         *testing.T
	ctx       context.Context
	nodes     map[int32]devcluster.Node
	brokers   map[int32]*server.Broker
	disks     map[int32]*faultfs.FS
	log       *os.File
	load      *workload.Load
	addresses []string

	mu   sync.Mutex
	down func(from, to int32) bool
}

// start leaves no timeout that could stand in for the one under test. first is for broker 1 alone.
func start(t *testing.T, settings, first properties) *cluster {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	c := &cluster{t: t, ctx: ctx, nodes: map[int32]devcluster.Node{}, brokers: map[int32]*server.Broker{}, disks: map[int32]*faultfs.FS{}}
	host, release, err := devcluster.ReserveHost()
	c.must(err)
	t.Cleanup(release)
	layout := devcluster.Layout{Dir: t.TempDir(), Host: host, Controllers: 1, Brokers: 3, Properties: properties{
		"broker.session.timeout.ms": forever, "replica.lag.time.max.ms": forever, "kontiki.leader.unreachable.timeout.ms": forever,
		"broker.heartbeat.interval.ms": "100", "replica.fetch.wait.max.ms": "100", "offsets.topic.num.partitions": "3",
	}}
	maps.Copy(layout.Properties, settings)
	c.must(layout.Format(metadata.NewUUID().String()))
	for _, node := range layout.Nodes() {
		c.nodes[node.ID] = node
	}
	maps.Copy(c.nodes[1].Properties, first)
	c.log, err = os.Create(filepath.Join(layout.Dir, "log"))
	c.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("\n" + c.logged())
		}
		c.log.Close()
	})

	cfg, err := c.nodes[controller].Config()
	c.must(err)
	voter, err := quorum.Start(quorum.Options{Config: cfg, Logger: c.logger(controller)})
	c.must(err)
	t.Cleanup(func() { _ = voter.Shutdown(ctx) }) // The test is over.
	for id := int32(1); id <= 3; id++ {
		c.must(c.startBroker(id))
	}
	c.addresses = layout.Bootstrap()
	c.must(devcluster.AwaitBrokers(ctx, c.addresses, 3))
	c.startLoad()
	return c
}

func (c *cluster) startLoad() {
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: topic, NumPartitions: -1, ReplicationFactor: -1}}
	for i := range int32(partitions) {
		create.Topics[0].ReplicaAssignment = append(create.Topics[0].ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: []int32{1, 2 + i, 3 - i}})
	}
	c.ask(2, create)
	c.awaitPartitions("the topic", func(p partition) bool { return p.Leader == 1 })
	var err error
	c.load, err = workload.Start(workload.Options{Bootstrap: c.addresses, Topic: topic, Partitions: partitions})
	c.must(err)
	c.t.Cleanup(c.load.Close)
	c.must(c.load.StartProducers(kgo.NoCompression()))
	c.must(c.load.AwaitProgress(c.ctx))
}

func (c *cluster) logger(id int32) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: c.nodes[id].String(), Output: c.log})
}

func (c *cluster) logged() string {
	text, err := os.ReadFile(c.log.Name())
	c.must(err)
	return string(text)
}

func (c *cluster) startBroker(id int32) error {
	cfg, err := c.nodes[id].Config()
	c.must(err)
	disk, err := faultfs.New(c.nodes[id].DataDir)
	if err != nil {
		return err
	}
	broker, err := server.Start(server.Options{Config: cfg, Logger: c.logger(id), FS: disk, Connect: c.connector(id)})
	if err != nil {
		return err
	}
	c.brokers[id], c.disks[id] = broker, disk
	c.t.Cleanup(func() { _ = broker.Shutdown(c.ctx) }) // The test is over, and so there is no handover.
	return nil
}

// cut says whose connections to whom carry nothing. nil heals them all.
func (c *cluster) cut(down func(from, to int32) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = down
}

func (c *cluster) isDown(from int32, address string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for to, node := range c.nodes {
		if node.Address == address {
			return c.down != nil && c.down(from, to)
		}
	}
	return false
}

func (c *cluster) connector(from int32) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		open, closed := context.WithCancel(context.Background())
		return &link{conn, func() bool { return c.isDown(from, address) }, open, closed}, nil
	}
}

// link holds back what is written while it is down, as TCP does.
type link struct {
	net.Conn
	down   func() bool
	open   context.Context
	closed context.CancelFunc
}

func (l *link) Write(p []byte) (int, error) {
	for l.down() && pause.For(l.open, pollInterval, nil) {
		continue
	}
	return l.Conn.Write(p)
}

func (l *link) Close() error {
	defer l.closed()
	return l.Conn.Close()
}

const pollInterval = 10 * time.Millisecond

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	for !holds() {
		if !pause.For(c.ctx, pollInterval, nil) {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c *cluster) awaitLog(text string) {
	c.t.Helper()
	c.await("the log to say "+text, func() bool { return strings.Contains(c.logged(), text) })
}

func (c *cluster) ask(id int32, req kmsg.Request) kmsg.Response {
	c.t.Helper()
	client := peer.Dialer{Timeout: time.Minute}.Client(c.nodes[id].Address)
	defer client.Close()
	resp, err := client.Do(c.ctx, req)
	c.must(err)
	return resp
}

type partition = kmsg.MetadataResponseTopicPartition

// partitions are as one broker sees them.
func (c *cluster) partitions(broker int32) []partition {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(topic)}}
	return c.ask(broker, req).(*kmsg.MetadataResponse).Topics[0].Partitions
}

// awaitPartitions waits until brokers 2 and 3 both see it.
func (c *cluster) awaitPartitions(what string, holds func(partition) bool) {
	c.t.Helper()
	c.await(what, func() bool {
		all := append(c.partitions(2), c.partitions(3)...)
		return len(all) == 2*partitions && !slices.ContainsFunc(all, func(p partition) bool { return !holds(p) })
	})
}

// awaitSuccessors waits until writes go on under other leaders than broker 1.
func (c *cluster) awaitSuccessors() {
	c.t.Helper()
	c.awaitPartitions("other leaders", func(p partition) bool { return p.Leader > 1 })
	c.must(c.load.AwaitProgress(c.ctx))
}

// verify waits for broker 1 to lead again, so that its own log is what is read back.
func (c *cluster) verify() {
	c.t.Helper()
	c.awaitPartitions("broker 1 to lead again", func(p partition) bool { return p.Leader == 1 && len(p.ISR) == 3 })
	c.must(c.load.AwaitProgress(c.ctx))
	history, err := c.load.ReadBack(c.ctx)
	c.must(err)
	for _, fault := range workload.Check(history) {
		c.t.Error(fault)
	}
}
