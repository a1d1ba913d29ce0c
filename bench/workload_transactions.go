package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const (
	transactors           = 16
	transactionPartitions = 4
	transactionsTopic     = "__transaction_state"
	// longestTransacting leaves time for the read-back within the default -timeout.
	longestTransacting = 3 * time.Minute

	transactionInterval = time.Second / 50
	transactionsTimed   = 1000
)

var (
	transactionRate = report.Figure{Name: "transactions a second", HigherIsBetter: true, Target: 1.5}
	commitMedian    = report.Figure{Name: "commit, p50", Unit: "ms", Target: 1.5}
	commitTail      = report.Figure{Name: "commit, p99", Unit: "ms", Target: 1.5}
	visibleMedian   = report.Figure{Name: "commit until read, p50", Unit: "ms", Target: 1.5}
	visibleTail     = report.Figure{Name: "commit until read, p99", Unit: "ms", Target: 1.5}

	transactionsWorkload = &workload{
		name: "txn", title: "16 producers, each one transaction on 4 of 12 partitions at a time",
		figures: []report.Figure{transactionRate},
		run:     runTransactions, needs: warm,
	}
	commitLatencyWorkload = &workload{
		name: "txn-latency", title: "50 such transactions a second, to a read_committed consumer",
		figures: []report.Figure{commitMedian, commitTail, visibleMedian, visibleTail},
		run:     runCommitLatency, needs: warm, after: []*workload{transactionsWorkload},
	}
)

