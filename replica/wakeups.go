package replica

import "sync"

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

// run sends the replies. No lock may be held, and w must not be used again.
func (w *wakeups) run() {
	for _, request := range w.produces {
		request.complete()
	}
	for _, call := range w.calls {
		call()
	}
	for _, s := range w.sessions {
		s.resume()
	}
	clear(w.produces)
	clear(w.sessions)
	clear(w.calls)
	w.produces, w.calls, w.sessions = w.produces[:0], w.calls[:0], w.sessions[:0]
	wakeupsPool.Put(w)
}
