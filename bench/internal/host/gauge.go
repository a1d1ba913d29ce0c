package host

import (
	"errors"
	"hash/crc32"
	"io"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	gaugeRounds = 1000
	gaugeBytes  = 128 << 10
)

// Gauge times a fixed task that involves no server, and so shows how fast the machine is just now. Two threads
// wake each other over a socket pair, and each checksums some memory in its turn, as brokers do.
func Gauge() (time.Duration, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	began, other := time.Now(), make(chan error)
	go func() { other <- takeTurns(ends[1], false) }()
	err = errors.Join(takeTurns(ends[0], true), <-other)
	return time.Since(began), err
}

func takeTurns(socket int, first bool) error {
	defer unix.Close(socket)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	table, data, baton := crc32.MakeTable(crc32.Castagnoli), make([]byte, gaugeBytes), make([]byte, 1)
	for turn := range 2 * gaugeRounds {
		pass := unix.Read
		if mine := turn%2 == 0; mine == first {
			data[0] = baton[0]
			baton[0], pass = byte(crc32.Checksum(data, table)), unix.Write
		}
		n, err := pass(socket, baton)
		for errors.Is(err, unix.EINTR) {
			n, err = pass(socket, baton)
		}
		if err != nil {
			return err
		}
		if n == 0 {
			return io.ErrUnexpectedEOF
		}
	}
	return nil
}
