package reactor

import (
	"sync"
	"testing"
	"time"
)

// hurry makes a throttle run out at once.
func (c *Conn) hurry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mutedUntil = c.processor.server.now()
	c.muteTimer.Reset(0)
}

func TestThrottleHoldsBackRequestsButNotReplies(t *testing.T) {
	r := start(t, Options{Processors: 1})
	c := r.dial()
	c.send("p1", "p2", "p3")
	first := await(t, r.parked)
	first.Throttle(time.Hour)
	first.Throttle(time.Nanosecond)
	first.Conn().unmute() // As by a timer that was set again just too late.
	first.Reply(replyOf("first"))
	c.want("first")
	r.wantNoneStarted()

	first.Conn().hurry()
	second := await(t, r.parked)
	began := time.Now()
	second.Throttle(time.Millisecond)
	second.Throttle(20 * time.Millisecond)
	second.NoReply()
	third := await(t, r.parked)
	if waited := time.Since(began); waited < 20*time.Millisecond {
		t.Errorf("the next request started after %v", waited)
	}
	third.Throttle(time.Hour)
	third.NoReply()
	r.Close()
	c.wantClosed()
}

func TestLeavingDoesNotEndAThrottle(t *testing.T) {
	r := start(t, Options{Processors: 1})
	c := r.dial()
	c.send("p1", "p2")
	first := await(t, r.parked)
	first.Throttle(time.Hour)
	first.NoReply()
	c.Close()
	await(t, first.Conn().Context().Done())
	r.wantNoneStarted()
	first.Conn().hurry()
	await(t, r.parked).NoReply()
	until(t, func() bool { return r.Connections("TEST") == 0 })
}

func TestThrottledConnectionIsNotIdle(t *testing.T) {
	r := start(t, Options{Processors: 1, IdleTimeout: 20 * time.Millisecond})
	// Its requests must be there before the clock starts, however slow the machine.
	r.processors[0].mu.Lock()
	c := r.dial()
	c.send("park")
	r.processors[0].mu.Unlock()
	req := await(t, r.parked)
	req.Throttle(time.Hour)
	req.NoReply()
	r.dial().wantClosed()
	if req.Conn().Context().Err() != nil {
		t.Fatal("it was closed while throttled")
	}
	req.Conn().hurry()
	c.wantClosed()
}

func TestRequestThatArrivesWithTheSweepIsServed(t *testing.T) {
	g := make(gate)
	r := start(t, Options{Processors: 1, IdleTimeout: time.Hour, Listeners: []Listener{{Name: "TEST"}, g.listener()}})
	c := r.dial()
	c.send("park")
	req := await(t, r.parked)
	req.NoReply()
	g.holdDuring(r, func() {
		req.Conn().touch(-time.Hour)
		c.send("echo")
		c.awaitDelivery()
		r.sweep()
	})
	c.want("echo")
}

func TestThrottleKeepsNoMemoryFromOthers(t *testing.T) {
	r := start(t, Options{Processors: 1, MemoryBytes: 32 << 10, stallTimeout: time.Hour})
	throttled, write := r.dial(), sized(bulk, 10<<10)
	throttled.send("park", write, write)
	first := await(t, r.parked)
	until(t, func() bool { return r.budget.bulk.inUse() > 0 })
	first.Throttle(time.Hour)
	first.NoReply()
	r.wantNoneStarted()

	r.dial().send(write)
	until(t, r.budget.bulk.contended)
	r.sweep() // As the lane's reminder does.
	for _, fromThrottled := range []bool{true, false} {
		req := await(t, r.parked)
		if (req.Conn() == first.Conn()) != fromThrottled {
			t.Fatal("a request started out of turn")
		}
		req.NoReply()
	}
	if r.wantNoneStarted(); r.budget.bulk.inUse() != 0 {
		t.Error("the throttled connection has read on")
	}
}

func TestPeerThatNeverReadsHoldsNoBudget(t *testing.T) {
	r := start(t, Options{Processors: 1, MemoryBytes: 1 << 20, SendBufferBytes: 64 << 10, stallTimeout: time.Hour})
	deaf, write := r.dial(), sized(echo, 200<<10)
	deaf.send("park")
	await(t, r.parked).Reply(replyOf(sized(0, 8<<20)))
	var sender sync.WaitGroup
	sender.Go(func() {
		for err := error(nil); err == nil; {
			_, err = deaf.Write(framed(write))
		}
	})
	other := r.dial()
	for range 3 {
		other.send(write)
		other.want(write)
	}
	until(t, func() bool { return r.budget.reserve.inUse() == 0 })
	deaf.Close()
	sender.Wait()
}

func TestPeersThatStopReadingOrSendingAreClosed(t *testing.T) {
	r := start(t, Options{Processors: 1, IdleTimeout: 20 * time.Millisecond, SendBufferBytes: 64 << 10})
	file := newSource(t, sized(0, 8<<20))
	r.processors[0].mu.Lock()
	deaf, stalled := r.dial(), r.dial()
	deaf.send("park")
	stalled.write(framed(sized(bulk, 1<<20))[:2*inputBytes])
	r.processors[0].mu.Unlock()
	await(t, r.parked).Reply(fileReply(file.span(0, 8<<20)))
	stalled.wantClosed()
	until(t, func() bool { return file.unpinned() && r.Connections("TEST") == 0 && r.budget.bulk.inUse() == 0 })
}
