package clients

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

const (
	transactionTimeout = 5 * time.Second
	copiersGroup       = "copiers"
)

var errWalkedAway = errors.New("left its transaction open on purpose")

func (l *Load) startTransactions() {
	for i := range 2 {
		clerk, copier := fmt.Sprintf("clerk-%d", i), fmt.Sprintf("copier-%d", i)
		l.expect("commit by " + clerk)
		l.expect("abort by " + clerk)
		l.keep(clerk, 2*time.Minute, (*life).writeOrders)
		l.keep(copier, time.Minute, (*life).copyOrders)
	}
	l.expect("commit by "+copiersGroup, ordersTopic)
}

func (c *life) transactional() []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(c.name), kgo.TransactionTimeout(transactionTimeout), c.anyCodec()}
}

// beginTransaction notes a transaction, which counts as refused until its commit is asked for.
func (c *life) beginTransaction() (number int32) {
	c.note(func(h *history.History) {
		h.Transactions = append(h.Transactions, history.Transaction{Name: c.name, Call: history.Call{Outcome: workload.Refused}})
		number = int32(len(h.Transactions))
	})
	return number
}

// sendAll waits until all the writes are acknowledged, or one has failed.
func (c *life) sendAll(client *kgo.Client, writes []history.Write) error {
	answers := make(chan error, len(writes))
	for _, w := range writes {
		c.send(client, w, func(err error) { answers <- err })
	}
	for range writes {
		if err := <-answers; err != nil {
			return err
		}
	}
	return nil
}

// endTransaction notes the outcome of end, which asks for a commit only if commit is set.
func (c *life) endTransaction(number int32, commit bool, end func() (committed bool, err error)) (history.Call, error) {
	call := history.Call{Sent: c.now(), Outcome: workload.Refused}
	committed, err := end()
	call.Done = c.now()
	c.note(func(h *history.History) {
		switch {
		case committed:
			call.Outcome = workload.Acknowledged
			c.advance("commit by "+c.name, anyLog, call.Sent)
		case err == nil:
			c.advance("abort by "+c.name, anyLog, call.Sent)
		case commit:
			call.Outcome = workload.MayBeWritten
		}
		h.Transactions[number-1].Call = call
	})
	return call, err
}

// writeOrders aborts every third transaction. Now and then it leaves one to its next life, or to the timeout.
func (c *life) writeOrders() error {
	client, err := c.connect(c.transactional()...)
	if err != nil {
		return err
	}
	// The client would put off until its first write the InitProducerId that aborts what is still open.
	if _, _, err := client.ProducerID(c.ctx); err != nil {
		return err
	}
	producer := c.newProducer()
	for n := 1; c.pause(250 * time.Millisecond); n++ {
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		number := c.beginTransaction()
		for range 2 {
			writes := make([]history.Write, 1+c.rng.IntN(3))
			for i := range writes {
				writes[i] = history.Write{Log: logOf(ordersTopic, c.rng.Int32N(partitions)), Producer: producer, Transaction: number}
			}
			if err := c.sendAll(client, writes); err != nil {
				return err
			}
			c.pause(50 * time.Millisecond)
		}
		switch luck := c.rng.IntN(500); {
		case luck < 4:
			return errWalkedAway
		case luck == 4:
			c.pause(transactionTimeout)
		}
		commit := n%3 != 0
		if _, err := c.endTransaction(number, commit, func() (bool, error) {
			err := client.EndTransaction(c.ctx, kgo.TransactionEndTry(commit))
			return commit && err == nil, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// copyOrders is a loop of consume, transform and produce. franz-go always fetches its offsets with require_stable.
func (c *life) copyOrders() error {
	session, err := kgo.NewGroupTransactSession(c.options(c.ctx, c.name, append(c.transactional(),
		kgo.ConsumeTopics(ordersTopic), kgo.ConsumerGroup(copiersGroup), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeat), kgo.RebalanceTimeout(sessionTimeout),
	)...)...)
	if err != nil {
		return err
	}
	c.own(session.Client())
	defer c.leave(session.Client())
	if _, _, err := session.Client().ProducerID(c.ctx); err != nil {
		return err
	}
	r := c.newReader(history.Reader{Group: copiersGroup, ReadCommitted: true, Copies: true})
	producer := c.newProducer()
	for c.pause(300 * time.Millisecond) {
		// An abort or a rebalance moves the position at moments that only the client knows.
		r.forget()
		orders, err := r.poll(session.Client())
		if err == nil && len(orders) > 0 {
			err = c.copyOnce(session, producer, orders)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *life) copyOnce(session *kgo.GroupTransactSession, producer int32, orders []*kgo.Record) error {
	if err := session.Begin(); err != nil {
		return err
	}
	number := c.beginTransaction()
	writes := make([]history.Write, len(orders))
	for i, order := range orders {
		writes[i] = history.Write{Log: logOf(copiesTopic, c.rng.Int32N(partitions)), Producer: producer, Transaction: number, Source: entryOf(order).ID}
	}
	if err := c.sendAll(session.Client(), writes); err != nil {
		return err
	}
	offsets, commit := session.Client().UncommittedOffsets(), c.rng.IntN(8) > 0
	call, err := c.endTransaction(number, commit, func() (bool, error) { return session.End(c.ctx, kgo.TransactionEndTry(commit)) })
	c.noteCommits(history.Commit{Call: call, Group: copiersGroup}, offsets)
	return err
}
