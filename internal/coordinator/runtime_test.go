package coordinator_test

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/coordinator/coordinatortest"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// table is a machine of keys and values.
type table struct {
	values    map[string]string
	due       time.Time
	ticked    []time.Time
	abandoned error
	started   func()
}

func (m *table) Replay(r coordinator.Record) error {
	m.values[string(r.Key)] = string(r.Value)
	return nil
}

func (m *table) Start(*coordinator.Step) {
	if m.started != nil {
		m.started()
	}
}

func (m *table) Publish(*coordinator.Step, metadata.Delta) {}
func (m *table) Deadline() time.Time                       { return m.due }
func (m *table) Abandon(err error)                         { m.abandoned = err }

func (m *table) Tick(s *coordinator.Step) {
	if !m.due.IsZero() && !s.Now.Before(m.due) {
		m.ticked, m.due = append(m.ticked, s.Now), time.Time{}
	}
}

type rig struct {
	*coordinator.Runtime[*table]
	t     *testing.T
	log   *coordinatortest.Log
	img   *metadata.Image
	topic metadata.UUID
	epoch metadata.LeaderEpoch
}

func withRig(t *testing.T, f func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse(map[string]string{
			"process.roles": "broker", "node.id": "1", "listeners": "PLAINTEXT://127.0.0.1:1",
			"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "101@127.0.0.1:2",
		}, config.RoleBroker)
		if err != nil {
			t.Fatal(err)
		}
		r := &rig{t: t, log: &coordinatortest.Log{}, img: metadata.Empty(), topic: metadata.NewUUID()}
		r.log.Lag(false)
		r.Runtime = coordinator.New(coordinator.Options[*table]{
			Topic: "state", Config: cfg, CommitTimeout: 5 * time.Second, Logger: hclog.NewNullLogger(),
			New:  func() *table { return &table{values: map[string]string{}} },
			Lead: r.log.Lead,
		})
		defer r.Close()
		r.elect(1, metadata.CreateTopic{ID: r.topic, Name: "state"})
		f(t, r)
	})
}

func (r *rig) elect(leader metadata.BrokerID, first ...metadata.Record) {
	r.epoch++
	both := []metadata.BrokerID{1, 2}
	img, delta, err := r.img.Apply(append(first, metadata.SetPartition{Topic: r.topic, State: metadata.Partition{
		Replicas: both, ISR: both, Leader: leader, LeaderEpoch: r.epoch, Epoch: int32(r.epoch),
	}}))
	if err != nil {
		r.t.Fatal(err)
	}
	r.img = img
	r.Publish(img, delta)
	synctest.Wait()
}

// ask runs a step that sets the values given, if any, and answers with them all.
func (r *rig) ask(set map[string]string) func() string {
	var mu sync.Mutex
	answer := "waiting"
	settle := func(text string, err error) {
		mu.Lock()
		defer mu.Unlock()
		if answer = text; err != nil {
			answer = kerr.TypedErrorForCode(wire.Code(err)).Message
		}
	}
	if err := r.Do("key", func(m *table, s *coordinator.Step) {
		maps.Copy(m.values, set)
		for key, value := range set {
			s.Write([]byte(key), []byte(value))
		}
		seen := fmt.Sprint(m.values)
		s.Reply(func(err error) { settle(seen, err) })
	}); err != nil {
		settle("", err)
	}
	return func() string {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return answer
	}
}

func (r *rig) expect(what string, answer func() string, want string) {
	r.t.Helper()
	if got := answer(); got != want {
		r.t.Fatalf("%s: got %s, want %s", what, got, want)
	}
}

func TestR38RepliesWaitForWhatTheySaw(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.expect("a read of committed state", r.ask(nil), "map[]")
		write, read := r.ask(map[string]string{"a": "1", "b": "2"}), r.ask(nil)
		r.expect("write", write, "waiting")
		r.expect("a read that saw the write", read, "waiting")
		r.log.Commit()
		r.expect("write", write, "map[a:1 b:2]")
		r.expect("read", read, "map[a:1 b:2]")
		if len(r.log.Batches()) != 1 {
			t.Errorf("one step wrote %d batches", len(r.log.Batches()))
		}
	})
}

func TestR39LoadReachesTheEndAndResignationFailsWaiters(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.ask(map[string]string{"a": "1"})
		r.log.Commit()
		write := r.ask(map[string]string{"a": "2"})
		var first *table
		_ = r.Do("key", func(m *table, s *coordinator.Step) { first, m.due = m, s.Now.Add(time.Second) })

		r.elect(2)
		r.expect("a write under way", write, "NOT_COORDINATOR")
		r.expect("a new request", r.ask(nil), "NOT_COORDINATOR")
		r.elect(1)
		time.Sleep(time.Hour)
		r.expect("while the high watermark is short of the end", r.ask(nil), "COORDINATOR_LOAD_IN_PROGRESS")
		r.log.Commit()
		r.expect("once it has caught up", r.ask(nil), "map[a:2]")
		if !errors.Is(first.abandoned, kerr.NotCoordinator) || len(first.ticked) > 0 {
			t.Errorf("the old machine was abandoned with %v, and ticked at %v", first.abandoned, first.ticked)
		}
	})
}

