package audience

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/metadata"
)

func fetch(t *testing.T, a *Audience, id metadata.BrokerID, offset, logEnd int64) {
	t.Helper()
	if err := a.Fetched(id, metadata.UUID{}, offset, logEnd); err != nil {
		t.Error(err)
	}
}

func TestCaughtUpTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a Audience
		start := time.Now()
		for i, step := range []struct {
			offset, logEnd int64
			want           time.Time
		}{
			{0, 10, time.Time{}},
			{5, 20, time.Time{}},
			{20, 30, start.Add(time.Second)},
			{25, 40, start.Add(time.Second)},
			{40, 40, start.Add(4 * time.Second)},
		} {
			fetch(t, &a, 1, step.offset, step.logEnd)
			if got := a.Observers()[0].LastCaughtUp; !got.Equal(step.want) {
				t.Errorf("fetch %d: caught up at %v, want %v", i, got, step.want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestSilentObserversDropOutAndMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := Audience{observers: map[metadata.BrokerID]Observer{}}
		for id := range metadata.BrokerID(maxObservers) {
			a.observers[id] = Observer{ID: id, LastFetch: time.Now()}
		}
		if err := a.Fetched(maxObservers, metadata.UUID{}, 0, 0); !errors.Is(err, kerr.PolicyViolation) {
			t.Fatalf("one observer too many got %v", err)
		}
		time.Sleep(silenceLimit)
		fetch(t, &a, 7, 0, 0)
		time.Sleep(time.Second)
		fetch(t, &a, maxObservers, 0, 0)
		if got := a.Observers(); len(got) != 2 || got[0].ID != 7 {
			t.Fatalf("%d observers are left, want 7 and the newcomer", len(got))
		}
	})
}

func TestR17WaitEndsWhenEveryUnfencedBrokerHasPublished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		img, _, err := metadata.Empty().Apply([]metadata.Record{
			metadata.RegisterBroker{Broker: metadata.Broker{ID: 1, Epoch: 1, ShuttingDown: true}},
			metadata.RegisterBroker{Broker: metadata.Broker{ID: 2, Epoch: 2}},
			metadata.RegisterBroker{Broker: metadata.Broker{ID: 3, Epoch: 3, Fenced: true}},
		})
		if err != nil {
			t.Fatal(err)
		}
		committed := func() *metadata.Image { return img }
		var a Audience
		go func() {
			fetch(t, &a, 2, 10, 10)
			fetch(t, &a, 1, 9, 10)
			time.Sleep(time.Second)
			fetch(t, &a, 1, 10, 10)
		}()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if start := time.Now(); !a.AwaitPublished(ctx, 10, committed) || time.Since(start) != time.Second {
			t.Errorf("the wait ended after %v, want 1s", time.Since(start))
		}
		if a.AwaitPublished(ctx, 11, committed) {
			t.Error("an offset that nobody has fetched counts as published")
		}
	})
}
