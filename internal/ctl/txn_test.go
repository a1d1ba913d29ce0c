package ctl

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/ctl/ctltest"
	"github.com/kontiki-log/kontiki/kontikitest"
)

const committedOnly = " --isolation-level read_committed --to-end"

func startForTransactions(t *testing.T, brokers int, coordinators string) *kontikitest.Cluster {
	return kontikitest.Start(t, kontikitest.Options{Brokers: brokers, Properties: map[string]string{
		"group.initial.rebalance.delay.ms":         "0",
		"offsets.topic.num.partitions":             "1",
		"transaction.state.log.num.partitions":     coordinators,
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
		"broker.session.timeout.ms":                "60000",
		ctltest.Verification:                       "false",
	}})
}

// application is a transactional producer.
type application struct {
	*testing.T
	client *kgo.Client
}

func newApplication(t *testing.T, c *kontikitest.Cluster, id string) application {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.BootstrapServers()...), kgo.TransactionalID(id), kgo.TransactionTimeout(10*time.Minute),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(retryPause),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return application{t, client}
}

// begin opens a transaction, and writes the first value to partition 0, the next to partition 1, and so on.
func (a application) begin(topic string, values ...string) application {
	a.Helper()
	err := a.client.BeginTransaction()
	for i, value := range values {
		err = errors.Join(err, a.client.ProduceSync(a.Context(), &kgo.Record{Topic: topic, Partition: int32(i), Value: []byte(value)}).FirstErr())
	}
	if err != nil {
		a.Fatal(err)
	}
	return a
}

func (a application) end(how kgo.TransactionEndTry) {
	a.Helper()
	if err := a.client.EndTransaction(a.Context(), how); err != nil {
		a.Fatal(err)
	}
}

func hang(t *testing.T, c *kontikitest.Cluster, id *string, topic string, partition int32) int64 {
	return ctltest.Hang(t, c.BootstrapServers(), id, &kgo.Record{Topic: topic, Partition: partition, Value: []byte("late"), Timestamp: time.Now().Add(-time.Hour)})
}

// It follows "A transaction holds readers back" in docs/operations.md.
func TestR33AHangingTransactionIsFoundAndAborted(t *testing.T) {
	t.Parallel()
	c := startForTransactions(t, 1, "3")
	u := newUser(t, c)
	u.expect("topic create orders --partitions 2", "", 0)
	u.expect("txn list --json", "", 0, `^\[\]$`)
	u.expect("produce orders -p 0", "before\n", 0)
	known, unknown := hang(t, c, new("billing-1"), "orders", 0), hang(t, c, nil, "orders", 1)
	u.expect("produce orders -p 0", "after\n", 0)
	u.expect("consume orders"+committedOnly, "", 0, `\Abefore\nAn open transaction hides the last records of orders:0,1; see .kctl txn list.\.\n\z`)

	const abort = "txn abort --topic orders --partition 0 --start-offset 1"
	u.expect("cluster health --timeout 1m", "", 1,
		fmt.Sprintf(`^PROBLEM +The transaction of "billing-1" \(producer %d\) hangs on orders-0: .* stop at offset 1, 2 offsets short.*\n +-> Run .kctl %s.\.$`, known, abort),
		fmt.Sprintf(`^PROBLEM +A transaction of producer %d hangs on orders-1`, unknown))
	u.expect("txn list --state ongoing,preparecommit,prepareabort,hanging", "", 0,
		fmt.Sprintf(`\A.*\nbilling-1 +Hanging +1h\S+ +%d +0 +- +orders:0\n- +Hanging +1h\S+ +%d +0 +- +orders:1\n`, known, unknown), "until `kctl "+abort+"`")
	u.expect("txn list --older-than 2h --json", "", 0, `^\[\]$`)
	u.expect("txn describe billing-1", "", 0, `^State: +Empty$`, `^orders +0 +1 +Hanging$`)
	for _, preview := range []string{abort, "txn abort billing-1"} {
		u.expect(preview, "", 0, `\A.*\norders +0 +1 +Hanging\nNothing was changed; pass --yes to discard for good what "billing-1" .* and to fence that producer\.$`)
	}
	u.expect("txn abort --topic orders --partition 0 --start-offset 2 --yes", "", 1, "no open transaction starts at offset 2 of orders-0; the oldest starts at 1$")
	u.expect("consume orders --partition 0 --offset 1 --to-end --json", "", 0, `"offset":1,.*"value":"late"`)
	u.expect(abort+" --yes", "", 0, `^Aborted the transaction of "billing-1" .* on 1 partition\. The producer is fenced\.$`)
	u.expect(abort+" --yes", "", 1, "no transaction is open on orders-0$")
	u.expect("txn abort -t orders -p 1 --start-offset 0 --yes --json", "", 0, `^\{"applied":true,"fenced":null,"hanging":\[\{"transactionalId":null,"state":"Hanging",`)
	u.expect("consume orders"+committedOnly, "", 0, `\Abefore\nafter\n\z`)
	u.expect("cluster health --timeout 1m", "", 0, "The cluster is healthy.")
}

