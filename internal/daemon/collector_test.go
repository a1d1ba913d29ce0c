package daemon

import (
	"runtime"
	"runtime/debug"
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
