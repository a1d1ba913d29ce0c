package group

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR33OffsetsJoinOnlyALiveTransaction(t *testing.T) { runScripts(t, "R33*") }

func TestR37OffsetsArePendingUntilTheMarker(t *testing.T) {
	runScripts(t, "R37*")
	runConsumerScripts(t, "R37*")
}

// An entry is a record of the log with what its batch says of it.
type entry struct {
	coordinator.Record
	producerID int64 // -1 outside transactions
	marker     *batch.Marker
}

func (r *rig) entries() (entries []entry) {
	for _, b := range r.log.Batches() {
		for record, err := range b.Records(math.MaxInt32) {
			if err != nil {
				r.t.Fatalf("%v", err)
			}
			e := entry{Record: coordinator.Record{Offset: record.Offset, Key: record.Key, Value: record.Value}, producerID: b.ProducerID()}
			if marker, ok := b.Marker(); ok {
				e.marker = &marker
			}
			entries = append(entries, e)
		}
	}
	return entries
}

func (s *script) showEntry(e entry) string {
	switch {
	case e.marker != nil && e.marker.Commit:
		return fmt.Sprintf("log: producer %d commits", e.producerID)
	case e.marker != nil:
		return fmt.Sprintf("log: producer %d aborts", e.producerID)
	case e.producerID >= 0:
		return fmt.Sprintf("%s by producer %d", s.showRecord(e.Record), e.producerID)
	}
	return s.showRecord(e.Record)
}

// An enlistment is a question to a transaction's coordinator.
type enlistment struct {
	partition metadata.PartitionID
	add       bool
	done      func(error)
}

// enlist says yes at once, unless a script has asked to give the answers itself.
func (r *rig) enlist(_ Transaction, partition metadata.PartitionID, add bool, done func(error)) {
	if !r.holdsEnlistments {
		done(nil)
		return
	}
	r.enlistments = append(r.enlistments, enlistment{partition, add, done})
}

// answerEnlistment answers the oldest question with an error's name, or "ok".
func (s *script) answerEnlistment(name string) string {
	if len(s.enlistments) == 0 {
		return "nothing was asked"
	}
	asked := s.enlistments[0]
	s.enlistments = s.enlistments[1:]
	var code int16
	for codeName(code) != name {
		if code++; code == math.MaxUint8 {
			s.t.Fatalf("unknown error %q", name)
		}
	}
	asked.done(kerr.ErrorForCode(code))
	return fmt.Sprintf("asked: %s-%d, add=%v", s.img.TopicByID(asked.partition.Topic).Name, asked.partition.Index, asked.add)
}

func txnCommitRequest(e event, plain *kmsg.OffsetCommitRequest) *kmsg.TxnOffsetCommitRequest {
	req := &kmsg.TxnOffsetCommitRequest{
		Version: plain.Version, TransactionalID: "x", ProducerID: int64(e.number("producer", 1)), ProducerEpoch: int16(e.number("producer-epoch", 0)),
		Group: plain.Group, Generation: plain.Generation, MemberID: plain.MemberID, InstanceID: plain.InstanceID,
	}
	for _, topic := range plain.Topics {
		p := topic.Partitions[0]
		req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata},
		}})
	}
	return req
}

// mark plays "mark commit" and "mark abort".
func (s *script) mark(e event, caller Caller) {
	marker := batch.Marker{
		ProducerID: int64(e.number("producer", 1)), ProducerEpoch: int16(e.number("producer-epoch", 0)),
		Commit: e.name == "commit", CoordinatorEpoch: e.number("coordinator-epoch", 0),
	}
	s.EndTransaction(e.number("partition", 0), marker, 1, func(err error) { caller.Reply(&kmsg.EndTxnResponse{ErrorCode: wire.Code(err)}) })
}

