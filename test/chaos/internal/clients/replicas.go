package clients

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// readReplicas sums up every replica's files, the coordinators' too. It fails while any differ, since a
// follower may be catching up, or a cleaner swapping segments.
func (l *Load) readReplicas(ctx context.Context, admin *kadm.Client, logDirs map[int32][]string) error {
	view, err := admin.Metadata(ctx, append(topics(), offsetsTopic, transactionsTopic)...)
	if err = errors.Join(err, view.Topics.Error()); err != nil {
		return err
	}
	l.history.Replicas = nil
	for _, topic := range view.Topics.Sorted() {
		for _, p := range topic.Partitions.Sorted() {
			replicas := copiesOf(history.Log{
				Topic: p.Topic, Partition: p.Partition,
				Compacted: topic.IsInternal || p.Topic == compactedTopic, Tiered: l.tiers(p.Topic),
			}, p.Replicas, logDirs)
			l.history.Replicas = append(l.history.Replicas, replicas)
			if !replicas.Agree() {
				err = errors.Join(err, fmt.Errorf("those of %s do not agree", replicas.Partition))
			}
		}
	}
	return err
}

func copiesOf(log history.Log, brokers []int32, logDirs map[int32][]string) history.Replicas {
	replicas := history.Replicas{Partition: log.String()}
	held, errs := make([][]byte, len(brokers)), make([]error, len(brokers))
	for i, broker := range brokers {
		held[i], errs[i] = readCopy(logDirs[broker], replicas.Partition)
	}
	for i, broker := range brokers {
		c, err := history.Copy{Broker: broker}, errs[i]
		if err == nil {
			c.Digest, err = digestOf(log, held[i], held)
		}
		if err != nil {
			c.Err = err.Error()
		}
		replicas.Copies = append(replicas.Copies, c)
	}
	return replicas
}

func readCopy(logDirs []string, partition string) ([]byte, error) {
	for _, dir := range logDirs {
		if data, err := workload.ReadLog(filepath.Join(dir, partition)); !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
	}
	return nil, fmt.Errorf("it is in none of %v", logDirs)
}

// digestOf sums up one of all the copies of a log.
func digestOf(log history.Log, data []byte, all [][]byte) (string, error) {
	switch {
	case log.Compacted:
		return digestOfTable(data)
	case log.Tiered && len(data) == 0:
		return "", errors.New("it has kept nothing, despite local.retention.bytes")
	case log.Tiered: // Each replica has its own local start, from which it must match those that start earlier.
		for _, other := range all {
			if bytes.HasSuffix(other, data) {
				data = other
			}
		}
	}
	return fmt.Sprintf("%d bytes with hash %.6x", len(data), sha256.Sum256(data)), nil
}

// digestOfTable sums up what no compaction may change: the last committed record of each key that is not deleted.
func digestOfTable(log []byte) (string, error) {
	parsed, end := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{KeepControlRecords: true},
		&kmsg.FetchResponseTopicPartition{RecordBatches: log}, kgo.DefaultDecompressor(), nil)
	if parsed.Err != nil {
		return "", parsed.Err
	}
	table, open := map[string]*kgo.Record{}, map[int64][]*kgo.Record{}
	put := func(r *kgo.Record) {
		if old := table[string(r.Key)]; old == nil || old.Offset < r.Offset {
			table[string(r.Key)] = r
		}
	}
	for _, r := range parsed.Records {
		switch {
		case r.Attrs.IsControl():
			if kmsg.ControlRecordKeyType(binary.BigEndian.Uint16(r.Key[2:])) == kmsg.ControlRecordKeyTypeCommit {
				for _, committed := range open[r.ProducerID] {
					put(committed)
				}
			}
			delete(open, r.ProducerID)
		case r.Attrs.IsTransactional():
			open[r.ProducerID] = append(open[r.ProducerID], r)
		default:
			put(r)
		}
	}
	maps.DeleteFunc(table, func(_ string, r *kgo.Record) bool { return r.Value == nil })
	hash := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(table)) {
		fmt.Fprintf(hash, "%x %d %d %x\n", key, table[key].Offset, table[key].LeaderEpoch, table[key].Value)
	}
	return fmt.Sprintf("%d keys before offset %d with hash %.6x", len(table), end, hash.Sum(nil)), nil
}
