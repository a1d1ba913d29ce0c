package workload

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Options name the topic of a Load, which must exist.
type Options struct {
	Bootstrap  []string
	Topic      string
	Partitions int32
}

// Load is a live consumer, and producers that can be started and stopped. Only
// WriteOnce may be called concurrently with other methods.
type Load struct {
	Options
	tag       string // Tells this load's records from those of any other.
	ctx       context.Context
	cancel    context.CancelFunc
	consumer  sync.WaitGroup
	producers sync.WaitGroup
	quit      chan struct{} // Closed to make the producers finish.

	mu           sync.Mutex
	history      History
	nextProducer int
	partitions   []progress
	changed      chan struct{} // Closed and replaced on any progress.
}

// progress is how far one partition has come.
type progress struct {
	newestAcked int   // One past the index in History.Writes of the last acknowledged write.
	ackedEnd    int64 // One past the highest acknowledged offset.
	seenEnd     int64 // One past the live consumer's latest offset.
}

// Start begins to consume. The caller must Close the load.
func Start(o Options) (*Load, error) {
	l := &Load{Options: o, tag: rand.Text()[:6], partitions: make([]progress, o.Partitions), changed: make(chan struct{})}
	client, err := l.newConsumer()
	if err != nil {
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.consumer.Go(func() { l.consume(client) })
	return l, nil
}

// Close abandons whatever is in flight.
func (l *Load) Close() {
	l.cancel()
	l.producers.Wait()
	l.consumer.Wait()
}

// newClient returns a client that gives up on a frozen broker soon, and never on a record.
func (l *Load) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options,
		kgo.SeedBrokers(l.Bootstrap...),
		kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.RequestTimeoutOverhead(time.Second),
		kgo.ProduceRequestTimeout(time.Second),
		kgo.FetchMaxWait(250*time.Millisecond),
		kgo.UnknownTopicRetries(-1),
	)...)
}

// update changes the history, and wakes whoever waits on it.
func (l *Load) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *Load) alarm(err error) {
	l.update(func() { l.history.Alarms = append(l.history.Alarms, err) })
}

func (l *Load) newProducerID() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nextProducer++
	return l.nextProducer
}

// begin notes a write before it is sent, and returns its index and value.
func (l *Load) begin(producer int, partition int32) (int, []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := len(l.history.Writes)
	value := fmt.Sprintf("%s/%d/%d/%s", l.tag, producer, index, strings.Repeat("x", index*37%200))
	l.history.Writes = append(l.history.Writes, Write{Record: Record{partition, -1, value}, Producer: producer})
	return index, []byte(value)
}

func (l *Load) finish(index int, offset int64, outcome Outcome) (finished Write) {
	l.update(func() {
		w := &l.history.Writes[index]
		w.Offset, w.Outcome = offset, outcome
		if p := &l.partitions[w.Partition]; outcome == Acknowledged {
			p.newestAcked, p.ackedEnd = max(p.newestAcked, index+1), max(p.ackedEnd, offset+1)
		}
		finished = *w
	})
	return finished
}

// AwaitProgress waits until every partition has acknowledged a record that was sent
// after the call, and the live consumer has read that far.
func (l *Load) AwaitProgress(ctx context.Context) error {
	l.mu.Lock()
	sent := len(l.history.Writes)
	l.mu.Unlock()
	if err := l.await(ctx, "acknowledge a new record", func(_ int, p progress) bool { return p.newestAcked > sent }); err != nil {
		return err
	}
	return l.awaitConsumer(ctx)
}

func (l *Load) awaitConsumer(ctx context.Context) error {
	l.mu.Lock()
	goal := slices.Clone(l.partitions)
	l.mu.Unlock()
	return l.await(ctx, "serve its acknowledged records", func(i int, p progress) bool { return p.seenEnd >= goal[i].ackedEnd })
}

// await waits until each partition is done. An alarm ends the wait, since its client may have stopped.
func (l *Load) await(ctx context.Context, what string, done func(int, progress) bool) error {
	for i := 0; i < int(l.Partitions); {
		l.mu.Lock()
		p, alarms, changed := l.partitions[i], l.history.Alarms, l.changed
		l.mu.Unlock()
		if len(alarms) > 0 {
			return alarms[0]
		}
		if done(i, p) {
			i++
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("partition %d of %s did not %s (%+v): %w", i, l.Topic, what, p, ctx.Err())
		}
	}
	return nil
}

// AckedEnds returns, for each partition, one past its highest acknowledged offset.
func (l *Load) AckedEnds() []int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	ends := make([]int64, len(l.partitions))
	for i, p := range l.partitions {
		ends[i] = p.ackedEnd
	}
	return ends
}

// History returns a copy of what has happened so far, without Final.
func (l *Load) History() History {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.history
	return History{Writes: slices.Clone(h.Writes), Seen: slices.Clone(h.Seen), Alarms: slices.Clone(h.Alarms)}
}
