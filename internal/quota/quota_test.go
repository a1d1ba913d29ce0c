package quota

import (
	"math"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// table has the quotas of alice and of the client ID "app", and the defaults.
type table map[Level]map[string]float64

func (t *table) At(level Level, user, clientID string) map[string]float64 {
	if level.User == ByName && user != "alice" || level.ClientID == ByName && clientID != "app" {
		return nil
	}
	return (*t)[level]
}

var (
	eachUser     = Level{User: ByDefault}
	eachClientID = Level{ClientID: ByDefault}
)

const burst = 11 * time.Second

type rig struct {
	*Ledger
	current Rules
}

func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := new(rig)
		r.Ledger = New(Options{Rules: func() Rules { return r.current }, Window: time.Second, Windows: 11})
		test(t, r)
	})
}

func (r *rig) set(level Level, kind Kind, rate float64) {
	r.current = &table{level: {kind.String(): rate}}
}

func (r *rig) alice() *Client { return r.Client(nil, "User:alice", "app") }

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}

func TestPrecedenceAndSharing(t *testing.T) {
	// In Kafka's order, with whether alice's other client IDs share, and whether other users of her client ID do.
	levels := []struct {
		Level
		acrossIDs, acrossUsers bool
	}{
		{Level{ByName, ByName}, false, false}, {Level{ByName, ByDefault}, false, false}, {Level{ByName, Absent}, true, false},
		{Level{ByDefault, ByName}, false, false}, {Level{ByDefault, ByDefault}, false, false}, {Level{ByDefault, Absent}, true, false},
		{Level{Absent, ByName}, false, true}, {Level{Absent, ByDefault}, false, true},
	}
	for first, test := range levels {
		inBubble(t, func(t *testing.T, r *rig) {
			rules := table{}
			for i := first; i < len(levels); i++ {
				rules[levels[i].Level] = map[string]float64{Produce.String(): float64(int(1) << i)}
			}
			rules[eachClientID][Fetch.String()] = 1
			r.current = &rules
			c, name := r.alice(), "level "+strconv.Itoa(first+1)
			c.Charge(Produce, float64(int(1)<<first))
			want(t, name+", wait", c.Wait(Produce), time.Second)
			want(t, name+", a kind that only the last level has", c.Has(Fetch), true)
			want(t, name+", a kind that none has", c.Has(Mutation), false)
			want(t, name+", another connection", r.alice().Overdrawn(Produce), true)
			want(t, name+", another client ID", r.Client(nil, "User:alice", "").Overdrawn(Produce), test.acrossIDs)
			want(t, name+", another user", r.Client(nil, "User:bob", "app").Overdrawn(Produce), test.acrossUsers)
		})
	}
}

func TestGreedyClientsGetTheirRate(t *testing.T) {
	const rate = 1 << 20
	for name, test := range map[string]struct {
		connections int
		size        float64 // 0 takes what it is offered, as a fetch does
		reconnects  bool
		lasts       time.Duration
	}{
		"small requests":          {1, 1000, false, 10 * time.Second},
		"large requests":          {1, rate / 2, false, 10 * time.Second},
		"fetches":                 {1, 0, false, 10 * time.Second},
		"many connections":        {50, 16 << 10, false, 10 * time.Second},
		"a connection a request":  {5, rate / 2, true, 5 * time.Minute},
		"debts beyond their wait": {3, 100 * rate, false, time.Hour},
	} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.set(eachUser, Produce, rate)
			end, totals := time.Now().Add(test.lasts), make([]float64, test.connections)
			var all sync.WaitGroup
			for i := range totals {
				all.Go(func() {
					for c := r.alice(); ; time.Sleep(time.Millisecond / 2) {
						if time.Sleep(c.Early(Produce)); !time.Now().Before(end) {
							return
						}
						size := test.size
						if size == 0 {
							size = c.Savings(Produce) + c.Slice(Produce)
						}
						c.Charge(Produce, size)
						totals[i] += size
						if test.reconnects {
							c = r.alice()
						}
						time.Sleep(c.Wait(Produce).Truncate(time.Millisecond))
					}
				})
			}
			all.Wait()
			var share float64
			for _, total := range totals {
				share += total / test.lasts.Seconds() / rate
			}
			if math.Abs(share-1) > 0.1 {
				t.Errorf("%s: got %.3f of the quota", name, share)
			}
		})
	}
}