// A new coordinator that has resent a transaction's markers comes back to complete it, and does so only once.
func TestR35WorkThatAMachineStartsFindsItAgain(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		results := make(chan error, 2)
		comeBack := func() { results <- r.DoAt(0, func(*table, *coordinator.Step) {}) }
		r.New = func() *table { return &table{started: func() { go comeBack() }} }
		r.Lead = func(id metadata.PartitionID, committed func()) (coordinator.Log, bool) {
			if id.Index == 0 {
				return r.log.Lead(id, committed)
			}
			synctest.Wait() // The image's publisher is slow.
			return nil, false
		}
		self := []metadata.BrokerID{1}
		r.elect(1, metadata.SetPartition{Topic: r.topic, Index: 1, State: metadata.Partition{Replicas: self, ISR: self, Leader: 1}})
		if err := <-results; err != nil {
			t.Errorf("the step after Start was refused: %v", err)
		}
	})
}

func TestR40OnlyAFailedAppendRollsBack(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		slow := r.ask(map[string]string{"a": "1"})
		time.Sleep(3 * time.Second)
		slower := r.ask(map[string]string{"b": "2"})
		time.Sleep(2 * time.Second)
		r.expect("after the timeout", slow, "COORDINATOR_NOT_AVAILABLE")
		r.expect("before its own timeout", slower, "waiting")
		time.Sleep(3 * time.Second)
		r.expect("after its own timeout", slower, "COORDINATOR_NOT_AVAILABLE")
		r.log.Commit()
		r.expect("after the late commit", r.ask(nil), "map[a:1 b:2]")

		r.log.FailAppends(kerr.KafkaStorageError)
		r.expect("a write that the log refuses", r.ask(map[string]string{"a": "lost"}), "NOT_COORDINATOR")
		time.Sleep(coordinator.ReloadPause)
		synctest.Wait()
		r.expect("afterwards", r.ask(nil), "map[a:1 b:2]")
	})
}

func TestStalledPartitionAnswersAtOnce(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.log.Lag(true)
		r.expect("a read of committed state", r.ask(nil), "map[]")
		r.expect("a write", r.ask(map[string]string{"a": "1"}), "COORDINATOR_NOT_AVAILABLE")
	})
}

func TestDamagedLogIsNotServed(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.ask(map[string]string{"a": "1"})
		r.log.Commit()
		r.log.FlipBit()
		r.elect(1)
		r.expect("with a flipped bit", r.ask(nil), "COORDINATOR_NOT_AVAILABLE")
		r.log.FlipBit()
		time.Sleep(coordinator.FailedLoadPause)
		synctest.Wait()
		r.expect("once it is repaired", r.ask(nil), "map[a:1]")
	})
}

func TestALogIsLoadedAsSoonAsItIsRepaired(t *testing.T) {
	withRig(t, func(_ *testing.T, r *rig) {
		r.ask(map[string]string{"a": "1"})
		r.log.Commit()
		r.log.FailReads(logstore.ErrDamaged)
		r.elect(1)
		time.Sleep(time.Minute)
		r.expect("while it is damaged", r.ask(nil), "COORDINATOR_NOT_AVAILABLE")
		r.log.FailReads(nil)
		time.Sleep(coordinator.RepairPause)
		synctest.Wait()
		r.expect("once it is repaired", r.ask(nil), "map[a:1]")
	})
}

func TestTickComesAtTheDeadline(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		start := time.Now()
		for _, after := range []time.Duration{time.Minute, time.Second, 2 * time.Second} {
			_ = r.Do("key", func(m *table, s *coordinator.Step) { m.due = s.Now.Add(after) })
		}
		time.Sleep(time.Hour)
		_ = r.Do("key", func(m *table, _ *coordinator.Step) {
			if len(m.ticked) != 1 || m.ticked[0].Sub(start) != 2*time.Second {
				t.Errorf("started at %v and ticked at %v, want once, after 2 s", start, m.ticked)
			}
		})
	})
}

// The hashes are Java's: 0, 99162322, -862545276, the least int, and a surrogate pair's 1772899.
func TestPartitionForIsKafkas(t *testing.T) {
	for key, want := range map[string]int32{"": 0, "hello": 22, "Hello World": 26, "polygenelubricants": 0, "😀": 49} {
		if got := coordinator.PartitionFor(key, 50); got != want {
			t.Errorf("coordinator.PartitionFor(%q) = %d, want %d", key, got, want)
		}
	}
}

func TestAFailedFlushDropsTheMachineAndWritesNoMore(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.log.CatchUp()
		var answer error
		var machine *table
		err := r.Do("", func(m *table, s *coordinator.Step) {
			machine = m
			for _, key := range []string{"stored", "failed", "later"} {
				s.Write([]byte(key), []byte("x"))
				s.Flush()
				if r.log.FailAppends(nil); key == "stored" {
					r.log.FailAppends(kerr.KafkaStorageError)
				}
			}
			s.Reply(func(err error) { answer = err })
		})
		if err != nil || !errors.Is(answer, kerr.NotCoordinator) || machine.abandoned == nil {
			t.Errorf("Do returned %v, the reply got %v, and the machine %v", err, answer, machine.abandoned)
		}
		if records := r.log.Records(); len(records) != 1 || string(records[0].Key) != "stored" {
			t.Errorf("the log has %v", records)
		}
	})
}

func TestOnlyAParticipantLoadsATransaction(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.log.CatchUp()
		if _, err := r.log.AppendMarker(batch.Marker{ProducerID: 1}, 1, time.Now()); err != nil {
			t.Fatal(err)
		}
		r.elect(1)
		err := r.Do("", func(*table, *coordinator.Step) {})
		if !errors.Is(err, kerr.CoordinatorNotAvailable) || !strings.Contains(err.Error(), "at offset 0: the batch belongs to a transaction") {
			t.Errorf("got %v", err)
		}
	})
}
