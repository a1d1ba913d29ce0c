package replica

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// nextEpoch has broker 1 lead anew.
func (w *world) nextEpoch(members ...metadata.BrokerID) {
	w.assign(metadata.NoBroker, members...)
	w.assign(1, members...)
}

// The log has epochs 0, 2 and 4 under a leader of epoch 6, so many a flipped epoch or offset looks plausible.
func TestR22AFollowerNeverCopiesAFlippedBit(t *testing.T) {
	flips := []struct {
		field int
		bit   uint
	}{{inBaseOffset, 0}, {inBaseOffset, 2}, {inBaseOffset - 1, 0}, {inLength, 0}, {inLength - 1, 4}, {inEpoch, 0}, {inEpoch, 1}, {inEpoch, 5}, {inMagic, 0}, {inValue, 0}}
	for _, offset := range []int{0, 2, 3, 5} {
		t.Run(fmt.Sprint("offset ", offset), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				leader, late := w.brokers[1], w.brokers[3]
				w.assign(1, 1, 2)
				for _, letters := range []string{"ab", "cd", "ef"} {
					leader.write(letters)
					w.level(1, 2)
					w.nextEpoch(1, 2)
				}
				w.donate(2)
				want := leader.segment()
				for _, flip := range flips {
					w.check(late.partition().log.Truncate(0))
					w.flip(1, offset, flip.field, flip.bit)
					_ = w.copyUntilStuck(3, 1) // The repair may come before the refusal or after it.
					if late.partition().log.End() > 0 && !strings.HasPrefix(want, late.segment()) {
						t.Fatalf("%+v: the follower has copied damage", flip)
					}
					settleRepairs()
					w.check(w.copyUntilStuck(3, 1))
					if leader.segment() != want || late.segment() != want {
						t.Fatalf("%+v: the leader holds %q with damage %q, and the follower %q", flip, leader.holds(), leader.damage(), late.holds())
					}
				}
			})
		})
	}
}

func TestDifferentDamageOnEveryReplicaHeals(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].write("abcdef")
		w.level(1, 2, 3)
		want := w.brokers[1].segment()
		for id, offsets := range map[metadata.BrokerID][]int{1: {1, 2}, 2: {2, 3}, 3: {1, 3}} {
			for _, offset := range offsets {
				w.flip(id, offset, inValue, 0)
			}
		}
		w.scrub(1, 2, 3)
		expect(t, "while nobody answers", w.brokers[1].damage(), "orders-0 offsets 1 to 2 lost=false silent=[2 3];")
		expect(t, "before the damage", values(t, only(<-w.brokers[1].poll(w.consumerFetch(0))).RecordBatches), "a")
		expect(t, "in the damage", codeName(only(<-w.brokers[1].poll(w.consumerFetch(1))).ErrorCode), "KAFKA_STORAGE_ERROR")

		w.donate(1, 2, 3)
		settleRepairs()
		settleRepairs()
		for id, b := range w.brokers {
			expect(t, fmt.Sprint("damage of broker ", id), b.damage(), "")
			expect(t, "the same bytes", b.segment() == want, true)
			expect(t, "its repairer has ended", b.repairs.retire(), true)
		}
	})
}

func TestAnotherHistoryRepairsNothing(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].write("a")
		w.level(1, 2, 3)
		w.brokers[1].write("xy")
		w.assign(2, 2, 3)
		w.brokers[2].write("bc")
		w.level(2, 3)
		w.donate(1)
		w.flip(2, 1, inValue, 0)
		w.scrub(2)
		expect(t, "damage", w.brokers[2].damage(), "orders-0 offsets 1 to 1 lost=false silent=[3];")
		w.donate(3)
		settleRepairs()
		expect(t, "repaired", w.brokers[2].holds(), "abc")
	})
}

func TestOnlyWhatNoReplicaHasIsAbandoned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		w.assign(1, 1, 2)
		leader.write("abcde")
		w.level(1, 2)
		w.flip(1, 1, inValue, 0)
		w.flip(1, 2, inValue, 0)
		w.flip(2, 1, inValue, 0)
		w.donate(1, 2)
		w.scrub(1, 2)
		everything := wire.Abandonment{Topic: "orders", Apply: true}
		_, err := leader.AbandonDamage(everything)
		expect(t, "while a replica is silent", errors.Is(err, kerr.ReplicaNotAvailable), true)

		w.donate(3)
		settleRepairs()
		expect(t, "damage", leader.damage(), "orders-0 offsets 1 to 1 lost=true silent=[];orders-0 offsets 2 to 2 lost=false silent=[];")
		expect(t, "a new follower is refused", errors.Is(w.copyUntilStuck(3, 1), kerr.KafkaStorageError), true)
		_, err = leader.AbandonDamage(everything)
		w.check(err)
		settleRepairs()
		w.check(w.copyUntilStuck(3, 1))
		for _, b := range w.brokers {
			expect(t, "records", b.holds(), "acde")
			expect(t, "the same bytes", b.segment() == leader.segment(), true)
		}
	})
}

func TestR39ACoordinatorReadsNothingOfADamagedLog(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].write("abcd")
		w.level(1, 2, 3)
		w.flip(1, 2, inBaseOffset, 1)
		tenure, _ := w.brokers[1].Tenure(metadata.PartitionID{Topic: w.topic}, func() {})
		replay := func() (read string, err error) {
			for len(read) < 4 && err == nil {
				var data []byte
				data, err = tenure.Read(nil, logstore.Offset(len(read)), 1<<20)
				read += values(t, data)
			}
			return read, err
		}
		_, err := replay()
		expect(t, "refused", errors.Is(err, logstore.ErrDamaged), true)
		w.donate(2)
		settleRepairs()
		read, err := replay()
		w.check(err)
		expect(t, "after the repair", read, "abcd")
	})
}

func TestALeaderThatAloneHasADamagedBatchAsksToBeReplacedAndDropsIt(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		leader.write("a")
		w.level(1, 2, 3)
		waiting := leader.acksAll("x")
		leader.write("y")
		w.flip(1, 1, inValue, 0)
		w.donate(2, 3)
		expect(t, "the follower is refused", errors.Is(w.copyUntilStuck(2, 1), kerr.KafkaStorageError), true)
		settleRepairs()
		expect(t, "blocked", leader.partition().describeDamage().Blocked, true)

		w.assign(2, 1, 2, 3)
		expect(t, "the write", waiting.String(), "NOT_LEADER_FOR_PARTITION")
		w.brokers[2].write("b")
		w.level(2, 1, 3)
		expect(t, "records", leader.holds(), "ab")
		expect(t, "damage", leader.damage(), "")
	})
}