func TestALiveTransactionIsAbortedThroughItsCoordinator(t *testing.T) {
	t.Parallel()
	c := startForTransactions(t, 1, "3")
	u := newUser(t, c)
	u.expect("topic create orders --partitions 2", "", 0)
	newApplication(t, c, "a\x1b[2J").begin("orders", "kept").end(kgo.TryCommit)
	u.await("txn list", `^a\\x1b\[2J +CompleteCommit +- `)
	billing := newApplication(t, c, "billing").begin("orders", "lost", "lost")
	u.expect("txn list --state ongoing", "", 0, `\A.*\nbilling +Ongoing +\d\S*s +\d+ +0 +1 +orders:0,1\n\z`)
	u.expect("txn describe billing", "", 0, `^Timeout: +10m0s$`, `^Coordinator: +broker 1$`, `^orders +0 +2 +Ongoing\norders +1 +0 +Ongoing$`)
	u.expect("cluster health --timeout 1m", "", 0, "The cluster is healthy.")
	if got := offers(t, "txn abort |", u.bootstrap, "--timeout=90s"); got != "billing :4" {
		t.Errorf("completion offers %q", got)
	}

	// Named by one partition, it is still aborted on all.
	u.expect("txn abort -t orders -p 1 --start-offset 0 --yes", "", 0, `^Aborted the transaction of "billing" .* on 2 partitions\. The producer is fenced\.$`)
	if err := billing.client.EndTransaction(t.Context(), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		t.Errorf("the producer's commit gave %v", err)
	}
	u.expect("consume orders"+committedOnly, "", 0, `\Akept\n\z`)
	for line, want := range map[string]string{
		"txn abort billing --yes": `"billing" has no open transaction to abort: its state is Empty$`,
		"txn abort nobody --yes":  `"nobody" does not exist`,
		"txn describe nobody":     `"nobody" does not exist`,
		"txn abort":               "either by its transactional ID or by --topic",
		"txn abort billing -t orders -p 0 --start-offset 0": "either by its transactional ID or by --topic",
		"txn abort -t orders":                               "by --topic, --partition and --start-offset",
		"txn abort -t orders -p 2 --start-offset 0":         "has no partition 2",
		"txn abort -t absent -p 0 --start-offset 0":         `"absent" does not exist`,
		"txn list --state stuck":                            `--state "stuck": want Ongoing, `,
		"txn list --older-than -1s":                         "want a length of time",
		"consume orders --isolation-level serializable":     "want read_uncommitted or read_committed",
	} {
		u.expect(line, "", 1, want)
	}

	c.StopNode(1)
	dump := func(pattern string, want ...string) {
		t.Helper()
		paths, _ := filepath.Glob(filepath.Join(c.DataDir(1), pattern))
		user{t, "--no-records=false"}.expect("log dump "+strings.Join(paths, " "), "", 0, want...)
	}
	dump("orders-0/*.txnindex", `^aborted producer=\d+ offsets=2\.\.3 last-stable-offset=4$`)
	dump("orders-0/*.snapshot", `^producer id=\d+ epoch=1 .*coordinator-epoch=0$`)
	dump(transactionsTopic+"-*/*.log", `"transactionalId":"billing","state":"PrepareAbort",.*"timeoutMs":600000,"partitions":\{"orders":\[0,1\]\}`)
}

