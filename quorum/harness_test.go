package quorum

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	clusterID = "q1Sh-9_ISia_zwGINzRvyQ"
	// patience bounds every wait. A timeout of forever is one that a test never sees.
	patience = 30 * time.Second
	forever  = "3600000"
)

type properties = map[string]string

// cluster is a quorum of real controllers in this process.
type cluster struct {
	t       *testing.T
	ctx     context.Context
	layout  devcluster.Layout
	nodes   map[int32]devcluster.Node
	running map[int32]*Controller
	log     logBuffer
	quorum  *peer.Quorum
}

// newCluster formats the voters 101, 102 ... and starts none. Unless the settings
// say otherwise, no broker session times out.
func newCluster(t *testing.T, voters int, settings properties) *cluster {
	t.Helper()
	t.Parallel()
	host, release, err := devcluster.ReserveHost()
	check(t, err)
	t.Cleanup(release)
	all := properties{"broker.session.timeout.ms": forever}
	maps.Copy(all, settings)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	c := &cluster{
		t: t, ctx: ctx, nodes: map[int32]devcluster.Node{}, running: map[int32]*Controller{},
		layout: devcluster.Layout{Dir: t.TempDir(), Host: host, Controllers: voters, Brokers: 3, Properties: all},
	}
	check(t, c.layout.Format(clusterID))
	for _, node := range c.layout.Nodes() {
		c.nodes[node.ID] = node
	}
	c.quorum = peer.Dialer{}.Quorum(c.layout.BootstrapControllers())
	t.Cleanup(func() {
		cancel()
		c.quorum.Close()
		c.kill(slices.Collect(maps.Keys(c.running))...)
		if t.Failed() {
			t.Log("\n" + c.log.String())
		}
	})
	return c
}

// startCluster also starts every voter, and waits for an active one.
func startCluster(t *testing.T, voters int, settings properties) *cluster {
	t.Helper()
	c := newCluster(t, voters, settings)
	for i := range int32(voters) {
		c.start(101 + i)
	}
	c.active()
	return c
}

func (c *cluster) config(id int32) *config.Config {
	c.t.Helper()
	cfg, err := c.nodes[id].Config()
	check(c.t, err)
	return cfg
}

func (c *cluster) logger(id int32) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Name: c.nodes[id].String(), Output: &c.log})
}

func (c *cluster) tryStart(id int32) error {
	controller, err := Start(Options{Config: c.config(id), Logger: c.logger(id)})
	if err == nil {
		c.running[id] = controller
	}
	return err
}

func (c *cluster) start(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		check(c.t, c.tryStart(id))
	}
}

// kill stops voters with no handover.
func (c *cluster) kill(ids ...int32) {
	for _, id := range ids {
		c.running[id].stop(errors.New("killed"))
	}
	for _, id := range ids {
		_ = c.running[id].Shutdown(c.ctx) // This reaches one that has started again by itself.
		delete(c.running, id)
	}
}

// fatalError waits for a voter to stop by itself.
func (c *cluster) fatalError(id int32) error {
	c.t.Helper()
	c.await("the voter to stop", func() bool { return c.running[id].Err() != nil })
	return c.running[id].Err()
}

// active waits for an active controller other than those named.
func (c *cluster) active(except ...int32) (active int32) {
	c.t.Helper()
	c.await("an active controller", func() bool {
		for id, controller := range c.running {
			if r := controller.reign.Load(); r != nil && !slices.Contains(except, id) && r.pipeline.Confirm() == nil {
				active = id
				return true
			}
		}
		return false
	})
	return active
}

func (c *cluster) followers() []int32 {
	active := c.active()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.running)), func(id int32) bool { return id == active })
}

// image is the active controller's.
func (c *cluster) image() *metadata.Image { return c.running[c.active()].machine.Image() }

func (c *cluster) await(what string, holds func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); <-time.After(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (c *cluster) awaitLog(text string) {
	c.t.Helper()
	c.await("a log line with "+text, func() bool { return strings.Contains(c.log.String(), text) })
}

// awaitNoLag waits until all voters, and this many observers, have the whole log.
func (c *cluster) awaitNoLag(observers int) {
	c.t.Helper()
	c.await("everyone to catch up", func() bool {
		p := c.describe()
		return len(p.Observers) == observers && !slices.ContainsFunc(slices.Concat(p.CurrentVoters, p.Observers),
			func(r kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
				return r.LogEndOffset != p.HighWatermark
			})
	})
}

func describeQuorumRequest() *kmsg.DescribeQuorumRequest {
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: metadata.LogName, Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)},
	}}
}

func (c *cluster) describe() kmsg.DescribeQuorumResponseTopicPartition {
	c.t.Helper()
	return send[*kmsg.DescribeQuorumResponse](c, c.quorum, describeQuorumRequest()).Topics[0].Partitions[0]
}

// direct is a client of one voter, whether it is active or not.
func (c *cluster) direct(id int32) *peer.Client {
	client := peer.Dialer{}.Client(c.nodes[id].Address)
	c.t.Cleanup(client.Close)
	return client
}

func send[R kmsg.Response](c *cluster, to peer.Doer, req kmsg.Request) R {
	c.t.Helper()
	resp, err := to.Do(c.ctx, req)
	check(c.t, err)
	return resp.(R)
}

// forward sends req as a broker would for a client.
func forward[R kmsg.Response](c *cluster, req kmsg.Request) R {
	c.t.Helper()
	resp, err := api.Forward(c.ctx, c.quorum, nil, req)
	check(c.t, err)
	return resp.(R)
}

func createTopicRequest(name string, partitions int, replicas ...int32) *kmsg.CreateTopicsRequest {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i := range int32(partitions) {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: i, Replicas: replicas})
	}
	return &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: int32(patience.Milliseconds())}
}

// createTopic returns the topic's first partition.
func (c *cluster) createTopic(name string, partitions int, replicas ...int32) metadata.PartitionID {
	c.t.Helper()
	created := forward[*kmsg.CreateTopicsResponse](c, createTopicRequest(name, partitions, replicas...)).Topics[0]
	check(c.t, wire.ErrorFor(created.ErrorCode, created.ErrorMessage))
	return metadata.PartitionID{Topic: created.TopicID}
}

func (c *cluster) awaitLeader(id metadata.PartitionID, leader metadata.BrokerID) {
	c.t.Helper()
	c.await("the partition's leader", func() bool { return c.image().Partition(id).Leader == leader })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
