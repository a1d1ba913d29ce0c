package test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

const (
	rotRecords      = 10_000
	rotBatchRecords = 100
)

// rotFields has a byte of each part of a batch. The CRC covers only the first.
var rotFields = []struct {
	name string
	at   int
}{{"value", batch.HeaderBytes + 50}, {"base offset", 6}, {"length", 10}, {"epoch", 15}}

func rotValue(offset int64) string { return fmt.Sprintf("%0300d", offset) }

// newRotScenario fills several segments of a topic that broker 1 leads.
func newRotScenario(t *testing.T, replicas ...int32) *scenario {
	t.Helper()
	properties := unshaken(withoutRebalance())
	properties["log.segment.bytes"], properties["kontiki.scrub.interval.ms"] = "1048576", "200"
	s := &scenario{t: t, Cluster: rig.Start(t, rig.Options{Controllers: 1, Properties: properties}), load: &workload.Load{}}
	s.load.Topic = "rot"
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: "rot", NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}
	resp, err := s.ask(2, req)
	s.must(err)
	s.must(kerr.ErrorForCode(resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode))
	s.AwaitFullISRs("rot")
	client := s.Client(kgo.DefaultProduceTopic("rot"), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ManualFlushing())
	for offset := range int64(rotRecords) {
		client.Produce(t.Context(), kgo.StringRecord(rotValue(offset)), nil)
		if (offset+1)%rotBatchRecords == 0 {
			s.must(client.Flush(s.patience()))
		}
	}
	return s
}

// rot flips a bit in the n'th batch of broker 1's oldest segment, and returns that batch's offsets.
func (s *scenario) rot(n, at int) (first, last int64) {
	s.t.Helper()
	path := filepath.Join(s.folder(1, 0), fmt.Sprintf("%020d.log", 0))
	data, err := os.ReadFile(path)
	s.must(err)
	position := 0
	for range n {
		position += 12 + int(binary.BigEndian.Uint32(data[position+8:]))
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	s.must(err)
	_, err = file.WriteAt([]byte{data[position+at] ^ 2}, int64(position+at))
	s.must(errors.Join(err, file.Close()))
	return batch.Batch(data[position:]).BaseOffset(), batch.Batch(data[position:]).LastOffset()
}

// wantRecords reads the topic, which must hold every record unchanged but for those from first to last.
func (s *scenario) wantRecords(client *kgo.Client, first, last int64) {
	s.t.Helper()
	defer client.Close()
	for next := int64(0); next < rotRecords; {
		fetches := client.PollFetches(s.patience())
		s.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			if next == first {
				next = last + 1
			}
			if r.Offset != next || string(r.Value) != rotValue(next) {
				s.t.Fatalf("wanted the record of offset %d, and got %q at %d", next, r.Value, r.Offset)
			}
			next++
		}
	}
}

func (s *scenario) awaitRepairs(want int) {
	s.t.Helper()
	rig.Eventually(s.t, "broker 1 to be repaired", func() error {
		if got := strings.Count(s.Log(1), "repaired damaged records"); got < want {
			return fmt.Errorf("it has logged %d repairs of %d", got, want)
		}
		return workload.CompareReplicas(s.folder(1, 0), s.folder(2, 0), s.folder(3, 0))
	})
}

func TestR21AFlippedBitOnTheLeaderIsRepaired(t *testing.T) {
	t.Parallel()
	s := newRotScenario(t, 1, 2, 3)
	for i, field := range rotFields {
		t.Log("while it runs:", field.name)
		s.rot(3+i, field.at)
		s.awaitRepairs(1 + i)
		s.wantRecords(s.Client(kgo.ConsumeTopics("rot")), -1, -1)
	}

	// It stops last and starts first, so that it leads with the damage and has nobody to ask.
	s.Stop(3, 2, 1)
	for i := len(rotFields) - 1; i >= 0; i-- {
		s.rot(3+4*i, rotFields[i].at)
	}
	s.Start(1)
	s.AwaitLog(1, "cannot repair damaged records yet")
	s.Start(2, 3)
	s.awaitRepairs(2 * len(rotFields))
	s.AwaitFullISRs("rot")
	s.wantRecords(s.Client(kgo.ConsumeTopics("rot")), -1, -1)
	for _, id := range s.BrokerIDs() {
		s.wantNotLogged(id, "dropping committed records")
	}
}

func TestTheOnlyCopyRotsAndTheOperatorGivesItUp(t *testing.T) {
	t.Parallel()
	s := newRotScenario(t, 1)
	first, last := s.rot(5, rotFields[0].at)
	s.awaitHealth(1, "records-lost [1] 1", "single-replica [] 1", "min-isr-above-replicas [] 1")
	offsets := fmt.Sprintf("offsets %d to %d", first, last)
	s.kctlOnBrokers("cluster health", 1, "rot-0 "+offsets)
	if code := s.fetch(1, 0, first).ErrorCode; code != kerr.KafkaStorageError.Code {
		t.Errorf("a fetch of the damage got %v", kerr.ErrorForCode(code))
	}
	rig.Eventually(t, "kctl consume to name the damage", func() error {
		return s.checkRestoreStep(fmt.Sprintf("consume rot --partition 0 --offset %d --to-end --timeout 2s --bootstrap-server %s", first, s.Node(1).Address),
			1, fmt.Sprintf("leader of rot-0 cannot read offset %d .*kctl cluster health", first))
	})

	s.kctlOnBrokers("partition abandon --topic rot", 0, "No good copy of "+offsets+" of rot-0")
	waiting := s.Client(kgo.ConsumeTopics("rot"), kgo.MetadataMinAge(100*time.Millisecond))
	s.kctlOnBrokers("partition reassign --topic rot:0 --replicas 1,2 --change-replication-factor --yes", 0, "")
	// The new replica may have yet to say that it lacks them.
	s.kctlOnBrokers("partition abandon --topic rot --yes --force", 0, "Gave up "+offsets)
	s.wantRecords(waiting, first, last)
	s.awaitHealth(0)
	s.must(workload.CompareReplicas(s.folder(1, 0), s.folder(2, 0)))
}
