package reactor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func TestFramesSurviveAnySplittingOfTheStream(t *testing.T) {
	r := start(t, Options{MemoryBytes: 400 << 10})
	c := r.dial()
	sizes := rapid.OneOf(rapid.IntRange(1, 20), rapid.IntRange(inputBytes-12, inputBytes+12), rapid.IntRange(1, 150<<10))
	rapid.Check(t, func(t *rapid.T) {
		var bodies []string
		for _, size := range rapid.SliceOfN(sizes, 1, 12).Draw(t, "frames") {
			bodies = append(bodies, sized(echo, size))
		}
		cuts := rapid.SliceOfN(sizes, 0, 12).Draw(t, "writes")
		var writer sync.WaitGroup
		writer.Go(func() {
			stream := framed(bodies...)
			for _, n := range cuts {
				n = min(n, len(stream))
				c.write(stream[:n])
				stream = stream[n:]
			}
			c.write(stream)
		})
		c.want(bodies...)
		writer.Wait()
	})
	until(t, func() bool { return r.budget.reserve.inUse() == 0 })
}

func TestNextRequestWaitsForProceedAndRepliesKeepTheirOrder(t *testing.T) {
	r := start(t, Options{Processors: 1})
	c := r.dial()
	c.send("p1", "p2", "p3", "echo")
	first := await(t, r.parked)
	r.wantNoneStarted()
	first.Proceed()
	await(t, r.parked).NoReply()
	await(t, r.parked).Reply(replyOf("third"))
	r.settle()
	first.Reply(replyOf("first"))
	first.Proceed()
	c.want("first", "third", "echo")
}

func TestPipeliningStopsAtItsCaps(t *testing.T) {
	for name, test := range map[string]struct{ maxInFlight, hold int }{
		"requests": {2, 0},
		"memory":   {100, maxHeldBytes},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, Options{Processors: 1, maxInFlight: test.maxInFlight})
			c := r.dial()
			c.send("p1", "p2")
			first := await(t, r.parked)
			first.Proceed()
			second := await(t, r.parked)
			second.Hold(test.hold)
			second.Proceed()
			c.send("p3")
			r.wantNoneStarted()
			first.NoReply()
			second.NoReply()
			await(t, r.parked).Reply(replyOf("third"))
			c.want("third")
		})
	}
}

func TestManyConnectionsWithRacingCompleters(t *testing.T) {
	r := start(t, Options{Handlers: 2, QueuedRequests: 1, maxInFlight: 5, MemoryBytes: 256 << 10})
	var clients, completers sync.WaitGroup
	for range 4 {
		completers.Go(func() {
			for req := range r.parked {
				reply := replyOf(req.Frame())
				if len(reply.Bytes)%2 == 0 {
					req.Proceed()
				}
				completers.Go(func() { req.Reply(reply) })
			}
		})
	}
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		var bodies []string
		for range 150 {
			bodies = append(bodies, sized([]byte{echo, park, bulk}[random.IntN(3)], 1+random.IntN(1<<random.IntN(18))))
		}
		c := r.dial()
		clients.Go(func() { c.send(bodies...) })
		clients.Go(func() { c.want(bodies...) })
	}
	clients.Wait()
	r.Close()
	close(r.parked)
	completers.Wait()
	if used := r.budget.bulk.inUse() + r.budget.reserve.inUse(); used != 0 {
		t.Errorf("%d bytes of the budget leaked", used)
	}
}

func TestHangupComesAfterEarlierRepliesAndStopsLaterRequests(t *testing.T) {
	r := start(t, Options{Processors: 1})
	c := r.dial()
	c.send("p1", "p2", "p3")
	first := await(t, r.parked)
	first.Proceed()
	await(t, r.parked).Hangup(errors.New("a stated reason"))
	r.wantNoneStarted()
	first.Reply(replyOf("first"))
	c.want("first")
	c.wantClosed()
	r.wantLog("a stated reason")
}

func TestRequestsSentBeforeClosingTakeEffect(t *testing.T) {
	r := start(t, Options{maxInFlight: 2})
	c := r.dial()
	const count = 20
	for i := range count {
		c.send(fmt.Sprint("p", i))
	}
	c.write(framed("partial")[:6])
	req := await(t, r.parked)
	c.Close()
	await(t, req.Conn().Context().Done())
	var unanswered []*Request
	for i := range count {
		if i > 0 {
			req = await(t, r.parked)
		}
		if got, want := string(req.Frame()), fmt.Sprint("p", i); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		req.Proceed()
		unanswered = append(unanswered, req)
	}
	r.Close()
	file := newSource(t, "records")
	for _, req := range unanswered {
		req.Reply(fileReply(file.span(0, 7)))
	}
	if !file.unpinned() || len(r.parked) > 0 {
		t.Errorf("%d ranges are still pinned, and %d more requests started", file.pins.Load(), len(r.parked))
	}
}

func TestRequestsReceivedBeforeAResetTakeEffect(t *testing.T) {
	r := start(t, Options{})
	c := r.dial()
	write := sized(bulk, 3*inputBytes)
	c.send("park", write, write)
	req := await(t, r.parked)
	until(t, func() bool { // A reset discards what the peer has yet to send.
		raw, _ := c.SyscallConn()
		var unsent int
		_ = raw.Control(func(fd uintptr) { unsent, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
		return unsent == 0
	})
	_ = c.SetLinger(0)
	c.Close()
	await(t, req.Conn().Context().Done())
	for range 2 {
		req.Reply(replyOf("unread"))
		if req = await(t, r.parked); string(req.Frame()) != write {
			t.Error("a frame is damaged")
		}
	}
}

func TestHalfClosedPeerIsAnswered(t *testing.T) {
	c := start(t, Options{}).dial()
	large := sized(echo, 300<<10)
	c.send("e1", large)
	if err := c.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	c.want("e1", large)
	c.wantClosed()
}

func TestStalledHandlersDoNotHoldTheProcessor(t *testing.T) {
	r := start(t, Options{Processors: 1, Handlers: 3})
	var stalled []client
	for range 3 { // One on the processor, two on handlers.
		c := r.dial()
		c.send("stall", "echo")
		req := await(t, r.parked)
		req.Reply(replyOf("early"))
		c.want("early")
		r.settle()
		if string(req.Frame()) != "stall" {
			t.Error("the frame was freed under its handler")
		}
		stalled = append(stalled, c)
	}
	close(r.unstall)
	for _, c := range stalled {
		c.want("echo")
	}
	until(t, func() bool { return !r.processors[0].stuck.Load() })
	r.settle()
}

func TestStalledSequelsDoNotHoldTheProcessor(t *testing.T) {
	r := start(t, Options{Processors: 1, Handlers: 3})
	var stalled []client
	for range 2 { // One on the processor, one on a handler.
		c := r.dial()
		c.send("then")
		await(t, r.parked)
		r.settle()
		stalled = append(stalled, c)
	}
	close(r.unstall)
	for _, c := range stalled {
		c.want("then")
	}
}