// runTransactions warms this path up as warmUp does that of plain writes, and counts the fastest round.
func runTransactions(ctx context.Context, t *trial) error {
	topic, err := t.readyTopic(ctx, standardPartitions)
	if err != nil {
		return err
	}
	producers := make([]*transactor, transactors)
	for i := range producers {
		if producers[i], err = topic.newTransactor(ctx, i); err != nil {
			return err
		}
		defer producers[i].client.Close()
	}
	if err := t.awaitTransactionCoordinators(ctx); err != nil {
		return err
	}
	var rates []float64
	least := scaled(t.opts, t.system.warmUpPerBroker*time.Duration(len(t.brokers))*2/3)
	for began := time.Now(); time.Since(began) < least || !stats.StoppedImproving(rates); {
		if len(rates) > 0 && time.Since(began) > scaled(t.opts, longestTransacting) {
			log.Printf("%s: the rate of transactions was still improving when the time ran out", t.system.name)
			break
		}
		rate, err := rateOf(ctx, producers, scaled(t.opts, warmUpRound), func(ctx context.Context, p *transactor) error {
			return p.transact(ctx, transactionPartitions, kgo.TryCommit, nil)
		})
		if err != nil {
			return err
		}
		rates = append(rates, rate)
	}
	log.Printf("%s: transactions a second, round by round: %.0f", t.system.name, rates)
	t.record(transactionRate, slices.Max(rates))

	reader, err := topic.newReader(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer reader.client.Close()
	return producers[0].verify(ctx, reader)
}

// awaitTransactionCoordinators waits until their topic is in sync and every broker has loaded its share.
func (c *cluster) awaitTransactionCoordinators(ctx context.Context) error {
	admin := kadm.NewClient(c.admin)
	state := &topic{cluster: c, name: transactionsTopic}
	err := retry(ctx, "the transaction coordinators", func() error {
		topics, err := admin.ListTopicsWithInternal(ctx, state.name)
		if err = cmp.Or(err, topics.Error()); err == nil {
			state.partitions = int32(len(topics[state.name].Partitions))
			_, err = admin.ListTransactions(ctx, nil, nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	return state.awaitFullISR(ctx)
}

// runCommitLatency times each commit from when it is asked for, which is once its records are acknowledged.
func runCommitLatency(ctx context.Context, t *trial) error {
	topic, err := t.readyTopic(ctx, standardPartitions)
	if err != nil {
		return err
	}
	producer, err := topic.newTransactor(ctx, 0)
	if err != nil {
		return err
	}
	defer producer.client.Close()
	reader, err := topic.newReader(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer reader.client.Close()

	leadIn := scaled(t.opts, int(latencyLeadIn/transactionInterval))
	n := leadIn + scaled(t.opts, transactionsTimed)
	asked, answered, read := make([]time.Time, n), make([]time.Time, n), make([]time.Time, n)
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		return reader.read(running, int64(n)*transactionPartitions, func(record *kgo.Record) {
			if i := serialOf(record) / transactionPartitions; 0 <= i && i < int64(n) {
				read[i] = time.Now() // That of a transaction's last record stays.
			}
		})
	})
	group.Go(func() error { return producer.commitOnSchedule(running, asked, answered) })
	if err := group.Wait(); err != nil {
		return err
	}
	commits, visible := millisBetween(asked, answered)[leadIn:], millisBetween(asked, read)[leadIn:]
	t.record(commitMedian, stats.Percentile(commits, 50))
	t.record(commitTail, stats.Percentile(commits, 99))
	t.record(visibleMedian, stats.Percentile(visible, 50))
	t.record(visibleTail, stats.Percentile(visible, 99))
	return producer.verify(ctx, reader)
}

func millisBetween(from, to []time.Time) []float64 {
	millis := make([]float64, len(from))
	for i := range millis {
		millis[i] = to[i].Sub(from[i]).Seconds() * 1000
	}
	return millis
}

// A transactor is a producer with a transactional ID of its own.
type transactor struct {
	topic  *topic
	client *kgo.Client
	serial int64 // of its next record, which also chooses the partition
}

// newTransactor returns once the producer has its ID. The first has the cluster create its transaction topic.
func (t *topic) newTransactor(ctx context.Context, index int) (*transactor, error) {
	id := fmt.Sprintf("%s-%d", t.name, index)
	p := &transactor{topic: t, serial: int64(index) << 40}
	return p, retry(ctx, "a producer ID for "+id, func() (err error) {
		if p.client, err = t.cluster.newClient(kgo.TransactionalID(id)); err != nil {
			return err
		}
		if _, _, err = p.client.ProducerID(ctx); err != nil {
			p.client.Close()
		}
		return err
	})
}

// transact writes a record to each of the next few partitions, and ends the transaction. It notes when it asked for the end.
func (p *transactor) transact(ctx context.Context, partitions int, end kgo.TransactionEndTry, asked *time.Time) error {
	records := make([]*kgo.Record, partitions)
	for i := range records {
		records[i] = &kgo.Record{Topic: p.topic.name, Partition: int32(p.serial % int64(p.topic.partitions)), Value: make([]byte, smallRecordBytes)}
		setSerial(records[i], p.serial)
		p.serial++
	}
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	if err := p.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("producing in a transaction: %w", err)
	}
	if asked != nil {
		*asked = time.Now()
	}
	if err := p.client.EndTransaction(ctx, end); err != nil {
		return fmt.Errorf("ending a transaction: %w", err)
	}
	if end == kgo.TryCommit {
		for _, record := range records {
			p.topic.acknowledged.add(record)
		}
	}
	return nil
}

func (p *transactor) commitOnSchedule(ctx context.Context, asked, answered []time.Time) error {
	schedule, err := newSchedule(transactionInterval)
	if err != nil {
		return err
	}
	defer schedule.timer.Close()
	for i := range asked {
		if err := schedule.await(int64(i)); err != nil {
			return err
		}
		if err := p.transact(ctx, transactionPartitions, kgo.TryCommit, &asked[i]); err != nil {
			return err
		}
		answered[i] = time.Now()
	}
	return nil
}

// verify ends every partition with an aborted record and then a committed one. A reader that is
// shown anything but what was committed therefore has it before it has them all.
func (p *transactor) verify(ctx context.Context, r *reader) error {
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		if err := p.transact(ctx, int(p.topic.partitions), end, nil); err != nil {
			return err
		}
	}
	if err := r.read(ctx, p.topic.acknowledged.records.Load()-r.consumed.records.Load(), nil); err != nil {
		return err
	}
	return checkTallies(&p.topic.acknowledged, &r.consumed)
}
