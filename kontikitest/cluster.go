package kontikitest

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/metadata"
)

// patience turns a cluster that never comes up into a failure with its logs.
const patience = time.Minute

// Options shape a cluster. The zero value gives three brokers and one controller.
type Options struct {
	Brokers, Controllers int
	// Racks are the brokers' broker.rack, dealt to them in turn.
	Racks []string
	// Properties are server settings for every node, by Kafka's names. Unless they say
	// otherwise, topics have up to three replicas, and with three the minimum ISR is 2.
	Properties map[string]string
}

// Cluster is a running cluster. It stops, and its data is removed, when the test ends.
type Cluster struct {
	t      testing.TB
	layout devcluster.Layout
	nodes  []*node // Controllers, then brokers.
	log    sharedLog
}

// Start returns a cluster whose brokers are all serving, or ends the test.
// If the test fails, the log of the nodes is added to its output.
func Start(t testing.TB, o Options) *Cluster {
	t.Helper()
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		t.Fatalf("kontikitest: %v", err)
	}
	t.Cleanup(release)
	c := &Cluster{t: t, layout: devcluster.Layout{
		Dir: t.TempDir(), Host: host, Controllers: cmp.Or(o.Controllers, 1), Brokers: cmp.Or(o.Brokers, 3), Racks: o.Racks, Properties: o.Properties,
	}}
	c.must(c.layout.Format(metadata.NewUUID().String()))
	for _, n := range c.layout.Nodes() {
		cfg, err := n.Config()
		c.must(err)
		c.nodes = append(c.nodes, &node{Node: n, cfg: cfg})
	}
	for _, warning := range c.nodes[0].cfg.Warnings {
		t.Logf("kontikitest: %s", warning)
	}
	t.Cleanup(c.close)
	for _, n := range c.nodes {
		c.must(n.start(&c.log))
	}
	c.settle()
	return c
}

// BootstrapServers returns the host:port of every broker, running or not.
func (c *Cluster) BootstrapServers() []string { return c.layout.Bootstrap() }

// BootstrapControllers returns the host:port of every controller, running or not.
func (c *Cluster) BootstrapControllers() []string { return c.layout.BootstrapControllers() }

// DataDir returns a node's log.dirs.
func (c *Cluster) DataDir(id int32) string {
	c.t.Helper()
	return c.node(id).DataDir
}

// StopNode stops a running node as SIGTERM does: while a majority of the controllers
// runs, it hands its leadership over first. Its data stays.
func (c *Cluster) StopNode(id int32) {
	c.t.Helper()
	n := c.node(id)
	if n.running == nil {
		c.t.Fatalf("kontikitest: %v is already stopped", n)
	}
	var handover time.Duration
	if c.hasQuorum() {
		handover = config.ShutdownTimeout.Get(n.cfg)
	}
	c.must(n.stop(handover))
}

// StartNode starts a stopped node again, with its old address and data. If a majority
// of the controllers then runs, it waits until every running broker is serving.
// The node's replicas may still be catching up.
func (c *Cluster) StartNode(id int32) {
	c.t.Helper()
	n := c.node(id)
	if n.running != nil {
		c.t.Fatalf("kontikitest: %v is already running", n)
	}
	c.must(n.start(&c.log))
	if c.hasQuorum() {
		c.settle()
	}
}

func (c *Cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("kontikitest: %v", err)
	}
}

func (c *Cluster) node(id int32) *node {
	c.t.Helper()
	i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.ID == id })
	if i < 0 {
		c.t.Fatalf("kontikitest: there is no node %d: the %d brokers count from 1 and the %d controllers from 101", id, c.layout.Brokers, c.layout.Controllers)
	}
	return c.nodes[i]
}

// runningAddresses returns the addresses of a role's running nodes.
func (c *Cluster) runningAddresses(role config.Role) []string {
	var addresses []string
	for _, n := range c.nodes {
		if n.Role == role && n.running != nil {
			addresses = append(addresses, n.Address)
		}
	}
	return addresses
}

func (c *Cluster) hasQuorum() bool {
	return len(c.runningAddresses(config.RoleController)) > c.layout.Controllers/2
}

// settle waits until the running nodes are ready and the brokers list each other.
func (c *Cluster) settle() {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, n := range c.nodes {
		if n.running != nil {
			c.must(n.awaitReady(ctx))
		}
	}
	brokers := c.runningAddresses(config.RoleBroker)
	c.must(devcluster.AwaitBrokers(ctx, brokers, len(brokers)))
}

func (c *Cluster) close() {
	// Taken first, so that the noise of stopping does not bury what the test did.
	log := c.log.String()
	for _, n := range slices.Backward(c.nodes) {
		if n.running == nil {
			continue
		}
		if err := n.stop(0); err != nil {
			c.t.Errorf("kontikitest: %v", err)
		}
	}
	if c.t.Failed() {
		c.t.Logf("kontikitest: the log of the nodes:\n%s", log)
	}
}
