package sessions

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

const timeout = 3 * time.Second

type fixture struct {
	*Table
	broker  *metadata.Broker
	refuses atomic.Bool
	lost    atomic.Int32
	// silenceChanges counts the calls of SilenceChanged.
	silenceChanges atomic.Int32
}

// inBubble gives test a Table that took over an image with one broker.
func inBubble(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{broker: &metadata.Broker{ID: 1, Epoch: 5}}
		img, _, err := metadata.Empty().Apply([]metadata.Record{metadata.RegisterBroker{Broker: *f.broker}})
		if err != nil {
			t.Fatal(err)
		}
		f.Table = New(t.Context(), img, Options{
			Timeout: timeout,
			Refused: func(context.Context, *metadata.Broker) bool { return f.refuses.Load() },
			Lost:    func(*metadata.Broker, string) { f.lost.Add(1) },

			SilenceChanged: func() { f.silenceChanges.Add(1) },
		})
		go f.Run()
		synctest.Wait()
		test(t, f)
	})
}

func (f *fixture) after(t *testing.T, d time.Duration, wantLive bool) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if live, lost := f.Live(f.broker), f.lost.Load(); live != wantLive || (lost == 1) == wantLive {
		t.Fatalf("live is %v and the broker was lost %d times, want live %v", live, lost, wantLive)
	}
}

func TestNewControllerGivesAFullSession(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.after(t, timeout-time.Millisecond, true)
		f.after(t, time.Millisecond, false)
	})
}

func TestSessionEndsAtItsTimeoutAndNotAtTheNextCheck(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.after(t, timeout/checksPerTimeout/3, true)
		f.Renew(t.Context(), f.broker)
		f.after(t, timeout-time.Millisecond, true)
		f.after(t, time.Millisecond, false)
	})
}

func TestHeartbeatsKeepASessionWhateverThePortDoes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		for range 5 {
			f.Renew(t.Context(), f.broker)
			f.refuses.Store(true)
			f.after(t, timeout/2, true)
		}
		f.after(t, timeout, false)
	})
}

func TestPortThatClosesAfterTheConnectionIsStillEvidence(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		conn, hangUp := context.WithCancel(t.Context())
		f.Renew(conn, f.broker)
		hangUp()
		f.after(t, 5*time.Millisecond, true)
		f.refuses.Store(true)
		f.after(t, 2*time.Millisecond, false)
	})
}

func TestBrokerIsProbedUntilItIsHeard(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.after(t, time.Second, true)
		f.refuses.Store(true)
		f.after(t, timeout/checksPerTimeout, false)
	})
}

func TestStalledControllerGivesAFullSession(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.check(time.Now().Add(10*time.Second), 10*time.Second)
		f.after(t, 10*time.Second+timeout-time.Millisecond, true)
		f.after(t, timeout/checksPerTimeout, false)
	})
}

func TestOldIncarnationCannotTouchItsSuccessor(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		old := f.broker
		conn, hangUp := context.WithCancel(t.Context())
		f.Renew(conn, old)
		f.broker = &metadata.Broker{ID: 1, Epoch: 6}
		f.Renew(t.Context(), f.broker)
		f.refuses.Store(true)
		f.Renew(conn, old)
		hangUp()
		f.End(old)
		f.after(t, time.Second, true)
		if f.Live(old) {
			t.Fatal("the old incarnation has a session")
		}
	})
}

func (f *fixture) silentAfter(t *testing.T, d time.Duration, want bool) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if silent, changes := f.Silent(), f.silenceChanges.Load(); (len(silent) == 1) != want || (changes%2 == 1) != want {
		t.Fatalf("%v are silent after %d changes, want the broker there: %v", silent, changes, want)
	}
}

func TestBrokerIsSilentUntilItsLossHasBeenActedOn(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.silentAfter(t, timeout/2, false) // It may still be looking for this controller.
		f.Renew(t.Context(), f.broker)
		f.silentAfter(t, f.firstPatience()-time.Millisecond, false)
		f.silentAfter(t, time.Millisecond, true)
		fenced := make(chan struct{})
		f.mu.Lock()
		f.Lost = func(*metadata.Broker, string) { <-fenced }
		f.mu.Unlock()
		f.silentAfter(t, timeout, true)
		close(fenced)
		f.silentAfter(t, 0, false)
	})
}

func TestSlowBrokerIsSilentOnlyOnce(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		for beat := range 4 {
			f.Renew(t.Context(), f.broker)
			f.silentAfter(t, 0, false)
			f.silentAfter(t, timeout/2, beat == 0)
		}
	})
}

func TestStalledControllerCallsNobodySilent(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fixture) {
		f.Renew(t.Context(), f.broker)
		f.check(time.Now().Add(f.firstPatience()), f.firstPatience())
		f.silentAfter(t, 0, false)
	})
}
