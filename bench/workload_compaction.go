package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const (
	compactionRecordBytes = 256
	compactionRecords     = 512 << 10
	recordsPerKey         = 32
	compactionPasses      = 2
	cleanerBackoff        = 20 * time.Millisecond
	// A record that is this much later than the others starts a segment. Both systems allow an hour.
	segmentAge = 30 * time.Minute
)

var (
	compactionRate = report.Figure{Name: "rate", Unit: "MiB/s", HigherIsBetter: true, Target: 1}

	compactionWorkload = &workload{
		name: "compaction", title: "compact 128 MiB of 256-byte records, 32 for each key",
		figures: []report.Figure{compactionRate},
		run:     runCompaction, needs: warm,
	}
)

// runCompaction counts the faster pass, since the first is also the warm-up of this path. The
// cleaner's rest is short only meanwhile, or its polling would count against an idle cluster.
func runCompaction(ctx context.Context, t *trial) error {
	backoff := kadm.AlterConfig{Name: "log.cleaner.backoff.ms", Value: new(strconv.FormatInt(cleanerBackoff.Milliseconds(), 10))}
	if err := altered(kadm.NewClient(t.admin).AlterBrokerConfigs(ctx, []kadm.AlterConfig{backoff})); err != nil {
		return err
	}
	var fastest float64
	for range compactionPasses {
		rate, err := compactOnce(ctx, t.cluster, max(scaled(t.opts, int64(compactionRecords)), recordsPerKey))
		if err != nil {
			return err
		}
		fastest = max(fastest, rate)
	}
	t.record(compactionRate, fastest)
	backoff.Op, backoff.Value = kadm.DeleteConfig, nil
	return altered(kadm.NewClient(t.admin).AlterBrokerConfigs(ctx, []kadm.AlterConfig{backoff}))
}

func altered(responses kadm.AlterConfigsResponses, err error) error {
	for _, r := range responses {
		if r.Err != nil {
			return fmt.Errorf("changing a setting: %w: %s", r.Err, r.ErrMessage)
		}
	}
	return err
}

func (t *topic) set(ctx context.Context, name, value string) error {
	return altered(kadm.NewClient(t.cluster.admin).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: name, Value: &value}}, t.name))
}

func compactOnce(ctx context.Context, c *cluster, records int64) (mebibytesPerSecond float64, err error) {
	topic, err := c.readyTopic(ctx, 1)
	if err != nil {
		return 0, err
	}
	if err := topic.set(ctx, "segment.ms", strconv.FormatInt(segmentAge.Milliseconds(), 10)); err != nil {
		return 0, err
	}
	latest, err := topic.fillWithKeys(ctx, records)
	if err != nil {
		return 0, err
	}
	syscall.Sync() // or write-back would compete with the cleaner
	dirty, err := topic.largestReplica()
	if err != nil {
		return 0, err
	}

	began := time.Now()
	if err := topic.set(ctx, "cleanup.policy", "compact"); err != nil {
		return 0, err
	}
	err = retry(ctx, "every replica to shrink", func() error {
		size, err := topic.largestReplica()
		if err == nil && size > 2*dirty/recordsPerKey {
			err = fmt.Errorf("one still has %d of its %d bytes", size, dirty)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return float64(dirty) / (1 << 20) / time.Since(began).Seconds(), topic.verifyLatest(ctx, latest, records)
}

// fillWithKeys writes records under random keys, and then one more that closes their segment.
// It returns the serial number of each key's last record.
func (t *topic) fillWithKeys(ctx context.Context, records int64) (latest map[string]int64, err error) {
	w, err := t.newWriter(compactionRecordBytes, kgo.ProducerLinger(5*time.Millisecond), kgo.MaxBufferedRecords(bulkBuffered))
	if err != nil {
		return nil, err
	}
	defer w.client.Close()
	latest = map[string]int64{}
	random := rand.New(rand.NewPCG(1, 1))
	send := func(serial int64, at time.Time) {
		record := w.newRecord(0, serial)
		record.Key, record.Timestamp = binary.BigEndian.AppendUint64(nil, random.Uint64N(uint64(records/recordsPerKey))), at
		latest[string(record.Key)] = serial
		w.client.Produce(ctx, record, w.promise)
	}
	now := time.Now()
	for serial := int64(0); serial < records && ctx.Err() == nil; serial++ {
		send(serial, now)
	}
	if err := w.flush(ctx); err != nil {
		return nil, err
	}
	send(records, now.Add(segmentAge+time.Minute))
	return latest, w.flush(ctx)
}

// largestReplica is the size of the segments on the broker that has most of the topic.
func (t *topic) largestReplica() (largest int64, err error) {
	for _, broker := range t.cluster.brokers {
		dir := os.DirFS(broker.DataDir)
		segments, err := fs.Glob(dir, t.name+"-0/*.log")
		if err != nil {
			return 0, err
		}
		var size int64
		for _, segment := range segments {
			info, err := fs.Stat(dir, segment)
			if err != nil {
				return 0, err
			}
			size += info.Size()
		}
		largest = max(largest, size)
	}
	return largest, nil
}

// verifyLatest reads up to the record with the last serial number, and checks each key's last value.
func (t *topic) verifyLatest(ctx context.Context, want map[string]int64, last int64) error {
	r, err := t.newReader()
	if err != nil {
		return err
	}
	defer r.client.Close()
	got := map[string]int64{}
	for reached := int64(-1); reached < last && err == nil; {
		err = r.read(ctx, 1, func(record *kgo.Record) { got[string(record.Key)], reached = serialOf(record), record.Offset })
	}
	if !maps.Equal(got, want) {
		err = cmp.Or(err, fmt.Errorf("after compaction, the %d keys read do not have the latest values of the %d written", len(got), len(want)))
	}
	return err
}
