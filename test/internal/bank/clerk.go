package bank

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	clerkName = "clerk"
	clerkPace = 25 * time.Millisecond
	// The clerk aborts one of this many transactions, so that the tellers' client has aborts to pass over.
	clerkCycle = 4
)

// clerk writes orders, one to each partition in a transaction.
type clerk struct {
	bank   *Bank
	random *rand.Rand
	orders int
}

// startClerk returns what ends the clerk between two transactions.
func (b *Bank) startClerk() (stop func()) {
	stopping, done := make(chan struct{}), make(chan struct{})
	c := &clerk{bank: b, random: rand.New(rand.NewPCG(1, 1))}
	go func() {
		defer close(done)
		for ctx := b.t.Context(); ctx.Err() == nil; time.Sleep(clerkPace) {
			err := c.work(ctx, stopping)
			if err == nil {
				return
			}
			b.t.Logf("the clerk failed: %v", err)
		}
	}()
	b.t.Cleanup(func() { <-done })
	return sync.OnceFunc(func() {
		close(stopping)
		select {
		case <-done:
		case <-b.patience().Done():
			b.t.Fatal("the clerk cannot end its transaction")
		}
	})
}

// work uses one client until it fails. The next one aborts what that has left open.
func (c *clerk) work(ctx context.Context, stopping <-chan struct{}) error {
	client, err := kgo.NewClient(append(franzOptions(c.bank.cluster.Bootstrap()), kgo.TransactionalID(clerkName), kgo.WithContext(ctx))...)
	if err != nil {
		return err
	}
	defer client.Close()
	for pace := time.Tick(clerkPace); ; {
		if err := c.transact(ctx, client); err != nil {
			return err
		}
		select {
		case <-stopping:
			return nil
		case <-pace:
		}
	}
}

func (c *clerk) transact(ctx context.Context, client *kgo.Client) error {
	t := Transaction{Writer: clerkName}
	defer func() {
		c.bank.mu.Lock()
		defer c.bank.mu.Unlock()
		c.bank.history.Transactions = append(c.bank.history.Transactions, t)
	}()
	var records []*kgo.Record
	for partition := range int32(accounts) {
		from := c.random.Int32N(accounts)
		o := Order{ID: c.orders, From: from, To: (from + 1 + c.random.Int32N(accounts-1)) % accounts, Amount: 1 + c.random.IntN(1000)}
		c.orders++
		t.Orders = append(t.Orders, o.ID)
		records = append(records, &kgo.Record{Topic: ordersTopic, Partition: partition, Value: []byte(o.String())})
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	t.Allowed = c.orders/accounts%clerkCycle != 0
	err := client.EndTransaction(ctx, kgo.TransactionEndTry(t.Allowed))
	t.Acknowledged = t.Allowed && err == nil
	return err
}
