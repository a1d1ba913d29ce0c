package host

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestCPULiesBetweenTwoReadingsOfOurOwnClock(t *testing.T) {
	ownClock := func() time.Duration {
		var used unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used); err != nil {
			t.Fatal(err)
		}
		return time.Duration(used.Nano())
	}
	before := ownClock()
	got, err := CPU(os.Getpid())
	if after := ownClock(); err != nil || got < before || got > after {
		t.Errorf("CPU = %v, %v; want between %v and %v", got, err, before, after)
	}
}

func TestAnonymousBytesCountsTouchedPages(t *testing.T) {
	const size = 32 << 20
	before, err := AnonymousBytes(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	pages, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err != nil {
		t.Fatal(err)
	}
	after, err := AnonymousBytes(os.Getpid())
	if grown := after - before; err != nil || grown < size*3/4 || grown > size*2 {
		t.Errorf("grew by %d bytes, %v; want about %d", grown, err, size)
	}
	if err := unix.Munmap(pages); err != nil {
		t.Fatal(err)
	}
}

func TestGaugeEnds(t *testing.T) {
	took, err := Gauge()
	if err != nil {
		t.Fatal(err)
	}
	t.Log(took)
}
