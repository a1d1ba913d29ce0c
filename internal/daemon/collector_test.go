package daemon

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
)

func TestSlackFollowsWhatACollectionCosts(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		heap        heapSizes
		least, most uint64
	}{
		"small":           {heapSizes{live: 2 * mib, scanned: mib}, 6 * mib, leastSlack},
		"full of buffers": {heapSizes{live: 200 * mib, scanned: 2 * mib}, leastSlack, 16 * mib},
		"full of objects": {heapSizes{live: 400 * mib, scanned: 390 * mib}, 390 * mib, 400 * mib},
	} {
		if slack := c.heap.live * uint64(c.heap.percent()) / 100; slack < c.least || slack > c.most {
			t.Errorf("a heap that is %s gets %d MiB of slack", name, slack/mib)
		}
	}
}

func TestBuffersCountAsBloatUntilTheyAreGivenBack(t *testing.T) {
	buffer := make([]byte, 4*spareBytes)
	runtime.GC()
	if h := measureHeap(); !h.bloated() || h.percent() > 25 {
		t.Errorf("with a buffer in use: %+v, and a GOGC of %d", h, h.percent())
	}
	runtime.KeepAlive(buffer)
	debug.FreeOSMemory()
	if h := measureHeap(); h.bloated() {
		t.Errorf("after it was given back: %+v", h)
	}
}

func TestACostlyHeapWaitsForAllocationUntilItsNextCollection(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	settings := func() (percent, limit int64) {
		samples := []metrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/gomemlimit:bytes"}}
		metrics.Read(samples)
		return int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
	}
	const operatorsLimit = 1 << 40
	p := &pacer{limit: operatorsLimit, percent: 100}
	runtime.GC()
	p.stopTheClock(measureHeap())
	if percent, _ := settings(); percent != 100 {
		t.Errorf("a small heap has a GOGC of %d", percent)
	}

	objects := make([]*byte, costlyBytes/4)
	runtime.GC()
	h := measureHeap()
	p.stopTheClock(h)
	if percent, limit := settings(); percent != -1 || limit < int64(2*h.live) || limit > int64(3*h.live) {
		t.Errorf("%d live bytes have a GOGC of %d and a limit of %d", h.live, percent, limit)
	}
	p.pace(h)
	if percent, limit := settings(); percent != int64(h.percent()) || limit != operatorsLimit {
		t.Errorf("after a collection, GOGC is %d and the limit %d", percent, limit)
	}
	runtime.KeepAlive(objects)
}
