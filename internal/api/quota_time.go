package api

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/quota"
)

const (
	// mostPinnedThreads bounds the threads that waiting requests can keep for themselves.
	mostPinnedThreads = 64
	// mostUnpinnedTime is the most that is charged where work cannot be told from waiting.
	mostUnpinnedTime = time.Millisecond
)

// timeAside charges for work that may also wait. Go has no clock for one goroutine, so the work gets a thread, which has.
func (q *quotas) timeAside(client *quota.Client, work func()) {
	defer q.pinnedThreads.Add(-1)
	if q.pinnedThreads.Add(1) > mostPinnedThreads {
		began := time.Now()
		work()
		client.Charge(quota.RequestTime, min(time.Since(began), mostUnpinnedTime).Seconds())
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	began := threadTime()
	work()
	client.Charge(quota.RequestTime, (threadTime() - began).Seconds())
}

func threadTime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t) // Every Linux has this clock.
	return time.Duration(t.Nano())
}
