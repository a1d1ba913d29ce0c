//go:build interop

package interop

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/ctl/ctltest"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestKafkaTransactionsAndDumpLog(t *testing.T) {
	c := start(t, "--override", ctltest.Verification+"=false", "--override", "transaction.state.log.num.partitions=1",
		"--override", "broker.session.timeout.ms=60000") // Every replica must stay in sync.
	c.kctl("topic create orders --partitions 1", "")
	begin := func(id string) (*kgo.Client, int64) {
		client, err := kgo.NewClient(kgo.SeedBrokers(c.broker), kgo.TransactionalID(id), kgo.TransactionTimeout(15*time.Minute))
		c.must(err)
		t.Cleanup(client.Close)
		c.must(client.BeginTransaction())
		record := &kgo.Record{Topic: "orders", Value: []byte(id)}
		c.must(client.ProduceSync(t.Context(), record).FirstErr())
		return client, record.ProducerID
	}
	// The offsets are: 0 committed, 1 its marker, 2 hanging, 3 live, 4 and 5 their markers, 6 open to the end.
	done, doneID := begin("done")
	c.must(done.EndTransaction(t.Context(), kgo.TryCommit))
	rig.Eventually(t, "the commit to complete", func() error {
		if listed := c.kctl("txn list --timeout 1m", ""); !strings.Contains(listed, "CompleteCommit") {
			return errors.New(listed)
		}
		return nil
	})
	// find-hanging looks only at producers whose last record is older than the longest timeout.
	hangingID := ctltest.Hang(t, c.Bootstrap(), nil, &kgo.Record{Topic: "orders", Value: []byte("late"), Timestamp: time.Now().Add(-time.Hour)})
	live, liveID := begin("live")

	listed := c.kafka("kafka-transactions list", "")
	c.wantMatches(listed, 1, fmt.Sprintf(`^done\s+\d\s+%d\s+CompleteCommit\s*$`, doneID))
	c.wantMatches(listed, 1, fmt.Sprintf(`^live\s+\d\s+%d\s+Ongoing\s*$`, liveID))
	c.wantMatches(c.kafka("kafka-transactions describe --transactional-id live", ""), 1,
		fmt.Sprintf(`^\d\s+live\s+%d\s+0\s+Ongoing\s+900000\s+\d{13}\s+\d+\s+orders-0\s*$`, liveID))
	producers := c.kafka("kafka-transactions describe-producers --topic orders --partition 0", "")
	c.wantMatches(producers, 1, fmt.Sprintf(`^%d\s+1\s+\d+\s+-?\d+\s+\d{13}\s+None\s*$`, doneID))
	c.wantMatches(producers, 1, fmt.Sprintf(`^%d\s+0\s+-1\s+0\s+\d{13}\s+3\s*$`, liveID))
	hanging := c.kafka("kafka-transactions find-hanging --topic orders", "")
	c.wantMatches(hanging, 1, `^orders\s`)
	c.wantMatches(hanging, 1, fmt.Sprintf(`^orders\s+0\s+%d\s+0\s+-1\s+2\s+\d{13}\s+\d+\s*$`, hangingID))

	c.kafka("kafka-transactions abort --topic orders --partition 0 --start-offset 2", "")
	c.kafka("kafka-transactions forceTerminateTransaction --transactionalId live", "")
	if err := live.EndTransaction(t.Context(), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		t.Errorf("the terminated producer's commit gave %v", err)
	}
	c.wantEqual(c.kctl("txn list --state ongoing,hanging --json --timeout 1m", ""), "[]\n")
	c.wantEqual(c.kctl("consume orders --isolation-level read_committed --to-end --timeout 1m", ""), "done\n")
	_, openID := begin("open")
	c.dev.Interrupt()

	// Each broker builds its own abort index and snapshot.
	files := c.segments("orders-0")
	for _, n := range c.Nodes()[c.Controllers:] {
		files = slices.Concat(files, c.glob(n.DataDir, "orders-0", "*.txnindex"), c.glob(n.DataDir, "orders-0", "*7.snapshot"))
	}
	dump := c.dumpLog(files, "--deep-iteration")
	c.wantMatches(dump, 1, `^\| offset: 1 .* endTxnMarker: COMMIT coordinatorEpoch: \d+$`)
	c.wantMatches(dump, 2, `^\| offset: [45] .* endTxnMarker: ABORT coordinatorEpoch: \d+$`)
	c.wantMatches(dump, c.Brokers, fmt.Sprintf(`^version: 0 producerId: %d firstOffset: 2 lastOffset: 4 lastStableOffset: 3$`, hangingID))
	c.wantMatches(dump, c.Brokers, fmt.Sprintf(`^version: 0 producerId: %d firstOffset: 3 lastOffset: 5 lastStableOffset: 6$`, liveID))
	c.wantMatches(dump, c.Brokers, fmt.Sprintf(`^producerId: %d producerEpoch: 0 .* currentTxnFirstOffset: OptionalLong\[6\] `, openID))

	states := c.dumpLog(c.segments("__transaction_state-0"), "--transaction-log-decoder")
	c.wantMatches(states, 0, `(?i)error|unknown`)
	for id, status := range map[string]string{"open": "Ongoing", "done": "CompleteCommit", "live": "CompleteAbort"} {
		c.atLeast(states, 1, fmt.Sprintf(`"transactionalId":"%s".*"transactionStatus":"%s",`, id, status))
	}
}
