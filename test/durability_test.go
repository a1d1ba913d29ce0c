package test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// wipe gives a broker that is not running an empty, newly formatted disk.
func (s *scenario) wipe(broker int32) {
	s.t.Helper()
	s.must(os.RemoveAll(s.Node(broker).DataDir))
	s.must(s.Format(s.ClusterID))
}

// loseTail cuts a broker's copy of partition 0 in half, as a power cut might.
func (s *scenario) loseTail(broker int32) {
	s.t.Helper()
	segments, err := workload.Segments(s.folder(broker, 0))
	s.must(err)
	last := segments[len(segments)-1]
	info, err := os.Stat(last)
	s.must(err)
	s.must(os.Truncate(last, info.Size()/2))
}

func (s *scenario) holds(broker int32, w workload.Write) bool {
	s.t.Helper()
	log, err := workload.ReadLog(s.folder(broker, w.Partition))
	s.must(err)
	return bytes.Contains(log, []byte(w.Value))
}

func (s *scenario) writeOnce(broker int32, acks int16) (workload.Write, error) {
	return s.load.WriteOnce(s.patience(), s.Node(broker).Address, 0, acks)
}

func TestR7BrokerReturnsWithAnEmptyDisk(t *testing.T) {
	forEachOutage(t, func(t *testing.T, o outage) {
		s := newScenario(t, 3, rig.Options{Controllers: 1, Properties: shortTimeouts()})
		// In the end every copy has been made anew.
		for _, id := range s.BrokerIDs() {
			o.begin(s, id)
			s.wipe(id)
			o.end(s, id)
			s.AwaitBrokers(s.BrokerIDs()...)
			s.awaitFullISR()
			s.awaitProgress()
		}
		s.verify()
	}, killed, stopped)
}

// Broker 3 is behind, broker 2 has every acknowledged record, and broker 1 is the
// last in the ISR when it loses data. Only broker 2 may lead next.
func TestR9R10LastInSyncReplicaLosesData(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		second outage
		damage func(*scenario, int32)
	}{
		"its tail and the second stopped cleanly": {stopped, (*scenario).loseTail},
		"its tail and the second crashed":         {killed, (*scenario).loseTail},
		"its disk and the second crashed":         {killed, (*scenario).wipe},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, 1, rig.Options{Controllers: 1, Properties: shortTimeouts()})
			s.Stop(3)
			s.awaitProgress()
			s.pauseLoad()
			c.second.begin(s, 2)
			rig.Eventually(t, "broker 1 to be alone", func() error {
				return s.checkPartitions([]int32{1}, func(p partitionView) bool { return slices.Equal(p.ISR, []int32{1}) })
			})
			s.Kill(1)
			c.damage(s, 1)

			s.Start(1, 3)
			s.AwaitBrokers(1, 3)
			s.must(s.checkPartitions([]int32{1, 3}, func(p partitionView) bool { return p.Leader == -1 }))
			s.Start(2)
			s.resumeLoad()
			s.verify()
		})
	}
}

func TestR10AllCrashAndTwoLoseTheirTails(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 1, rig.Options{Controllers: 1})
	s.awaitProgress()
	// With the controller gone first, all three stay in the ISR.
	s.Kill(101)
	s.Kill(s.BrokerIDs()...)
	s.loseTail(1)
	s.loseTail(3)
	s.Start(101, 1, 3)
	s.AwaitBrokers(1, 3)
	s.Start(2)
	s.awaitProgress()
	s.verify()
}

func TestR8R45BelowMinISRNothingIsPromisedOrShown(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 1, rig.Options{Controllers: 1})
	end := int64(len(s.verify().Final))
	s.Stop(2, 3)

	if w, err := s.writeOnce(1, -1); !errors.Is(err, kerr.NotEnoughReplicas) || w.Offset != -1 {
		t.Fatalf("acks=all got offset %d and error %v, want -1 and NOT_ENOUGH_REPLICAS", w.Offset, err)
	}
	hidden, err := s.writeOnce(1, 1)
	if err != nil || hidden.Offset != end {
		t.Fatalf("acks=1 got offset %d and error %v, want %d and none", hidden.Offset, err, end)
	}
	if reply := s.fetch(1, 0, end); reply.ErrorCode != 0 || reply.HighWatermark != end || len(reply.RecordBatches) > 0 {
		t.Fatalf("a fetch at the old end, %d, got %+v", end, reply)
	}

	s.Start(2, 3)
	s.resumeLoad()
	if !slices.Contains(s.verify().Final, hidden.Record) {
		t.Errorf("%v did not appear when the ISR recovered", hidden.Record)
	}
}

func TestR1R12R47FrozenLeaderReturnsWithAnUnreplicatedTail(t *testing.T) {
	t.Parallel()
	// A frozen follower still receives the reply to its last fetch, which this keeps to one batch.
	s := newScenario(t, 1, rig.Options{Controllers: 1, Properties: map[string]string{"replica.fetch.max.bytes": "1", "broker.session.timeout.ms": "600000"}})
	// The brokers keep the long session, so that the leader trusts its metadata and acknowledges a tail.
	s.Stop(101)
	s.StartWith(101, "broker.session.timeout.ms=3000")
	s.verify()
	// Without a controller the ISR cannot shrink, however long the next steps take.
	s.freeze(101, 2, 3)
	var tail workload.Write
	for range 3 {
		var err error
		tail, err = s.writeOnce(1, 1)
		s.must(err)
	}
	answered, ctx, address := make(chan error, 1), s.patience(), s.Node(1).Address
	go func() {
		_, err := s.load.WriteOnce(ctx, address, 0, -1)
		answered <- err
	}()
	rig.Eventually(t, "the write with acks=all to be appended", func() error {
		if writes := s.load.History().Writes; writes[len(writes)-1] == tail || !s.holds(1, writes[len(writes)-1]) {
			return fmt.Errorf("the log ends with %v", tail.Record)
		}
		return nil
	})

	s.freeze(1)
	s.Thaw(101, 2, 3)
	s.awaitReplaced(1)
	s.resumeLoad()
	s.awaitProgress() // The new leader's log is now past the offsets of the old one's tail.
	s.Thaw(1)
	if err := <-answered; !errors.Is(err, kerr.NotLeaderForPartition) && !errors.Is(err, kerr.RequestTimedOut) {
		t.Errorf("the deposed leader answered the waiting write with %v", err)
	}
	s.awaitFullISR()
	s.awaitProgress()
	s.verify()
	if s.holds(1, tail) {
		t.Errorf("the old leader still holds %v", tail.Record)
	}
}
