package keymap

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

func newMap(t rapid.TB, budgetBytes int64) *Map {
	m, err := New(budgetBytes)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAMapAgreesWithGosAndKeepsToItsBudget(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		budget := rapid.SampledFrom([]int64{1, 1000, 500_000, 128 << 20}).Draw(t, "budget")
		keys, stride := rapid.SampledFrom([]int{1, 30, 50_000}).Draw(t, "keys"), rapid.SampledFrom([]int64{1, 3, 1 << 30}).Draw(t, "stride")
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		m := newMap(t, budget)
		defer m.Free()
		latest, offsetOf := map[string]int64{}, func(i int) int64 { return 1000 + int64(i)*stride }
		var put []string
		for range rapid.SampledFrom([]int{1, 10, 100, 100, 8000}).Draw(t, "records") {
			key := strconv.Itoa(rng.IntN(keys))
			if !m.Put([]byte(key), offsetOf(len(put))) {
				break
			}
			latest[key], put = offsetOf(len(put)), append(put, key)
		}
		m.Seal()
		if used := int64(len(m.slots))*slotBytes + int64(len(m.latest))*8; len(put) == 0 || used > max(budget, leastSlots*slotBytes) {
			t.Fatalf("%d records took %d bytes of %d", len(put), used, budget)
		}
		for i, key := range put {
			offset := offsetOf(i)
			if want := latest[key] > offset; m.Superseded([]byte(key), offset) != want || m.AllSuperseded(offset, offset) != (want && m.latest != nil) {
				t.Fatalf("key %s at %d is misjudged; its latest is %d", key, offset, latest[key])
			}
			if !m.Superseded([]byte(key), 999) || m.Superseded([]byte(key+"?"), 999) {
				t.Fatalf("key %s is misjudged before the first offset", key)
			}
		}
	})
}

func TestAMapTakesOnlyWhatItsKeysNeedAndFillsItsBudget(t *testing.T) {
	const budget = 4 << 20
	m := newMap(t, budget)
	defer m.Free()
	for m.Put([]byte(strconv.Itoa(m.keys)), int64(m.keys)) {
		if len(m.slots) > max(growth*firstSlots, 6*m.keys) {
			t.Fatalf("%d keys have %d slots", m.keys, len(m.slots))
		}
	}
	if m.keys < budget/28 {
		t.Errorf("only %d keys fit in %d bytes", m.keys, budget)
	}
}

func TestEachMapHasItsOwnSecret(t *testing.T) {
	a, b := newMap(t, 1), newMap(t, 1)
	defer a.Free()
	defer b.Free()
	if a.hashOf([]byte("key")) == b.hashOf([]byte("key")) {
		t.Error("two maps hash a key alike")
	}
}
