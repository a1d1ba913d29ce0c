package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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

	trimInterval = 3 * time.Second
	// trimRestPerMiB keeps the share of a CPU that trimming takes from growing with the heap.
	trimRestPerMiB = 500 * time.Millisecond
)

// heapSizes are bytes of the Go heap.
type heapSizes struct {
	live     uint64 // at the last collection
	scanned  uint64 // what a collection has to read: stacks, globals, and objects with pointers
	resident uint64 // all that has not been given back to the kernel
}

func measureHeap() heapSizes {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/scan/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	return heapSizes{samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64() + samples[3].Value.Uint64()}
}

// percent is the GOGC that makes the slack follow what a collection costs. By default it
// follows the live heap, which under load is mostly buffers that the collector never reads.
func (h heapSizes) percent() int {
	return int(min(1+100*max(h.scanned, leastSlack)/max(h.live, h.scanned, 1), mostPercent))
}

// bloated reports whether buffers, in use or not, are much of the heap.
func (h heapSizes) bloated() bool { return h.resident > 2*h.scanned+spareBytes }

// manageMemory sets the collector's pace for the life of the process, unless the operator has.
func manageMemory() {
	if os.Getenv("GOGC") != "" {
		return
	}
	pace(100)
	go trim()
}

// pace runs after each collection.
func pace(percent int) {
	// A change stops the world, so small ones are not made.
	if wanted := measureHeap().percent(); 4*max(wanted-percent, percent-wanted) > percent {
		percent = wanted
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*byte), pace, percent)
}

// trim gives back what a load has left behind. A node that no longer allocates would keep that for minutes.
func trim() {
	for rest := trimInterval; ; {
		time.Sleep(rest)
		rest = trimInterval
		if h := measureHeap(); h.bloated() {
			debug.FreeOSMemory()
			rest = max(rest, time.Duration(h.scanned>>20)*trimRestPerMiB)
		}
	}
}
