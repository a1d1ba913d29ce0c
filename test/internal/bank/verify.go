package bank

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// Verify stops the orders, lets the tellers finish, and checks all that was promised.
// Every broker must be running, and no teller held.
func (b *Bank) Verify() {
	b.t.Helper()
	b.stopClerk()
	b.awaitFullISRs()
	b.awaitStable(ordersTopic)
	orders := b.read(ordersTopic, kgo.ReadCommitted())
	b.awaitConsumed(orders)
	for _, t := range slices.Clone(b.tellers) {
		t.dismiss()
	}
	b.awaitNothingOpen()

	h := b.awaitAudit(b.readLedger(kgo.ReadCommitted()))
	for _, r := range orders {
		o, err := parseOrder(r.Value)
		b.must(err)
		h.Orders = append(h.Orders, o)
	}
	if faults := check(h); len(faults) > 0 {
		b.t.Fatalf("%d faults, first of all:\n%v", len(faults), errors.Join(faults[:min(10, len(faults))]...))
	}
	b.compareReplicas()

	// This shows that the run had something to hide, and that Check would have seen it.
	h.Audit = b.readLedger(kgo.ReadUncommitted())
	if !errors.Is(errors.Join(check(h)...), errTotal) {
		b.t.Fatal("the total is constant even with read_uncommitted")
	}
	b.t.Logf("%d transfers, %d transactions, %d aborted entries", len(h.Orders), len(h.Transactions), len(h.Audit)-len(h.Ledger))
}

// read returns the data of a topic that has no open transaction.
func (b *Bank) read(topic string, level kgo.IsolationLevel) []*kgo.Record {
	b.t.Helper()
	// Each partition ends with a marker, so only a reader that is given those knows that it is there.
	client := b.cluster.Client(append(franzOptions(b.cluster.Bootstrap()), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(level), kgo.KeepControlRecords())...)
	defer client.Close()
	records, err := workload.ReadToEnd(b.patience(), client, topic)
	b.must(err)
	return slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Attrs.IsControl() })
}

func (b *Bank) readLedger(level kgo.IsolationLevel) (entries []Entry) {
	b.t.Helper()
	for _, r := range b.read(LedgerTopic, level) {
		e, err := parseEntry(auditLine(r))
		b.must(err)
		entries = append(entries, e)
	}
	return entries
}

func (b *Bank) awaitConsumed(orders []*kgo.Record) {
	b.t.Helper()
	ctx := b.patience()
	b.await("the tellers to commit the last orders", func() error {
		offsets, err := b.admin.FetchOffsets(ctx, Group)
		if err != nil {
			return err
		}
		for _, r := range orders {
			if o, _ := offsets.Lookup(r.Topic, r.Partition); o.At <= r.Offset {
				return fmt.Errorf("partition %d is committed up to %d, and has an order at %d", r.Partition, o.At, r.Offset)
			}
		}
		return nil
	})
}

// awaitNothingOpen asks the coordinators and the partitions, since a transaction hangs when only the latter know of it.
func (b *Bank) awaitNothingOpen() {
	b.t.Helper()
	ctx := b.patience()
	b.await("the coordinators to have no transaction under way", func() error {
		listed, err := b.admin.ListTransactions(ctx, nil, nil)
		if _, ok := listed[clerkName]; !ok {
			err = errors.Join(err, errors.New("they do not list the clerk"))
		}
		listed.Each(func(l kadm.ListedTransaction) {
			if !slices.Contains([]string{"Empty", "CompleteCommit", "CompleteAbort"}, l.State) {
				err = errors.Join(err, fmt.Errorf("%s is %s", l.TxnID, l.State))
			}
		})
		return err
	})
	b.awaitStable(ordersTopic, LedgerTopic, offsetsTopic)
	b.await("the group to have no pending offsets", func() error {
		offsets, err := b.admin.FetchOffsets(kadm.RequireStable(ctx), Group)
		return errors.Join(err, offsets.Error())
	})
}

// awaitAudit waits until the auditor has reached the end of the ledger, and ends it.
func (b *Bank) awaitAudit(ledger []Entry) History {
	b.t.Helper()
	b.await("the auditor to reach the end", func() error {
		b.mu.Lock()
		defer b.mu.Unlock()
		if seen, ends := ends(b.history.Audit), ends(ledger); slices.ContainsFunc(ledger, func(e Entry) bool { return seen[e.Account] <= e.Offset }) {
			return fmt.Errorf("it is at %v of %v", seen, ends)
		}
		return nil
	})
	b.auditor.End(syscall.SIGKILL)
	b.history.Ledger = ledger
	return b.history
}

func ends(entries []Entry) (next [accounts]int64) {
	for _, e := range entries {
		next[e.Account] = e.Offset + 1
	}
	return next
}

// compareReplicas requires the same bytes, and so the same markers, in every copy of the ledger.
func (b *Bank) compareReplicas() {
	b.t.Helper()
	ctx := b.patience()
	rig.Eventually(b.t, "the replicas to be equal", func() error {
		view, err := b.admin.Metadata(ctx, LedgerTopic)
		err = errors.Join(err, view.Topics.Error())
		view.Topics.EachPartition(func(p kadm.PartitionDetail) {
			var folders []string
			for _, broker := range p.Replicas {
				folders = append(folders, filepath.Join(b.cluster.Node(broker).DataDir, fmt.Sprintf("%s-%d", p.Topic, p.Partition)))
			}
			err = errors.Join(err, workload.CompareReplicas(folders[0], folders[1:]...))
		})
		return err
	})
}
