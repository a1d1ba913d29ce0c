package vfs

import (
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"
)

const (
	// directAlign suits the blocks of any disk, as O_DIRECT requires of offsets, lengths and memory.
	directAlign       = 4 << 10
	directBufferBytes = 256 << 10
)

// Reader is a file that is open for reading, by one goroutine.
type Reader interface {
	io.ReaderAt
	io.Closer
}

// OpenReader opens a file. If direct, its reads go to the disk, and neither use nor
// disturb the page cache, unless the file system cannot do that.
func OpenReader(fsys FS, path string, direct bool) (Reader, error) {
	if direct {
		f, err := fsys.OpenFile(path, os.O_RDONLY|syscall.O_DIRECT)
		if err == nil {
			return &directReader{File: f}, nil
		} else if !errors.Is(err, syscall.EINVAL) {
			return nil, err
		}
	}
	return fsys.OpenFile(path, os.O_RDONLY)
}

type directReader struct {
	File
	buffer []byte
}

func (r *directReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		skip := int((offset + int64(n)) % directAlign)
		size := min(directBufferBytes, (skip+len(p)-n+directAlign-1)/directAlign*directAlign)
		if len(r.buffer) < size {
			raw := make([]byte, size+directAlign)
			r.buffer = raw[-uintptr(unsafe.Pointer(&raw[0]))%directAlign:][:size]
		}
		got, err := r.File.ReadAt(r.buffer[:size], offset+int64(n-skip))
		n += copy(p[n:], r.buffer[min(skip, got):got])
		if n < len(p) && err != nil {
			// At the end of the file, os.File tries once more, at an offset that is not aligned.
			if got%directAlign != 0 && errors.Is(err, syscall.EINVAL) {
				err = io.EOF
			}
			return n, err
		}
	}
	return n, nil
}
