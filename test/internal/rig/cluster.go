package rig

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/metadata"
)

// Options shape a Cluster. Zero values give three brokers and three controllers.
type Options struct {
	Brokers, Controllers int
	Racks                []string
	Properties           map[string]string
	// Secured gives the cluster a devcluster.Security, and has its clients act as devcluster.Admin.
	Secured bool
	// Protocol and Mechanism secure it in another way than SASL_SSL with PLAIN.
	Protocol, Mechanism string
}

// Cluster is a set of real processes on a loopback address of its own.
// Brokers have the IDs from 1, controllers from 101.
type Cluster struct {
	devcluster.Layout
	ClusterID string

	t         testing.TB
	nodes     []devcluster.Node
	processes map[int32]*devcluster.Process // The latest of each node that was started.
}

// New writes and formats a cluster, and starts nothing. When the test ends its
// processes are killed; a panic or data race in one of them fails the test, and
// a test that fails shows the nodes' logs.
func New(t testing.TB, o Options) *Cluster {
	t.Helper()
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	c := &Cluster{
		Layout: devcluster.Layout{
			Dir: t.TempDir(), Host: host, Controllers: cmp.Or(o.Controllers, 3), Brokers: cmp.Or(o.Brokers, 3), Racks: o.Racks, Properties: o.Properties,
		},
		ClusterID: metadata.NewUUID().String(), t: t, processes: map[int32]*devcluster.Process{},
	}
	if o.Protocol != "" {
		c.Security, err = devcluster.NewSecurityBy(o.Protocol, o.Mechanism, c.Dir, host)
	} else if o.Secured {
		c.Security, err = devcluster.NewSecurity(c.Dir, host)
	}
	if err != nil {
		t.Fatal(err)
	}
	if c.nodes, err = c.Write(); err != nil {
		t.Fatal(err)
	}
	if err := c.Format(c.ClusterID); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.finish)
	return c
}

// Start is New, with every node running and every broker serving.
func Start(t testing.TB, o Options) *Cluster {
	t.Helper()
	c := New(t, o)
	c.Start(c.ControllerIDs()...)
	c.Start(c.BrokerIDs()...)
	c.AwaitBrokers(c.BrokerIDs()...)
	return c
}

// BrokerIDs returns the brokers' IDs, running or not.
func (c *Cluster) BrokerIDs() []int32 { return c.ids(config.RoleBroker) }

// ControllerIDs returns the controllers' IDs, running or not.
func (c *Cluster) ControllerIDs() []int32 { return c.ids(config.RoleController) }

func (c *Cluster) ids(role config.Role) []int32 {
	var ids []int32
	for _, n := range c.nodes {
		if n.Role == role {
			ids = append(ids, n.ID)
		}
	}
	return ids
}

// Node returns a node's address and files.
func (c *Cluster) Node(id int32) devcluster.Node {
	c.t.Helper()
	i := slices.IndexFunc(c.nodes, func(n devcluster.Node) bool { return n.ID == id })
	if i < 0 {
		c.t.Fatalf("the cluster has no node %d", id)
	}
	return c.nodes[i]
}

// Process returns a node's latest process.
func (c *Cluster) Process(id int32) *devcluster.Process {
	c.t.Helper()
	p, ok := c.processes[id]
	if !ok {
		c.t.Fatalf("node %d was never started", id)
	}
	return p
}

// Start launches nodes that are not running, and does not wait for them to serve.
func (c *Cluster) Start(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		c.StartWith(id)
	}
}

// StartWith launches one node with overrides of the form name=value.
func (c *Cluster) StartWith(id int32, overrides ...string) {
	c.t.Helper()
	n := c.Node(id)
	if p, ok := c.processes[id]; ok && !isClosed(p.Done()) {
		c.t.Fatalf("%v is already running", n)
	}
	argv := []string{Binary(c.t, n.Program()), n.ConfigFile}
	for _, override := range overrides {
		argv = append(argv, "--override", override)
	}
	p, err := devcluster.StartProcess(n, argv)
	if err != nil {
		c.t.Fatal(err)
	}
	c.processes[id] = p
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// AwaitBrokers waits until each of these brokers lists as many brokers as are named.
func (c *Cluster) AwaitBrokers(ids ...int32) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var addresses []string
	for _, id := range ids {
		p := c.Process(id)
		addresses = append(addresses, p.Node.Address)
		go func() {
			select {
			case <-p.Done():
				abort(errors.New(p.Node.String() + " has exited"))
			case <-ctx.Done():
			}
		}()
	}
	if err := c.Layout.AwaitBrokers(ctx, addresses, len(ids)); err != nil {
		c.t.Fatal(err)
	}
}

// Stop sends SIGTERM to each node in turn, and requires that it exits with status 0.
func (c *Cluster) Stop(ids ...int32) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	for _, id := range ids {
		if err := c.Process(id).Stop(ctx); err != nil {
			c.t.Fatalf("stopping node %d: %v", id, err)
		}
	}
}

// Kill sends SIGKILL to all the nodes at once, and waits until they are gone.
func (c *Cluster) Kill(ids ...int32) {
	c.t.Helper()
	c.signal(syscall.SIGKILL, ids)
	for _, id := range ids {
		<-c.Process(id).Done()
	}
}

// Freeze sends SIGSTOP: the nodes keep their sockets and answer nothing.
func (c *Cluster) Freeze(ids ...int32) {
	c.t.Helper()
	c.signal(syscall.SIGSTOP, ids)
}

// Thaw undoes Freeze.
func (c *Cluster) Thaw(ids ...int32) {
	c.t.Helper()
	c.signal(syscall.SIGCONT, ids)
}

func (c *Cluster) signal(sig os.Signal, ids []int32) {
	c.t.Helper()
	for _, id := range ids {
		if err := c.Process(id).Signal(sig); err != nil {
			c.t.Fatalf("signalling node %d (%v): %v", id, sig, err)
		}
	}
}

// Client returns a client of the brokers, which is closed when the test ends.
func (c *Cluster) Client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	return c.ClientAs(devcluster.Admin, options...)
}

// ClientAs is Client for one of a secured cluster's users.
func (c *Cluster) ClientAs(user string, options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{kgo.SeedBrokers(c.Bootstrap()...)}, c.Security.ClientOptions(user), options)...)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(client.Close)
	return client
}

// Log returns all that a node's processes have printed so far.
func (c *Cluster) Log(id int32) string {
	c.t.Helper()
	text, err := os.ReadFile(c.Node(id).LogFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.t.Error(err)
	}
	return string(text)
}

// AwaitLog waits until a node has printed text.
func (c *Cluster) AwaitLog(id int32, text string) {
	c.t.Helper()
	Eventually(c.t, c.Node(id).String()+" to log "+text, func() error {
		if !strings.Contains(c.Log(id), text) {
			return errors.New("it has not")
		}
		return nil
	})
}

// shownBytes is how much of a log a failed test shows.
const shownBytes = 16 << 10

func (c *Cluster) finish() {
	for _, p := range c.processes {
		p.Kill()
	}
	for _, n := range c.nodes {
		if crash := devcluster.FindCrash(c.Log(n.ID)); crash != "" {
			c.t.Errorf("%v crashed:\n%s", n, crash[:min(len(crash), shownBytes)])
		}
	}
	if !c.t.Failed() {
		return
	}
	for _, n := range c.nodes {
		showLog(c.t, n.String(), c.Log(n.ID))
	}
}

func showLog(t testing.TB, of, log string) {
	t.Logf("the end of the log of %s:\n%s", of, log[max(0, len(log)-shownBytes):])
}
