package replica

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// restartUnflushed leaves a broker nothing but its segment to learn its epochs from, and perhaps its witnesses.
func (w *world) restartUnflushed(id metadata.BrokerID, witnessed bool) {
	witnesses, err := filepath.Glob(filepath.Join(w.brokers[id].dir, "orders-0", "*.epoch-*"))
	w.check(err)
	dir := w.stop(id)
	snapshots, err := filepath.Glob(filepath.Join(dir, "orders-0", "*.snapshot"))
	w.check(err)
	for _, path := range append(snapshots, filepath.Join(dir, "kontiki-checkpoint"), filepath.Join(dir, ".kafka_cleanshutdown")) {
		w.check(os.Remove(path))
	}
	for _, path := range witnesses {
		if w.check(os.WriteFile(path, nil, 0o600)); !witnessed {
			w.check(os.Remove(path))
		}
	}
	b := w.start(id, dir)
	b.DamageFound(b.partition().log)
}

func TestR21AShorterFollowerSuppliesAnEpochThatDamageHides(t *testing.T) {
	for _, c := range []struct {
		field     int
		bit       uint
		witnessed bool
	}{{inValue, 0, true}, {inValue, 0, false}, {inLength, 0, false}, {inMagic, 0, false}, {inBaseOffset, 0, false}, {inEpoch, 6, true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.brokers[1].write("a")
				w.nextEpoch(1, 2)
				w.brokers[1].write("b")
				w.level(1, 2)
				w.brokers[1].write("xy")
				w.assign(2, 2)
				w.brokers[2].write("cde")
				want := w.brokers[2].segment()
				w.flip(2, 1, c.field, c.bit)
				w.restartUnflushed(2, c.witnessed)

				expect(t, "the follower waits", errors.Is(w.copyUntilStuck(1, 2), kerr.KafkaStorageError), true)
				expect(t, "and keeps", w.brokers[1].holds(), "abxy")
				w.donate(1)
				settleRepairs()
				expect(t, "damage", w.brokers[2].damage(), "")
				w.level(2, 1)
				expect(t, "the same bytes", w.brokers[1].segment() == want && w.brokers[2].segment() == want, true)
			})
		})
	}
}

func TestAFollowerKeepsNoOtherRecordWhereDamageHidesTheStartOfAnEpoch(t *testing.T) {
	for donor, want := range map[metadata.BrokerID]string{3: "abcd", metadata.NoBroker: "acd"} {
		inWorld(t, func(t *testing.T, w *world) {
			w.brokers[1].write("a")
			w.level(1, 2, 3)
			w.brokers[1].write("x")
			w.assign(2, 2, 3)
			w.brokers[2].write("b")
			w.level(2, 3)
			w.brokers[2].write("cd")
			w.flip(2, 1, inValue, 0)
			w.restartUnflushed(2, false)
			w.donate(1)
			settleRepairs()
			expect(t, "the follower waits", errors.Is(w.copyUntilStuck(1, 2), kerr.KafkaStorageError), true)
			expect(t, "damage", w.brokers[2].damage(), "orders-0 offsets 1 to 1 lost=false silent=[3];")

			if donor == metadata.NoBroker {
				_, err := w.brokers[2].AbandonDamage(wire.Abandonment{Topic: "orders", Apply: true, Force: true})
				w.check(err)
			} else {
				w.donate(donor)
			}
			settleRepairs()
			w.level(2, 1)
			expect(t, "the leader", w.brokers[2].holds(), want)
			expect(t, "the same bytes", w.brokers[1].segment() == w.brokers[2].segment(), true)
		})
	}
}

func TestR21AFollowerThatEndsInsideGuessedDamageSuppliesWhatItHas(t *testing.T) {
	for _, hidden := range []bool{false, true} {
		t.Run(fmt.Sprint("the whole epoch is hidden: ", hidden), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.brokers[1].write("a")
				w.level(1, 2, 3)
				w.assign(2, 2, 3)
				w.brokers[2].write("b")
				w.level(2, 3)
				w.brokers[2].write("c")
				if hidden {
					w.assign(metadata.NoBroker, 2)
					w.assign(2, 2)
				}
				w.brokers[2].write("de")
				w.flip(2, 1, inValue, 0)
				w.flip(2, 2, inValue, 0)
				w.restartUnflushed(2, hidden)
				w.donate(1, 3)
				settleRepairs()
				expect(t, "damage", w.brokers[2].damage(), "orders-0 offsets 2 to 2 lost=true silent=[];")
				expect(t, "the leader", w.brokers[2].holds(), "ab")
			})
		})
	}
}

func TestGuessedDamageAtTheEndOfAnIdleLogCanBeAbandoned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.assign(1, 1)
		w.brokers[1].write("abc")
		w.flip(1, 1, inValue, 0)
		w.restartUnflushed(1, true)
		w.check(w.brokers[1].partition().log.Truncate(2))
		w.nextEpoch(1)
		w.donate(2, 3)
		settleRepairs()
		_, err := w.brokers[1].AbandonDamage(wire.Abandonment{Topic: "orders", Apply: true})
		w.check(err)
		expect(t, "damage", w.brokers[1].damage(), "")
	})
}

func TestR21ADamagedBatchBringsBackNoAbandonedEpoch(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.brokers[1].write("a")
		w.level(1, 2, 3)
		w.brokers[1].write("x")
		w.assign(2, 1, 2, 3)
		w.brokers[2].write("bc")
		w.level(2, 3)
		w.assign(1, 1, 3)
		w.brokers[1].write("y")
		w.flip(2, 1, inValue, 0)
		w.restartUnflushed(2, true)
		w.level(1, 2) // It cuts "c", and must not keep the hole of "b" as the place of "x".

		w.donate(3)
		settleRepairs()
		w.donate(1)
		settleRepairs()
		w.level(1, 2)
		expect(t, "the follower", w.brokers[2].holds(), "axy")
	})
}

func TestR30ARetryWaitsForTheRepairOfItsOriginal(t *testing.T) {
	for name, c := range map[string]struct {
		copied  bool
		outcome string
	}{"a follower has it": {true, "offset 1"}, "no replica has it": {false, "offset 3"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				send := func(sequence int32) string {
					return w.brokers[1].send(orders0, false, batch.BuildOptions{Idempotent: true, ProducerID: 7, BaseSequence: sequence}, "a").String()
				}
				send(0)
				send(1)
				w.brokers[1].write("b")
				if c.copied {
					w.level(1, 2)
				}
				w.flip(1, 1, inValue, 0)
				w.restartUnflushed(1, true)
				w.donate(3)
				settleRepairs()
				expect(t, "the retry", send(1), "KAFKA_STORAGE_ERROR")
				expect(t, "the next batch", send(2), "KAFKA_STORAGE_ERROR")
				w.donate(2)
				settleRepairs()
				expect(t, "the retry, once all have answered", send(1), c.outcome)
			})
		})
	}
}
