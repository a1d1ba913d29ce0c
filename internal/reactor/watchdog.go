package reactor

import (
	"sync"
	"sync/atomic"
	"time"
)

// watchInterval bounds the time for which a request can hold a processor: to
// between one and two of these.
const watchInterval = 10 * time.Millisecond

// watchdog notices a request that stalls on a processor, as on a hung disk. Its
// timer is set once for many requests, and lapses when none is running.
type watchdog struct {
	// stuck is set until a goroutine that lost the processor ends. Meanwhile all
	// requests go to the handlers, so a hung disk cannot collect goroutines.
	stuck  atomic.Bool
	resume func(*Conn)

	guard   sync.Mutex
	timer   *time.Timer
	running bool   // a request, a sequel or a guest is on the processor
	conn    *Conn  // of that request
	ticket  uint64 // counts them
	watched uint64 // the ticket when the timer was set; 0 if it is not
}

func (w *watchdog) initWatchdog(resume func(*Conn)) {
	w.resume = resume
	w.timer = time.AfterFunc(time.Hour, w.check)
	w.timer.Stop()
}

func (w *watchdog) enter(c *Conn) (ticket uint64) {
	w.guard.Lock()
	defer w.guard.Unlock()
	w.running, w.conn = true, c
	w.ticket++
	if w.watched == 0 {
		w.watched = w.ticket
		w.timer.Reset(watchInterval)
	}
	return w.ticket
}

// leave reports whether the caller still has the processor.
func (w *watchdog) leave(ticket uint64) bool {
	w.guard.Lock()
	defer w.guard.Unlock()
	if w.ticket != ticket {
		w.stuck.Store(false)
		return false
	}
	w.running, w.conn = false, nil
	return true
}

func (w *watchdog) check() {
	w.guard.Lock()
	defer w.guard.Unlock()
	switch c := w.conn; {
	case !w.running:
		w.watched = 0
	case w.watched != w.ticket:
		w.watched = w.ticket
		w.timer.Reset(watchInterval)
	default:
		w.running, w.conn, w.watched = false, nil, 0
		w.ticket++
		w.stuck.Store(true)
		w.resume(c)
	}
}
