package server

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestR13MetadataWaitsForNewsAfterAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pauses
		wantWait := func(when string, want time.Duration) {
			t.Helper()
			began := time.Now()
			if p.awaitCatchUp(); time.Since(began) != want {
				t.Errorf("waited %v %s, want %v", time.Since(began), when, want)
			}
		}
		wantWait("at the start", 0)

		before := time.Now()
		time.Sleep(2 * longPause)
		p.fetched(before)
		time.AfterFunc(time.Millisecond, func() { p.fetched(time.Now()) })
		wantWait("for a fetch from after the pause", time.Millisecond)

		time.Sleep(2 * longPause)
		go func() { _ = p.watch(t.Context()) }() // It returns only nil.
		wantWait("with no quorum", catchUpPatience)
		wantWait("a second time", 0)

		time.Sleep(time.Minute)
		wantWait("after idling", 0)
	})
}
