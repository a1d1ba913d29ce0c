package ctl

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func bigEndian(entries any) []byte {
	data, err := binary.Append(nil, binary.BigEndian, entries)
	if err != nil {
		panic(err)
	}
	return data
}

func sampleAbortIndex() []byte {
	return bigEndian([]abortEntry{{0, 7, 10, 14, 12}, {0, 8, 12, 20, 21}})
}

func sampleSnapshot() []byte {
	body := slices.Concat(bigEndian(int32(2)), bigEndian([]producerEntry{{7, 2, 9, 30, 4, 1000, -1, 26}, {8, 1, -1, -1, 0, 2000, 3, -1}}))
	return slices.Concat([]byte{0, 1}, bigEndian(crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli))), body)
}

func TestDumpShowsTheAbortIndex(t *testing.T) {
	const name = "0.txnindex"
	index := sampleAbortIndex()
	expectDump(t, name, index, "", 0, `\Atxnindex \S+\naborted producer=7 offsets=10\.\.14 last-stable-offset=12\naborted producer=8 .*\n\z`)
	expectDump(t, name, index, "--json", 0, `^\{"type":"aborted","producerId":8,"firstOffset":12,"lastOffset":20,"lastStableOffset":21\}$`)
	expectDump(t, name, index[:40], "", 1, `^aborted producer=7 `, "is damaged at position 34, the tail is torn")
	expectDump(t, name, slices.Concat(index[34:], index[:34]), "", 1, `at position 34, the offsets 10\.\.14 are out of order`)
	expectDump(t, name, slices.Concat([]byte{0, 9}, index[2:]), "", 1, "version is 9, not 0")
}

func TestDumpShowsASnapshot(t *testing.T) {
	const name = "0.snapshot"
	snapshot := sampleSnapshot()
	expectDump(t, name, snapshot, "", 0,
		`^producer id=7 epoch=2 time=1970-01-01T00:00:01.000Z offsets=26\.\.30 last-sequence=9 transaction-open-from=26$`,
		`^producer id=8 epoch=1 \S+ coordinator-epoch=3$`)
	expectDump(t, name, snapshot, "--json", 0, `^\{"type":"producer","producerId":7,.*"transactionFirstOffset":26\}$`)
	expectDump(t, name, nil, "", 1, "the file ends within its header")
	expectDump(t, name, snapshot[:56], "", 1, "the header counts 2 entries, and the file has 1")
	snapshot[20]++
	expectDump(t, name, snapshot, "", 1, "the CRC does not match")
}

func TestDumpDecodesTheTransactionTopic(t *testing.T) {
	key := (&kmsg.TxnMetadataKey{TransactionalID: "billing"}).AppendTo(nil)
	value := kmsg.NewTxnMetadataValue()
	value.Version, value.ProducerID, value.State, value.ClientTransactionVersion = 1, 7, kmsg.TransactionStateOngoing, 2
	value.Topics = []kmsg.TxnMetadataValueTopic{{Topic: "t", Partitions: []int32{2}}}
	segment := batch.Build(batch.BuildOptions{}, batch.Record{Key: key, Value: value.AppendTo(nil)}, batch.Record{Key: key}, batch.Record{Key: key, Value: []byte("?")})
	patterns := []string{
		`\{"kind":"transaction","transactionalId":"billing","state":"Ongoing","producerId":7,.*"partitions":\{"t":\[2\]\},.*"transactionVersion":2,`,
		`"billing","deleted":true\}$`, `value="\?"$`,
	}
	expectDump(t, "__transaction_state-7/"+firstSegment, segment, "", 0, patterns...)
	expectDump(t, firstSegment, segment, "--transaction-log-decoder", 0, patterns...)
}

func FuzzDumpSidecars(f *testing.F) {
	f.Add(sampleAbortIndex())
	f.Add(sampleSnapshot())
	f.Fuzz(func(t *testing.T, data []byte) {
		for suffix, dump := range sidecars {
			err := dump(dumpFormat{w: bufio.NewWriter(io.Discard)}, bytes.NewReader(data))
			if fault, ok := errors.AsType[*damage](err); err != nil && (!ok || fault.Position > int64(len(data))) {
				t.Errorf("as a %s: %v", suffix, err)
			}
		}
	})
}
