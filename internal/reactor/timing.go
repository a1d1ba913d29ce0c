package reactor

import (
	"time"
)

// Phases is where the time of one request went.
type Phases struct {
	// Queue lasts from the frame's last byte until Handle, Local until the request proceeds
	// or completes, Wait until it completes, and Send until the reply's last byte is written.
	Queue, Local, Wait, Send time.Duration
}

// A Timer hears of each request that has been answered.
type Timer interface{ Observe(Phases) }

// timing is the moments in a request's life, by Server.now. Only with Options.Timed is there one.
type timing struct {
	timer                               Timer
	read, started, proceeded, completed time.Duration
}

// Time reports the request to t once it has been answered. It needs Options.Timed,
// and must be called before the request completes.
func (r *Request) Time(t Timer) { r.timing.timer = t }

func (c *Conn) newTiming() *timing {
	if s := c.processor.server; s.options.Timed {
		return &timing{read: s.now()}
	}
	return nil
}

func (t *timing) noteStart(s *Server) {
	if t != nil {
		t.started = s.now()
	}
}

// noteProceed and noteCompletion need Conn.mu. Whichever is first ends the local phase.
func (t *timing) noteProceed(s *Server) {
	if t != nil && t.proceeded == 0 {
		t.proceeded = s.now()
	}
}

func (t *timing) noteCompletion(now time.Duration) {
	if t == nil {
		return
	}
	if t.completed = now; t.proceeded == 0 {
		t.proceeded = now
	}
}

func (t *timing) report(s *Server) {
	if t != nil && t.timer != nil {
		t.timer.Observe(Phases{t.started - t.read, t.proceeded - t.started, t.completed - t.proceeded, s.now() - t.completed})
	}
}
