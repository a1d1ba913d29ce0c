package health

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTransactionsThatHoldReadersBackAreNamed(t *testing.T) {
	open := func(partition int32, producer, ageMillis int64) OpenTransaction {
		return OpenTransaction{Topic: "orders", Partition: partition, ProducerID: producer, FirstOffset: 40, Lag: 2, AgeMillis: ageMillis}
	}
	f := Facts{Holdups: []Holdup{
		{open(0, 7, 90_500), 2, Running, "billing"},
		{open(1, 7, 70_000), 1, Running, "billing"},
		{open(2, 8, 65_000), 1, Ending, "audit"},
		{open(3, 9, 60_000), 3, Unjudged, ""},
		{open(4, 10, 59_999), 3, Running, "brief"},
		{open(5, 11, 1000), 3, Hangs, ""},
	}}
	var got []string
	for _, found := range slices.Concat(f.ofHangingTransactions(), f.ofLongTransactions()) {
		got = append(got, fmt.Sprint(found.Severity, " ", found.Code, found.Nodes, found.Examples), found.What, found.Remedy)
	}
	want := []string{
		"problem transaction-hanging[3] []",
		"A transaction of producer 11 hangs on orders-5: it has been open for 1s, and no coordinator will end it. Readers with read_committed stop at offset 40, 2 offsets short of the end.",
		"Run `kctl txn abort --topic orders --partition 5 --start-offset 40`.",
		"warning transaction-long[1 2] [orders-0 at offset 40 orders-1 at offset 40]",
		`The transaction of "billing" (producer 7) has been open for 1m30s, and holds back readers with read_committed on 2 partitions.`,
		"Its producer or its timeout will end it. To end it now, run `kctl txn abort --topic orders --partition 0 --start-offset 40`.",
		"warning transaction-long[1] [orders-2 at offset 40]",
		`The transaction of "audit" (producer 8) has been open for 1m5s, and holds back readers with read_committed on 1 partition.`,
		"Its coordinator is ending it, and finishes once each of its partitions has a leader and enough replicas. `kctl txn list` shows them.",
		"warning transaction-long[3] [orders-3 at offset 40]",
		"A transaction of producer 9 has been open for 1m0s, and holds back readers with read_committed on 1 partition.",
		"Its coordinator could not be asked. Put any problem above right, and run `kctl txn list`.",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