// fetchRequest reads partitions=TOPIC/PARTITION,... and asks for all without it.
func fetchRequest(e event, id string) *kmsg.OffsetFetchRequest {
	asked := kmsg.OffsetFetchRequestGroup{Group: id, MemberEpoch: -1}
	for _, item := range e.list("partitions", "") {
		name, partition, _ := strings.Cut(item, "/")
		asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: name, Partitions: []int32{e.parse(partition)}})
	}
	return &kmsg.OffsetFetchRequest{Version: 9, RequireStable: e.verb == "fetch-stable", Groups: []kmsg.OffsetFetchRequestGroup{asked}}
}

func TestR40AFailedDiskLeavesATransactionAsTheLogHasIt(t *testing.T) {
	withRig(t, nil, func(_ *testing.T, r *rig) {
		s := newScript(r)
		s.run("txn-commit p offsets=t/0:5")
		for event, want := range map[string]string{"txn-commit p offsets=t/0:6": "p <- NOT_COORDINATOR", "mark abort": "abort <- NOT_LEADER_FOR_PARTITION"} {
			r.log.FailAppends(kerr.KafkaStorageError)
			s.want(event, want)
			r.log.FailAppends(nil)
			s.want("fetch", "<- COORDINATOR_LOAD_IN_PROGRESS")
			s.run("wait 1s")
		}
		s.run("mark commit")
		s.want("fetch-stable", "<- [t/0:5]")
	})
}

func TestAControlBatchWithoutAMarkerIsSkipped(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		s := newScript(r)
		s.run("commit tool offsets=t/0:5")
		empty := batch.Build(batch.BuildOptions{Transactional: true, Control: true, ProducerID: 1}, batch.Record{})
		if _, err := r.log.Append(empty, time.Now()); err != nil {
			t.Fatal(err)
		}
		s.shown++
		s.run("elect")
		s.want("fetch-stable", "<- [t/0:5]")
	})
}

// Each record repeats its group's ID, and a change of topics makes every group write.
func TestManyGroupsWithLongIDsStayWithinASegment(t *testing.T) {
	withRig(t, nil, func(t *testing.T, r *rig) {
		const segment, groups = 1 << 20, 50
		s := &consumerScript{script: newScript(r), given: map[string][]string{}}
		for i := range groups {
			s.act(event{t: t, verb: "enter", name: "a", args: map[string]string{"group": fmt.Sprint(strings.Repeat("g", 30_000), i)}})
		}
		for what, change := range map[string]func(){
			"a change of topics": func() { r.growTopic("t") },
			"a load after one":   func() { r.elect(2); r.growTopic("t"); r.elect(1) },
		} {
			before, records := len(r.log.Batches()), 0
			change()
			for _, b := range r.log.Batches()[before:] {
				if records += int(b.RecordCount()); len(b) > segment {
					t.Errorf("%s wrote a batch of %d bytes", what, len(b))
				}
			}
			if records != groups {
				t.Errorf("%s wrote %d records, want one for each of %d groups", what, records, groups)
			}
		}
	})
}

func TestTheSameEventsWriteTheSameLog(t *testing.T) {
	play := func() (log []byte) {
		withRig(t, map[string]string{"offsets.retention.minutes": "1"}, func(_ *testing.T, r *rig) {
			s := &consumerScript{script: newScript(r), given: map[string][]string{}}
			const offsets = " offsets=t/0:1,t/1:1,t/2:1,u/0:1,u/1:1,u/2:1"
			for i := range 10 {
				s.run(fmt.Sprint("commit tool group=g", i, offsets))
				s.run(fmt.Sprint("txn-commit p group=p", i, offsets))
				s.run(fmt.Sprint("enter a regex=t|u group=c", i))
			}
			for _, event := range []string{"delete group=g0", "delete group=p0", "mark commit", "delete-topic u", "resign", "grow-topic t", "elect", "wait 1h"} {
				s.run(event)
			}
			for _, b := range r.log.Batches() {
				log = append(log, b...)
			}
		})
		return log
	}
	if first, second := play(), play(); !bytes.Equal(first, second) {
		t.Error("two runs wrote different logs")
	}
}
