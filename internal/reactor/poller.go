package reactor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A poller is busy once busyWaits waits in a row have each ended within busyWait.
	busyWaits = 8
	busyWait  = 4 * time.Millisecond
	// yieldInterval, with a wait, stays below the 10 ms at which the runtime preempts a goroutine.
	yieldInterval = 5 * time.Millisecond
)

// keptThreads counts the pollers of this process that wait on threads of their own.
var keptThreads atomic.Int32

// A poller is an edge-triggered epoll set and the two ways to wait for it.
//
// Waiting in Go's poller needs no thread. But each event then wakes a second thread to look for
// work, and the runtime's monitor too, which together cost a third of a small request. So a busy
// poller keeps its thread, and waits in the kernel.
type poller struct {
	set    int
	events [64]unix.EpollEvent
	polled int

	// Go's poller watches gate, which holds only set, and is deaf to it while the thread is kept.
	gate     *os.File
	gateFD   int
	raw      syscall.RawConn
	pollFunc func(uintptr) bool

	kept       bool
	shortWaits int
	yielded    time.Time
}

func (p *poller) open() (err error) {
	if p.set, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if p.gateFD, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return errors.Join(err, unix.Close(p.set))
	}
	err = errors.Join(
		unix.SetNonblock(p.gateFD, true), // This makes NewFile put it in Go's poller.
		unix.EpollCtl(p.gateFD, unix.EPOLL_CTL_ADD, p.set, &unix.EpollEvent{Events: unix.EPOLLIN}),
	)
	if p.gate = os.NewFile(uintptr(p.gateFD), "epoll"); err == nil {
		p.raw, err = p.gate.SyscallConn()
	}
	if err != nil {
		p.close()
	}
	p.pollFunc = func(uintptr) bool { return len(p.poll()) > 0 }
	return err
}

func (p *poller) close() {
	p.keepThread(false)
	_ = p.gate.Close()
	_ = unix.Close(p.set)
}

// watch adds a descriptor, whose events will carry it and the tag.
func (p *poller) watch(fd int, events uint32, tag int32) error {
	return unix.EpollCtl(p.set, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: events | unix.EPOLLET, Fd: int32(fd), Pad: tag})
}

// forget must precede closing, which would leave a descriptor in the set while any duplicate is open.
func (p *poller) forget(fd int) { _ = unix.EpollCtl(p.set, unix.EPOLL_CTL_DEL, fd, nil) }

// poll returns the events that are ready.
func (p *poller) poll() []unix.EpollEvent {
	p.polled = pollNow(uintptr(p.set), p.events[:])
	return p.events[:p.polled]
}

// wait returns at least one event. With share it leaves its thread to other goroutines meanwhile.
func (p *poller) wait(share bool) []unix.EpollEvent {
	began := time.Now()
	if p.keepThread(p.shortWaits == busyWaits && !share) {
		if began.Sub(p.yielded) > yieldInterval {
			p.yielded = began
			runtime.Gosched()
		}
		n, err := unix.EpollWait(p.set, p.events[:], int(busyWait.Milliseconds()))
		if err == nil && n > 0 {
			return p.events[:n]
		}
		p.keepThread(false)
	}
	if err := p.raw.Read(p.pollFunc); err != nil {
		panic(fmt.Sprintf("reactor: wait for epoll: %v", err))
	}
	p.shortWaits = min(p.shortWaits+1, busyWaits)
	if p.yielded = time.Now(); p.yielded.Sub(began) >= busyWait {
		p.shortWaits = 0
	}
	return p.events[:p.polled]
}

// keepThread reports whether the thread is now kept. Half of the runtime's processors stay free for other work.
func (p *poller) keepThread(keep bool) bool {
	if keep == p.kept {
		return keep
	}
	var events uint32
	if !keep {
		keptThreads.Add(-1)
		events = unix.EPOLLIN
	} else if int(keptThreads.Add(1)) > runtime.GOMAXPROCS(0)/2 {
		keptThreads.Add(-1)
		p.shortWaits = 0
		return false
	}
	if err := listenFor(p.gateFD, p.set, events); err != 0 {
		panic(fmt.Sprintf("reactor: change an epoll set: %v", err))
	}
	p.kept = keep
	return keep
}
