package reactor

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func openPoller(t *testing.T) (p *poller, bell int) {
	p = new(poller)
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil || p.open() != nil || p.watch(bell, unix.EPOLLIN, bellTag) != nil {
		t.Fatal("cannot make a poller", err)
	}
	t.Cleanup(func() {
		p.close()
		_ = unix.Close(bell)
	})
	return p, bell
}

// waitAsBusy is a wait, with an event at hand, after many short ones.
func waitAsBusy(t *testing.T, p *poller, bell int, share bool) (kept bool) {
	p.shortWaits = busyWaits
	ring(bell)
	if events := p.wait(share); len(events) != 1 || events[0].Pad != bellTag {
		t.Errorf("got the events %v", events)
	}
	return p.kept
}

func TestBusyPollersKeepAtMostHalfOfTheThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	first, firstBell := openPoller(t)
	second, secondBell := openPoller(t)
	until(t, func() bool { return waitAsBusy(t, first, firstBell, false) }) // A signal may interrupt one wait.
	if waitAsBusy(t, second, secondBell, false) {
		t.Error("both threads were kept")
	}
	if waitAsBusy(t, first, firstBell, true) {
		t.Error("a thread that was to be shared was kept")
	}
	until(t, func() bool { return waitAsBusy(t, second, secondBell, false) })
}

func TestPollerGivesItsThreadBackWhenIdleAndStillWakes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	p, bell := openPoller(t)
	until(t, func() bool { return waitAsBusy(t, p, bell, false) })
	woke := make(chan int)
	go func() { woke <- len(p.wait(false)) }()
	until(t, func() bool { return keptThreads.Load() == 0 })
	ring(bell)
	if events := await(t, woke); events != 1 || p.kept {
		t.Errorf("%d events; the thread is kept: %v", events, p.kept)
	}
}