func TestAnAbortThatACommitOvertakesSaysSo(t *testing.T) {
	t.Parallel()
	c := startForTransactions(t, 1, "1")
	u := newUser(t, c)
	u.expect("topic create orders --partitions 2", "", 0)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.BootstrapServers()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	a := newAdmin(client)
	billing := newApplication(t, c, "billing").begin("orders", "whole", "whole")
	plan, err := a.planAbortOf(t.Context(), "billing", time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	billing.end(kgo.TryCommit)
	billing.begin("orders", "next", "next")
	const want = "committed before it could be aborted, at offset 1 of orders-0, and its records stand; the producer is fenced"
	if err := a.applyAbort(t.Context(), plan); err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("the abort gave %v", err)
	}
	u.expect("consume orders"+committedOnly, "", 0, `\Awhole\nwhole\n\z`)
}

func TestAbortNeverTearsACommit(t *testing.T) {
	t.Parallel()
	c := startForTransactions(t, 2, "1")
	billing := newApplication(t, c, "billing")
	admin := kadm.NewClient(billing.client)
	if _, _, err := billing.client.ProducerID(t.Context()); err != nil {
		t.Fatal(err)
	}
	home := admin.FindTxnCoordinators(t.Context(), "billing")["billing"].NodeID
	away := 3 - home
	via := func(id int32) user { return user{t, "--bootstrap-server=" + c.BootstrapServers()[id-1]} }
	via(home).expect("topic create orders --partitions 2 -r 1", "", 0)
	via(home).await("topic describe orders", `^0 +[12] .* 0\n1 +[12] .* 0$`)
	billing.begin("orders", "whole", "whole")
	topics, err := admin.ListTopics(t.Context(), "orders")
	if err != nil {
		t.Fatal(err)
	}
	abortOn := make(map[int32]string)
	for _, p := range topics["orders"].Partitions {
		abortOn[p.Leader] = fmt.Sprintf("txn abort -t orders -p %d --start-offset 0 --yes", p.Partition)
	}

	c.StopNode(home)
	via(away).expect(abortOn[away], "", 1, "refusing to abort, since a coordinator may be committing this transaction: .*no leader for 1 partition of __transaction_state")
	via(away).expect("txn list", "", 1, `^- +Unknown .* orders:\d$`)
	c.StartNode(home)
	via(home).await("txn list", `^billing +Ongoing `)

	c.StopNode(away)
	billing.end(kgo.TryCommit)
	via(home).expect("txn abort billing --yes", "", 1, "its coordinator is committing it")
	via(home).expect("txn list", "", 1, `^billing +PrepareCommit `, "may hang unseen on 1 partition whose leader did not answer")
	c.StartNode(away)
	via(home).await("consume orders"+committedOnly, `\Awhole\nwhole\n\z`)
}

func TestConsumeAndLagWithTransactions(t *testing.T) {
	t.Parallel()
	c := startForTransactions(t, 1, "1")
	u := newUser(t, c)
	u.expect("topic create orders --partitions 1", "", 0)
	first, second := newApplication(t, c, "first"), newApplication(t, c, "second")
	first.begin("orders", "committed").end(kgo.TryCommit)
	u.await("txn list", `^first +CompleteCommit `)
	u.expect("group reset-offsets audit --topic orders --to-offset 1 --yes", "", 0)
	u.expect("group describe audit --json", "", 0, `"committedOffset":1,"endOffset":2,"lag":0,`)

	// The last offset below the open transaction is an aborted record, whose marker lies beyond it.
	first.begin("orders", "aborted")
	second.begin("orders", "open")
	first.end(kgo.TryAbort)
	u.await("txn list", `^first +CompleteAbort `)
	u.expect("group describe audit --json", "", 0, `"committedOffset":1,"endOffset":5,"lag":4,`)
	u.expect("consume orders --to-end", "", 0, `\Acommitted\naborted\nopen\n\z`)
	u.expect("consume orders"+committedOnly, "", 0, `\Acommitted\nAn open transaction hides`)
	u.expect("consume orders --offset 4"+committedOnly, "", 0, `\AAn open transaction hides`)
	u.expect("consume orders -g billing"+committedOnly, "", 0, `\Acommitted\nAn open transaction hides`)

	second.end(kgo.TryCommit)
	u.await("txn list", `^second +CompleteCommit `)
	u.expect("consume orders -g billing"+committedOnly, "", 0, `\Aopen\n\z`)
	u.expect("group describe billing --json", "", 0, `"committedOffset":6,"endOffset":6,"lag":0,`)
}
