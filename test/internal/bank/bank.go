package bank

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const (
	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
)

// Bank is the topics, the clerk, the auditor and the tellers on one cluster.
type Bank struct {
	t         testing.TB
	cluster   *rig.Cluster
	client    Client
	admin     *kadm.Client
	stopClerk func()
	auditor   *rig.Child
	tellers   []*Teller          // Those that should be running.
	desks     map[string]*Teller // The latest of each name.
	hired     int

	mu      sync.Mutex
	history History
}

// properties returns the settings that a bank needs of its cluster.
func properties() map[string]string {
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	return map[string]string{
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             millis(Session),
		"group.consumer.session.timeout.ms":        millis(Session),
		"group.consumer.min.session.timeout.ms":    millis(Session),
		"group.consumer.heartbeat.interval.ms":     millis(Heartbeat),
		"group.consumer.min.heartbeat.interval.ms": millis(Heartbeat),
		"group.consumer.assignment.interval.ms":    millis(Heartbeat),
	}
}

// open creates the topics on a cluster of at least three brokers, and starts the clerk and the auditor.
func open(t testing.TB, cluster *rig.Cluster, client Client) *Bank {
	t.Helper()
	b := &Bank{t: t, cluster: cluster, client: client, desks: map[string]*Teller{}}
	b.admin = kadm.NewClient(cluster.Client(franzOptions(cluster.Bootstrap())...))
	for _, topic := range []string{ordersTopic, LedgerTopic} {
		_, err := b.admin.CreateTopic(b.patience(), accounts, 3, nil, topic)
		b.must(err)
	}
	// kcat gives up if the broker that it asks has not yet heard of the topic.
	cluster.AwaitFullISRs(ordersTopic, LedgerTopic)
	b.stopClerk = b.startClerk()
	b.auditor = b.start("the auditor", client.Auditor(t, cluster.Bootstrap()), func(line string) error {
		e, err := parseEntry(line)
		if err == nil {
			b.history.Audit = append(b.history.Audit, e)
		}
		return err
	})
	return b
}

// start runs cmd, and calls hear under the lock for each line that it prints.
func (b *Bank) start(name string, cmd *exec.Cmd, hear func(line string) error) *rig.Child {
	b.t.Helper()
	return rig.StartChild(b.t, name, cmd, func(line string) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		return hear(line)
	})
}

func (b *Bank) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// patience returns the context for one wait.
func (b *Bank) patience() context.Context {
	ctx, cancel := context.WithTimeout(b.t.Context(), rig.Patience)
	b.t.Cleanup(cancel)
	return ctx
}

// await is rig.Eventually, cut short if a process gives up.
func (b *Bank) await(what string, check func() error) {
	b.t.Helper()
	rig.Eventually(b.t, what, func() error {
		b.auditor.WantRunning()
		for _, t := range b.tellers {
			t.child.WantRunning()
		}
		return check()
	})
}

// awaitProgress waits until every teller has committed a transaction that it began after the call.
func (b *Bank) awaitProgress() {
	b.t.Helper()
	before := make([]int, len(b.tellers))
	for i, t := range b.tellers {
		t.update(func() { before[i] = t.commits })
	}
	for i, t := range b.tellers {
		t.await("to commit", func() bool { return t.commits >= before[i]+2 })
	}
}

// AwaitStable waits until every transaction that has written to the ledger so far has ended.
func (b *Bank) AwaitStable() {
	b.t.Helper()
	b.awaitStable(LedgerTopic)
}

func (b *Bank) awaitStable(topics ...string) {
	b.t.Helper()
	ctx := b.patience()
	var ends kadm.ListedOffsets
	b.await("the high watermarks", func() (err error) {
		ends, err = b.admin.ListEndOffsets(ctx, topics...)
		return errors.Join(err, ends.Error())
	})
	b.await("the open transactions to end", func() error {
		stable, err := b.admin.ListCommittedOffsets(ctx, topics...)
		err = errors.Join(err, stable.Error())
		ends.Each(func(end kadm.ListedOffset) {
			if s, _ := stable.Lookup(end.Topic, end.Partition); s.Offset < end.Offset {
				err = errors.Join(err, fmt.Errorf("%s-%d is stable up to %d of %d", end.Topic, end.Partition, s.Offset, end.Offset))
			}
		})
		return err
	})
}

// awaitFullISRs also waits for the preferred leaders, so that the coordinators have stopped moving.
func (b *Bank) awaitFullISRs() {
	b.t.Helper()
	b.cluster.AwaitFullISRs(ordersTopic, LedgerTopic, offsetsTopic, transactionsTopic)
}

// transactionCoordinator returns the broker that coordinates the transactions of the tellers of a name.
func (b *Bank) transactionCoordinator(name string) int32 {
	b.t.Helper()
	return b.coordinator(b.admin.FindTxnCoordinators, name)
}

// groupCoordinator returns the broker that keeps the tellers' offsets.
func (b *Bank) groupCoordinator() int32 {
	b.t.Helper()
	return b.coordinator(b.admin.FindGroupCoordinators, Group)
}

func (b *Bank) coordinator(find func(context.Context, ...string) kadm.FindCoordinatorResponses, key string) (broker int32) {
	b.t.Helper()
	ctx := b.patience()
	b.await("the coordinator of "+key, func() error {
		found := find(ctx, key)[key]
		broker = found.NodeID
		return found.Err
	})
	return broker
}
