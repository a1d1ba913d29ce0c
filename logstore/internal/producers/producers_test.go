package producers

import (
	"testing"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func TestAFullTableForgetsTheLongestIdle(t *testing.T) {
	var table Table
	var offset int64
	write := func(id int64) {
		b := batch.Build(batch.BuildOptions{ProducerID: id}, batch.Record{})
		b.Assign(offset, 0)
		table.Record(b, 0)
		offset++
	}
	for id := int64(maxProducers); id > 0; id-- {
		write(id)
	}
	write(maxProducers)
	if table.Len() != maxProducers {
		t.Fatalf("the table has %d producers, want %d", table.Len(), maxProducers)
	}
	write(maxProducers + 1)
	if table.Len() > maxProducers || table.Knows(maxProducers-1) || !table.Knows(maxProducers) || !table.Knows(maxProducers+1) || !table.Knows(1) {
		t.Errorf("the wrong %d producers are left", table.Len())
	}
}

func TestR24AFullTableKeepsAProducerInATransaction(t *testing.T) {
	var table Table
	for id := range int64(maxProducers + 2) {
		b := batch.Build(batch.BuildOptions{ProducerID: id, Idempotent: true, Transactional: id == 0}, batch.Record{})
		b.Assign(id, 0)
		table.Record(b, 0)
	}
	if !table.Knows(0) || table.Knows(1) || table.FirstUnstable(maxProducers) != 0 {
		t.Errorf("the wrong %d producers are left", table.Len())
	}
}
