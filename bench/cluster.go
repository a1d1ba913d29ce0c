package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

const (
	clusterID          = "a29udGlraS1iZW5jaG1yaw"
	concurrentRemovals = 64
)

// A cluster is the processes of one system. Only the goroutine of the current workload uses it.
type cluster struct {
	warmRounds           []writeRound
	system               system
	layout               devcluster.Layout
	releaseHost          func()
	controllers, brokers []*node
	admin                *kgo.Client
	topics, deleted      int // how many have been created, and how many of the first are gone
	// deaths reports the processes that ended without being told to.
	deaths chan error
}

type node struct {
	devcluster.Node
	process *devcluster.Process // nil until started
	doomed  *atomic.Bool        // whether the end of process is expected
}

func formatCluster(ctx context.Context, dir string, sys system, s shape, extra map[string]string) (*cluster, error) {
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		return nil, err
	}
	properties := map[string]string{
		"default.replication.factor":               strconv.Itoa(s.brokers),
		"min.insync.replicas":                      strconv.Itoa(s.minISR),
		"offsets.topic.replication.factor":         strconv.Itoa(s.brokers),
		"transaction.state.log.replication.factor": strconv.Itoa(s.brokers),
		"transaction.state.log.min.isr":            strconv.Itoa(s.minISR),
	}
	maps.Copy(properties, groupSettings)
	maps.Copy(properties, sys.properties)
	maps.Copy(properties, extra)
	c := &cluster{
		system: sys, releaseHost: release, deaths: make(chan error, s.controllers+s.brokers),
		layout: devcluster.Layout{Dir: dir, Host: host, Controllers: s.controllers, Brokers: s.brokers, Properties: properties},
	}
	if err := c.format(ctx, s.secured); err != nil {
		release()
		return nil, err
	}
	return c, nil
}

func (c *cluster) format(ctx context.Context, secured bool) (err error) {
	if secured {
		if c.layout.Security, err = devcluster.NewSecurity(c.layout.Dir, c.layout.Host); err != nil {
			return err
		}
	}
	nodes, err := c.layout.Write()
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if n.Role == config.RoleBroker {
			c.brokers = append(c.brokers, &node{Node: n})
		} else {
			c.controllers = append(c.controllers, &node{Node: n})
		}
	}
	if err := c.system.format(ctx, c.layout, clusterID); err != nil {
		return err
	}
	c.admin, err = c.newClientAs(devcluster.Admin)
	return err
}

func (c *cluster) nodes() []*node { return slices.Concat(c.controllers, c.brokers) }

func (c *cluster) node(id int32) (*node, error) {
	for _, n := range c.nodes() {
		if n.ID == id {
			return n, nil
		}
	}
	return nil, fmt.Errorf("the cluster named node %d, which it does not have", id)
}

// launch starts every node at once.
func (c *cluster) launch() error {
	for _, n := range c.nodes() {
		if err := c.start(n); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) launchAndAwait(ctx context.Context) error {
	if err := c.launch(); err != nil {
		return err
	}
	if err := c.awaitBrokers(ctx); err != nil {
		return err
	}
	return c.grantRights(ctx)
}

func (c *cluster) awaitBrokers(ctx context.Context) error {
	return c.layout.AwaitBrokers(ctx, c.layout.Bootstrap(), len(c.brokers))
}

func (c *cluster) start(n *node) error {
	process, err := c.system.start(n.Node)
	if err != nil {
		return err
	}
	doomed := new(atomic.Bool)
	n.process, n.doomed = process, doomed
	go func() {
		if err := process.Wait(); !doomed.Load() {
			c.deaths <- fmt.Errorf("%v ended by itself: %w\n%s", n, cmp.Or(err, errors.New("exit status 0")), n.logTail())
		}
	}()
	return nil
}

// signalAll signals the nodes that are running, of which a nil cluster has none.
func (c *cluster) signalAll(signal syscall.Signal) (failures error) {
	if c == nil {
		return nil
	}
	for _, n := range c.nodes() {
		if n.process == nil {
			continue
		}
		if err := n.process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}

// end sends a signal and waits until the process has gone.
func (n *node) end(ctx context.Context, signal syscall.Signal) error {
	n.doomed.Store(true)
	if err := n.process.Signal(signal); err != nil {
		return err
	}
	select {
	case <-n.process.Done():
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for %v to exit: %w", n, ctx.Err())
	}
}

func (n *node) logTail() string {
	const lines = 30
	text, err := os.ReadFile(n.LogFile)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(len(all)-lines, 0):], "\n")
}

// supervise runs work, and cancels it if the time runs out or a node dies.
func (c *cluster) supervise(ctx context.Context, timeout time.Duration, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var death error
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case death = <-c.deaths:
			cancel()
		case <-ctx.Done():
		}
	})
	err := work(ctx)
	cancel()
	watcher.Wait()
	return cmp.Or(death, err)
}

func (c *cluster) discard(keepFiles bool) {
	for _, n := range c.nodes() {
		if n.process != nil {
			n.doomed.Store(true)
			n.process.Kill()
		}
	}
	c.admin.Close()
	c.releaseHost()
	if !keepFiles {
		c.removeFiles()
	}
	syscall.Sync() // or the next cluster pays for this one's writes
}

// removeFiles works on many folders at once, since each removal may wait for the disk.
func (c *cluster) removeFiles() {
	var removing errgroup.Group
	removing.SetLimit(concurrentRemovals)
	for _, broker := range c.brokers {
		entries, _ := os.ReadDir(broker.DataDir) // What it cannot list is left to the last step.
		for _, entry := range entries {
			removing.Go(func() error { return os.RemoveAll(filepath.Join(broker.DataDir, entry.Name())) })
		}
	}
	_ = removing.Wait()
	os.RemoveAll(c.layout.Dir)
}
