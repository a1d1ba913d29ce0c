package reactor

import (
	"math/bits"
	"sync"
)

// Size classes step by quarters of a power of two, so that a frame just over
// 1 MiB does not take two. Larger buffers than the last class are not kept.
const (
	smallestBufferLog = 9
	largestBufferLog  = 24
)

var bufferPools [(largestBufferLog-smallestBufferLog)*4 + 1]sync.Pool

// buffer is pooled memory, with whatever its last user left in it.
type buffer struct{ bytes []byte }

func sizeClass(size int) (class, capacity int) {
	if size <= 1<<smallestBufferLog {
		return 0, 1 << smallestBufferLog
	}
	log := bits.Len(uint(size-1)) - 1
	quarters := (size-1)>>(log-2) + 1 // 5 to 8
	return (log-smallestBufferLog)*4 + quarters - 4, quarters << (log - 2)
}

func newBuffer(size int) *buffer {
	class, capacity := sizeClass(size)
	if class >= len(bufferPools) {
		return &buffer{make([]byte, size)}
	}
	if b, ok := bufferPools[class].Get().(*buffer); ok {
		b.bytes = b.bytes[:size]
		return b
	}
	return &buffer{make([]byte, size, capacity)}
}

func (b *buffer) free() {
	if class, _ := sizeClass(cap(b.bytes)); class < len(bufferPools) {
		bufferPools[class].Put(b)
	}
}

// frame is a request's bytes and their share of the budget. The zero frame is none.
type frame struct {
	*buffer
	lane *lane // nil if it costs nothing
}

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
