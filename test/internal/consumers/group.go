package consumers

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

const (
	groupID    = "readers"
	topic      = "load"
	partitions = 6
)

// Offsets has one offset for each partition. Zero also stands for none, since members then start from 0.
type Offsets [partitions]int64

// Group is a cluster of its own, a topic that is being written, and the members that read it.
type Group struct {
	t           testing.TB
	session     time.Duration
	cluster     *rig.Cluster
	client      *kgo.Client
	admin       *kadm.Client
	load        *workload.Load
	members     []*Member // Those that should be running.
	brokers     []*peer.Client
	stopPolling func()

	mu           sync.Mutex
	history      History
	acknowledged Offsets // The highest commits that members have reported.
	fetched      Offsets // The latest answer to OffsetFetch.
}

// Start returns a group without members. A member is expelled after session of silence.
func Start(t testing.TB, session time.Duration) *Group {
	t.Helper()
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	g := &Group{t: t, session: session, cluster: rig.Start(t, rig.Options{Properties: map[string]string{
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             millis(session),
		"group.consumer.session.timeout.ms":        millis(session),
		"group.consumer.min.session.timeout.ms":    millis(session),
		"group.consumer.max.session.timeout.ms":    millis(session),
		"group.consumer.heartbeat.interval.ms":     millis(Heartbeat),
		"group.consumer.min.heartbeat.interval.ms": millis(Heartbeat),
		"group.consumer.assignment.interval.ms":    millis(Heartbeat),
	}})}
	g.client = g.cluster.Client(quickRetries()...)
	g.admin = kadm.NewClient(g.client)
	_, err := g.admin.CreateTopic(g.patience(), partitions, 3, nil, topic)
	g.must(err)
	g.load, err = workload.Start(workload.Options{Bootstrap: g.cluster.Bootstrap(), Topic: topic, Partitions: partitions})
	g.must(err)
	t.Cleanup(g.load.Close)
	g.must(g.load.StartProducers(kgo.SnappyCompression()))
	g.must(g.load.AwaitProgress(g.patience()))
	g.startPolling()
	return g
}

func (g *Group) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

// patience returns the context for one wait.
func (g *Group) patience() context.Context {
	ctx, cancel := context.WithTimeout(g.t.Context(), rig.Patience)
	g.t.Cleanup(cancel)
	return ctx
}

// KillCoordinator sends SIGKILL to the broker that coordinates the group, once every broker
// is in sync. It returns what starts that broker again.
func (g *Group) KillCoordinator() (restart func()) {
	g.t.Helper()
	g.AwaitFullISRs()
	var broker int32
	rig.Eventually(g.t, "a coordinator", func() error {
		found := g.admin.FindGroupCoordinators(g.t.Context(), groupID)[groupID]
		broker = found.NodeID
		return found.Err
	})
	g.cluster.Kill(broker)
	return func() { g.cluster.Start(broker) }
}

// AwaitFullISRs also waits for the preferred leaders, so that the coordinator has stopped moving.
func (g *Group) AwaitFullISRs() {
	g.t.Helper()
	rig.Eventually(g.t, "full ISRs under their preferred leaders", func() error {
		view, err := g.admin.Metadata(g.t.Context(), topic, OffsetsTopic)
		if err == nil {
			err = view.Topics.Error()
		}
		view.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < len(p.Replicas) || p.Leader != p.Replicas[0] {
				err = fmt.Errorf("%s-%d has leader %d and ISR %v", p.Topic, p.Partition, p.Leader, p.ISR)
			}
		})
		return err
	})
}

// Verify ends the load, lets the members finish and leave, and checks all that was promised.
func (g *Group) Verify() {
	g.t.Helper()
	g.AwaitFullISRs()
	g.Settle()
	g.must(g.load.StopProducers(g.patience()))
	ends := Offsets(g.load.AckedEnds())
	g.await("the members to read everything", func() error { return g.checkRead(ends) })
	for _, m := range slices.Clone(g.members) {
		m.Leave()
	}
	written, err := g.load.ReadBack(g.patience())
	g.must(err)
	g.stopPolling()
	g.history.Topic, g.history.Stored = written.Final, g.storedCommits()
	if !g.poll(g.patience()) {
		g.t.Fatal("no broker gives the offsets of the group")
	}
	if faults := append(workload.Check(written), check(g.history)...); len(faults) > 0 {
		g.t.Fatalf("%d faults, first of all: %v", len(faults), faults[:min(10, len(faults))])
	}
	g.t.Logf("%d records, %d stored commits, %d answers to OffsetFetch", len(written.Final), len(g.history.Stored), len(g.history.Polls))
}

// checkRead returns an error unless the last record of each partition has been read.
func (g *Group) checkRead(ends Offsets) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for p, end := range ends {
		if !slices.ContainsFunc(g.history.Lives, func(l *Life) bool { return l.position(int32(p)) >= end }) {
			return fmt.Errorf("nobody has read partition %d up to %d", p, end)
		}
	}
	return nil
}

// await is rig.Eventually, cut short if a member gives up.
func (g *Group) await(what string, check func() error) {
	g.t.Helper()
	rig.Eventually(g.t, what, func() error {
		for _, m := range g.members {
			m.child.WantRunning()
		}
		return check()
	})
}
