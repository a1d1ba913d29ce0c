package replica

import (
	"sync"

	"github.com/kontiki-log/kontiki/internal/reactor"
)

// wakeups gathers the replies that events have made possible while a lock was
// held. One request's events share one, so that a fetch that watches several of
// its partitions is answered once, with all of them.
type wakeups struct {
	produces []*produce
	calls    []func()
	sessions []*session
}

var wakeupsPool = sync.Pool{New: func() any { return new(wakeups) }}

func newWakeups() *wakeups { return wakeupsPool.Get().(*wakeups) }

// finish settles one write, and queues its request's reply if it was the last.
func (w *wakeups) finish(write *pendingWrite, err error) {
	write.result.Err = err
	w.release(write.request)
}

func (w *wakeups) release(request *produce) {
	if request.pending.Add(-1) == 0 {
		w.produces = append(w.produces, request)
	}
}

// runBy is run, but leaves the fetches to then, if there is one.
func (w *wakeups) runBy(then func(reactor.Sequel)) {
	if then == nil || len(w.sessions) == 0 {
		w.run()
		return
	}
	w.answerWrites()
	then(laterWakeups{w})
}

type laterWakeups struct{ *wakeups }

func (w laterWakeups) Run() { w.run() }

func (w *wakeups) answerWrites() {
	for _, request := range w.produces {
		request.complete()
	}
	clear(w.produces)
	w.produces = w.produces[:0]
}

// run sends the replies. No lock may be held, and w must not be used again.
func (w *wakeups) run() {
	w.answerWrites()
	for _, call := range w.calls {
		call()
	}
	for _, s := range w.sessions {
		s.resume()
	}
	clear(w.sessions)
	clear(w.calls)
	w.calls, w.sessions = w.calls[:0], w.sessions[:0]
	wakeupsPool.Put(w)
}
