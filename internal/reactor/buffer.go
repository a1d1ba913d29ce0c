package reactor

import (
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
)

// Size classes step by quarters of a power of two, so that a frame just over
// 1 MiB does not take two. The small ones have pools, and the rest share a shelf.
const (
	smallestBufferLog = 9
	largestPooledLog  = 17
	// spareBytesPerCPU covers the largest request that a CPU is likely to be working on.
	spareBytesPerCPU = 16 << 20
)

var (
	bufferPools  [(largestPooledLog-smallestBufferLog)*4 + 1]sync.Pool
	largeBuffers = shelf{limit: spareBytesPerCPU * int64(min(max(runtime.GOMAXPROCS(0), 2), 4))}
)

// buffer is pooled memory, with whatever its last user left in it.
type buffer struct {
	bytes    []byte
	capacity int         // of bytes, for those who do not own the buffer
	needed   int         // the capacity of its user's size class
	stale    atomic.Bool // it has not left the shelf since the last sweep
}

func sizeClass(size int) (class, capacity int) {
	if size <= 1<<smallestBufferLog {
		return 0, 1 << smallestBufferLog
	}
	log := bits.Len(uint(size-1)) - 1
	quarters := (size-1)>>(log-2) + 1 // 5 to 8
	return (log-smallestBufferLog)*4 + quarters - 4, quarters << (log - 2)
}

func newBuffer(size int) (b *buffer) {
	class, capacity := sizeClass(size)
	if class < len(bufferPools) {
		b, _ = bufferPools[class].Get().(*buffer)
	} else {
		b = largeBuffers.take(capacity)
	}
	if b == nil {
		return &buffer{bytes: make([]byte, size, capacity), capacity: capacity, needed: capacity}
	}
	b.bytes = b.bytes[:size]
	return b
}

func (b *buffer) free() {
	if class, _ := sizeClass(b.capacity); class < len(bufferPools) {
		bufferPools[class].Put(b)
	} else {
		largeBuffers.put(b)
	}
}

// frame is a request's bytes and their share of the budget. The zero frame is none.
type frame struct {
	*buffer
	lane *lane // nil if it costs nothing
}

// awaited reports whether other frames wait for the memory that this one holds.
func (f frame) awaited() bool { return f.lane != nil && f.lane.contended() }

func (f frame) release() {
	if f.buffer == nil {
		return
	}
	size := len(f.bytes)
	f.free()
	if f.lane != nil {
		f.lane.release(size)
	}
}
