package peer

import "time"

const (
	initialBytes = 4 << 10
	modestBytes  = 64 << 10
	// largeLifetime is how long a large buffer outlives the last message that needed it.
	largeLifetime = 10 * time.Second
)

// buffer is memory that is reused from call to call, and let go after a burst.
type buffer struct {
	bytes  []byte
	needed time.Time
}

// reuse returns the buffer at its full capacity.
func (b *buffer) reuse() []byte {
	if b.bytes == nil || cap(b.bytes) > modestBytes && time.Since(b.needed) > largeLifetime {
		b.bytes = make([]byte, initialBytes)
	}
	return b.bytes[:cap(b.bytes)]
}

// used notes that a message took n bytes of the buffer.
func (b *buffer) used(n int) {
	if cap(b.bytes) > modestBytes && n > cap(b.bytes)/8 {
		b.needed = time.Now()
	}
}

// shed drops a large buffer at once.
func (b *buffer) shed() {
	if cap(b.bytes) > modestBytes {
		b.bytes = nil
	}
}
