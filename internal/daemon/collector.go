package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// leastSlack is the garbage that may gather between collections, however little they cost.
	leastSlack = 12 << 20
	// mostPercent bounds the overshoot when the heap leaps between two adjustments.
	// The runtime also scales its least heap of 4 MiB by it.
	mostPercent = 300
	// spareBytes is how far the heap may exceed what its objects with pointers explain, before it is trimmed.
	spareBytes = 2 * leastSlack

	// From costlyBytes to scan, the collection that the runtime forces every two minutes is most of an idle node's work.
	costlyBytes = 64 << 20

	trimInterval = 3 * time.Second
	// trimRestPerMiB keeps the share of a CPU that trimming takes from growing with the heap.
	trimRestPerMiB = 500 * time.Millisecond
)

// heapSizes are bytes of the Go heap.
type heapSizes struct {
	live     uint64 // at the last collection
	scanned  uint64 // what a collection has to read: stacks, globals, and objects with pointers
	resident uint64 // all that has not been given back to the kernel
	ceiling  uint64 // the memory limit under which the next collection would come when it now does
}

func measureHeap() heapSizes {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/gc/heap/goal:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) uint64 { return samples[i].Value.Uint64() }
	resident := bytes(2) + bytes(3)
	besideHeap := bytes(5) - bytes(6) - resident
	return heapSizes{live: bytes(0), scanned: bytes(1), resident: resident, ceiling: bytes(4) + besideHeap}
}

// percent is the GOGC that makes the slack follow what a collection costs. By default it
// follows the live heap, which under load is mostly buffers that the collector never reads.
func (h heapSizes) percent() int {
	return int(min(1+100*max(h.scanned, leastSlack)/max(h.live, h.scanned, 1), mostPercent))
}

// bloated reports whether buffers, in use or not, are much of the heap.
func (h heapSizes) bloated() bool { return h.resident > 2*h.scanned+spareBytes }

// A pacer owns the collector's settings.
type pacer struct {
	limit int64 // the operator's GOMEMLIMIT, or none

	mu      sync.Mutex
	percent int // or -1 while a memory limit stands in for it
}

// manageMemory sets the collector's pace for the life of the process, unless the operator has.
func manageMemory() {
	if os.Getenv("GOGC") != "" {
		return
	}
	p := &pacer{limit: debug.SetMemoryLimit(-1), percent: 100}
	p.afterEachCollection()
	go p.trim()
}

func (p *pacer) afterEachCollection() {
	p.pace(measureHeap())
	runtime.AddCleanup(new(*byte), (*pacer).afterEachCollection, p)
}

func (p *pacer) pace(h heapSizes) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A change stops the world, so small ones are not made.
	if wanted := h.percent(); 4*max(wanted-p.percent, p.percent-wanted) > p.percent {
		if debug.SetGCPercent(wanted) < 0 {
			debug.SetMemoryLimit(p.limit)
		}
		p.percent = wanted
	}
}

// stopTheClock leaves the next collection to allocation alone. The runtime forces none while GOGC is off.
func (p *pacer) stopTheClock(h heapSizes) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.percent >= 0 && h.scanned >= costlyBytes {
		debug.SetMemoryLimit(min(p.limit, int64(h.ceiling)))
		p.percent = -1
		debug.SetGCPercent(p.percent)
	}
}

// trim gives back what a load has left behind. A node that no longer allocates would keep that for minutes.
func (p *pacer) trim() {
	var before heapSizes
	var rested time.Time
	for now := range time.Tick(trimInterval) {
		h := measureHeap()
		if h.bloated() && now.After(rested) {
			debug.FreeOSMemory()
			rested = now.Add(time.Duration(h.scanned>>20) * trimRestPerMiB)
		} else if h.live == before.live { // There has been no collection since the last look.
			p.stopTheClock(h)
		}
		before = h
	}
}
