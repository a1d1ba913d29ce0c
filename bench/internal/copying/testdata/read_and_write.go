package reactor

import (
	"sync"

	"golang.org/x/sys/unix"
)

// copyChunkBytes stays in the processor's cache, and wastes little when the socket takes only a part.
const copyChunkBytes = 128 << 10

var copyChunks = sync.Pool{New: func() any { return new([copyChunkBytes]byte) }}

// readAndWrite does what unix.Sendfile does, through a buffer, and for one chunk at most.
func readAndWrite(socket, file int, offset *int64, count int) (int, error) {
	chunk := copyChunks.Get().(*[copyChunkBytes]byte)
	defer copyChunks.Put(chunk)
	n, err := unix.Pread(file, chunk[:min(count, copyChunkBytes)], *offset)
	if n <= 0 {
		return n, err
	}
	flags := unix.MSG_NOSIGNAL
	if n < count {
		flags |= unix.MSG_MORE
	}
	n, err = unix.SendmsgN(socket, chunk[:n], nil, nil, flags)
	*offset += int64(max(n, 0))
	return n, err
}
