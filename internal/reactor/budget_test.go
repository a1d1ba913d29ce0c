package reactor

import (
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestSizeClassesFitAndWasteLittle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(0, 100<<20).Draw(t, "size")
		class, capacity := sizeClass(size)
		same, _ := sizeClass(capacity)
		above, _ := sizeClass(capacity + 1)
		if capacity < size || capacity > max(512, size+size/4) || same != class || above != class+1 {
			t.Fatalf("class %d of %d bytes, which is itself in %d and followed by %d", class, capacity, same, above)
		}
	})
}

func TestReadingStopsAtTheBudgetButNotForOtherTraffic(t *testing.T) {
	r := start(t, Options{Processors: 1, MemoryBytes: 256 << 10, stallTimeout: time.Hour})
	write := sized(bulk, 100<<10)
	var senders sync.WaitGroup
	defer senders.Wait()
	r.dial().send(write)
	holder := await(t, r.parked)
	waiter := r.dial()
	senders.Go(func() { waiter.send(write) })
	until(t, r.budget.bulk.contended)
	r.wantNoneStarted()

	other, fullFetch := r.dial(), sized(echo, 200<<10)
	other.send(fullFetch)
	other.want(fullFetch)

	holder.Proceed()
	if got := await(t, r.parked); string(got.Frame()) != write {
		t.Error("the frame that waited is damaged")
	}
}

func TestClaimedSizeAloneCommitsNothing(t *testing.T) {
	r := start(t, Options{Processors: 1})
	for range 20 {
		r.dial().write([]byte{0x06, 0, 0, 0, bulk, 0, 0, 0, 0})
	}
	r.settle()
	if used := r.budget.huge.inUse(); used != 0 {
		t.Errorf("%d bytes are committed", used)
	}
}

func TestStalledFramesCannotStarveSmallOnes(t *testing.T) {
	r := start(t, Options{Processors: 1, MemoryBytes: 1 << 20, stallTimeout: time.Hour})
	var stallers []client
	for _, body := range []string{sized(bulk, 1<<20), sized(bulk, 3<<20), sized(park, 1<<20)} {
		for range 3 {
			c := r.dial()
			c.write(framed(body)[:2*inputBytes])
			stallers = append(stallers, c)
		}
	}
	b := &r.budget
	until(t, func() bool { return b.bulk.contended() && b.huge.contended() && b.reserve.contended() })
	c, fetch := r.dial(), sized(echo, smallFrameBytes)
	c.send(fetch)
	c.want(fetch)
	for _, staller := range stallers {
		staller.Close()
	}
	until(t, func() bool { return b.bulk.inUse()+b.huge.inUse()+b.reserve.inUse() == 0 })
}

func TestStalledFrameIsEvictedWhenOthersWait(t *testing.T) {
	r := start(t, Options{MemoryBytes: 16 << 10, stallTimeout: 20 * time.Millisecond})
	staller := r.dial()
	staller.write(framed(sized(bulk, 1<<20))[:2*inputBytes])
	until(t, func() bool { return r.budget.bulk.inUse() > 0 })
	write := sized(bulk, 10<<10)
	r.dial().send(write)
	if got := await(t, r.parked); string(got.Frame()) != write {
		t.Error("the frame that waited is damaged")
	}
	staller.wantClosed()
	r.wantLog("stalled", "8188 of 1048576 bytes")
}
