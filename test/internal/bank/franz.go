package bank

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// deskVariable turns a test binary into a teller, and holds its Desk. One without a name makes the auditor.
const deskVariable = "KONTIKI_TEST_DESK"

// FranzGo returns a client whose programs are copies of the test binary. Its TestMain must call RunIfEmployee.
func FranzGo() Client {
	command := func(t testing.TB, desk Desk) *exec.Cmd { return rig.Self(t, deskVariable, desk) }
	return Client{Teller: command, Auditor: func(t testing.TB, bootstrap []string) *exec.Cmd { return command(t, Desk{Bootstrap: bootstrap}) }}
}

// RunIfEmployee does not return in a process that FranzGo started.
func RunIfEmployee() {
	desk, ok := rig.Role[Desk](deskVariable)
	if !ok {
		return
	}
	logger := kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, func() string { return time.Now().Format("15:04:05.000 ") })
	options := append(franzOptions(desk.Bootstrap), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.WithLogger(logger))
	if desk.Name == "" {
		audit(options)
	}
	t := &franzTeller{answers: bufio.NewScanner(os.Stdin)}
	options = append(options,
		kgo.TransactionalID(desk.Name), kgo.TransactionTimeout(desk.Timeout), kgo.WithHooks(t),
		kgo.ConsumeTopics(ordersTopic), kgo.ConsumerGroup(Group), kgo.InstanceID(desk.Name), kgo.Balancers(kgo.RangeBalancer()),
		kgo.SessionTimeout(Session), kgo.HeartbeatInterval(Heartbeat),
	)
	for {
		session, err := kgo.NewGroupTransactSession(options...)
		if err != nil {
			log.Fatal(err)
		}
		err = t.work(context.Background(), session)
		t.say(failed + Step(fmt.Sprintf(" %q", err)))
		session.Close()
	}
}

// franzOptions make a client quick to find a new leader or coordinator.
func franzOptions(bootstrap []string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(bootstrap...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.FetchMaxWait(Heartbeat),
		kgo.MetadataMaxAge(200 * time.Millisecond), kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.AlwaysRetryEOF(),
	}
}

func audit(options []kgo.Opt) {
	client, err := kgo.NewClient(append(options, kgo.ConsumeTopics(LedgerTopic))...)
	if err != nil {
		log.Fatal(err)
	}
	for {
		fetches := client.PollFetches(context.Background())
		fetches.EachError(func(_ string, partition int32, err error) { log.Printf("partition %d: %v", partition, err) })
		for r := range fetches.RecordsAll() {
			fmt.Println(auditLine(r))
		}
	}
}

func auditLine(r *kgo.Record) string { return fmt.Sprintf("%d %d %s", r.Partition, r.Offset, r.Value) }

type franzTeller struct {
	answers  *bufio.Scanner
	offering atomic.Bool
}

func (t *franzTeller) say(step Step) (answer string) {
	fmt.Println(step)
	if !t.answers.Scan() {
		log.Fatal("the bank has gone")
	}
	return t.answers.Text()
}

// OnBrokerRead is the one place between sending the offsets and committing, which franz-go does in a single call.
func (t *franzTeller) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.TxnOffsetCommit.Int16() && err == nil && t.offering.Swap(false) {
		t.say(Offered)
	}
}

// work returns when the session is of no more use.
func (t *franzTeller) work(ctx context.Context, session *kgo.GroupTransactSession) error {
	for outcome := ready; ; {
		// The client would put off until its next write the InitProducerId that aborts what is still open.
		if _, _, err := session.Client().ProducerID(ctx); err != nil {
			return err
		}
		t.say(outcome)
		var records []*kgo.Record
		for len(records) == 0 {
			fetches := session.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			records = fetches.Records()
		}
		commit, err := t.write(ctx, session, records)
		if err != nil {
			return err
		}
		t.offering.Store(true)
		done, err := session.End(ctx, commit)
		t.offering.Store(false)
		if err != nil {
			return err
		}
		if outcome = aborted; done {
			outcome = committed
		}
	}
}

func (t *franzTeller) write(ctx context.Context, session *kgo.GroupTransactSession, orders []*kgo.Record) (kgo.TransactionEndTry, error) {
	transaction := t.say(begun)
	if err := session.Begin(); err != nil {
		return kgo.TryAbort, err
	}
	entries := map[Step][]*kgo.Record{}
	for _, r := range orders {
		o, err := parseOrder(r.Value)
		if err != nil {
			log.Fatal(err)
		}
		entry := func(account int32, amount int) *kgo.Record {
			return &kgo.Record{Topic: LedgerTopic, Partition: account, Value: fmt.Appendf(nil, "%s %d %d", transaction, o.ID, amount)}
		}
		entries[Debited] = append(entries[Debited], entry(o.From, -o.Amount))
		entries[Credited] = append(entries[Credited], entry(o.To, o.Amount))
	}
	for _, step := range []Step{Debited, Credited} {
		if err := session.ProduceSync(ctx, entries[step]...).FirstErr(); err != nil || t.say(step) == answerAbort {
			return kgo.TryAbort, err
		}
	}
	return kgo.TryCommit, nil
}