func TestSavingsEndAtTheBurst(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.set(eachUser, Fetch, 100)
		c := r.alice()
		want(t, "at first", c.Savings(Fetch), 0)
		time.Sleep(3 * time.Second)
		want(t, "later", c.Savings(Fetch), 300)
		time.Sleep(time.Hour)
		want(t, "much later", c.Savings(Fetch), 1100)
		want(t, "of a newcomer", r.Client(nil, "User:bob", "").Savings(Fetch), 1100)
		c.Charge(Fetch, 1100)
		want(t, "wait after the burst", c.Wait(Fetch), 0)
		c.Charge(Fetch, 50)
		want(t, "wait beyond it", c.Wait(Fetch), time.Second/2)

		r.set(eachUser, Mutation, 2)
		want(t, "mutations at first", r.alice().Savings(Mutation), 22)
	})
}

func TestChangesApplyToOpenConnections(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		want(t, "without quotas", r.alice(), nil)
		r.set(eachUser, Produce, 1)
		c := r.alice()
		c.Charge(Produce, 1000)
		want(t, "wait", c.Wait(Produce), LongestWait)

		r.set(eachUser, Produce, 1)
		c = r.Client(c, "User:alice", "app")
		want(t, "wait after a change elsewhere", c.Wait(Produce), LongestWait)
		want(t, "early", c.Early(Produce), 1000*time.Second-burst)
		want(t, "early after a login", r.Client(c, "User:bob", "app").Early(Produce), 0)

		r.set(eachUser, Produce, 1000)
		c = r.Client(c, "User:alice", "app")
		want(t, "early after a rise", c.Early(Produce), 0)
		c.Charge(Produce, 1000)
		want(t, "wait after a rise", c.Wait(Produce), time.Second)
	})
}

func TestRequestTimeIsInPercentAndForgivesPauses(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.set(eachUser, RequestTime, 25)
		c := r.alice()
		c.Charge(RequestTime, 0.125)
		want(t, "wait", c.Wait(RequestTime), time.Second/2)
		c.Charge(RequestTime, 3600)
		want(t, "wait after a pause", c.Wait(RequestTime), time.Second)
		want(t, "early after a pause", c.Early(RequestTime), burst)
	})
}

func TestExtremeRates(t *testing.T) {
	for rate, wait := range map[float64]time.Duration{-1: LongestWait, 0: LongestWait, 1e-300: LongestWait, math.MaxFloat64: 0} {
		inBubble(t, func(t *testing.T, r *rig) {
			r.set(eachUser, Produce, rate)
			c := r.alice()
			for range 1000 {
				c.Charge(Produce, math.MaxInt32)
				c.Charge(Produce, 0)
			}
			want(t, "wait", c.Wait(Produce), wait)
		})
	}
}

func TestInventedClientIDsShareOnceThereIsNoRoom(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		const room = shardCount * shardRoom
		invent := func(prefix string, count int, amount float64) {
			for i := range count {
				r.Client(nil, "User:mallory", prefix+strconv.Itoa(i)).Charge(Produce, amount)
			}
		}
		r.set(eachClientID, Produce, 1)
		idle := r.alice()
		idle.Charge(Produce, 1)
		invent("a", room*3/2, 1)
		if got := r.Accounts(); got > room+1 { // The shared one is never refused.
			t.Errorf("%d accounts, with room for %d", got, room)
		}
		want(t, "the inventor is overdrawn", r.Client(nil, "User:mallory", "new").Overdrawn(Produce), true)
		want(t, "another user is", r.Client(nil, "User:bob", "new").Overdrawn(Produce), false)

		time.Sleep(longestDebt + 2*burst)
		invent("b", room/2, 100)
		want(t, "accounts after the idle ones went", r.Accounts(), room/2)
		idle.Charge(Produce, 100)
		want(t, "a connection whose account went still shares", r.alice().Overdrawn(Produce), true)
	})
}

func TestChargingDoesNotAllocate(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.set(eachUser, Produce, 1000)
		c := r.alice()
		want(t, "allocations", testing.AllocsPerRun(100, func() {
			c = r.Client(c, "User:alice", "app")
			c.Charge(Produce, float64(1+c.Early(Produce)+c.Wait(Produce)))
		}), 0)
	})
}
