package reactor

import "time"

// Request is one frame and its place in its connection's order. Its methods may
// be called from any goroutine, also after the connection has closed, and never
// block. Exactly one of Reply, NoReply, Hangup and Dismiss completes it.
//
// Completing a request implies Proceed. If Handle is still running, that takes
// effect when it returns, so a timeout cannot pull the frame from under it.
type Request struct {
	conn    *Conn
	refusal error // in place of a frame that could not be read
	timing  *timing
	sequel  Sequel

	// Guarded by conn.mu once the request has started.
	frame     frame
	reply     *Reply
	next      *Request
	heldBytes int
	listed    bool // in the connection's queue of replies
	handling  bool // Handle has yet to return
	proceeded bool
	completed bool
	hangup    bool
}

// Conn is the connection that the request came by.
func (r *Request) Conn() *Conn { return r.conn }

// Frame is the request's bytes without their length prefix. Both the method and
// its result may be used only until the request proceeds.
func (r *Request) Frame() []byte { return r.frame.bytes[:len(r.frame.bytes):len(r.frame.bytes)] }

// Hold declares memory that the request keeps until it is answered. A connection
// that holds much gets no more requests read.
func (r *Request) Hold(bytes int) {
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	r.holdLocked(bytes)
}

func (r *Request) holdLocked(bytes int) {
	if r.listed {
		r.heldBytes += bytes
		r.conn.heldBytes += bytes
	}
}

// Proceed says that the request has taken effect. It frees the frame and lets
// the connection's next request start. It may be called more than once.
func (r *Request) Proceed() {
	r.conn.mu.Lock()
	spent := r.proceedLocked()
	r.conn.mu.Unlock()
	spent.release()
}

func (r *Request) proceedLocked() (spent frame) {
	if !r.proceeded {
		spent, r.frame, r.proceeded = r.frame, frame{}, true
		r.timing.noteProceed(r.conn.processor.server)
		r.conn.executing = false
		r.conn.changedLocked()
	}
	return spent
}

// A Sequel is work that a request leaves behind, and that is cheaper done once for several requests.
type Sequel interface{ Run() }

// Then has s run soon after Handle returns: on a processor, when the other connections that were
// ready have had their turns. It may be called once, by Handle itself. s must wait no more than Handle may.
func (r *Request) Then(s Sequel) { r.sequel = s }

func follow(s Sequel) {
	if s != nil {
		s.Run()
	}
}

// execute returns the request's sequel, if any, and whether it has taken effect.
func (r *Request) execute() (sequel Sequel, proceeded bool) {
	c := r.conn
	r.timing.noteStart(c.processor.server)
	c.processor.server.handler.Handle(r)
	var spent frame
	c.mu.Lock()
	r.handling = false
	if r.completed {
		spent = r.proceedLocked()
	}
	if c.refusing || c.ctx.Err() != nil {
		c.changedLocked() // Closing waits for Handle.
	}
	proceeded = r.proceeded
	c.mu.Unlock()
	spent.release()
	return r.sequel, proceeded
}

// Reply answers the request, and takes ownership of reply and its file ranges.
func (r *Request) Reply(reply *Reply) {
	if err := reply.seal(); err != nil {
		reply.release()
		r.Hangup(err)
		return
	}
	r.complete(reply, false)
}

// NoReply completes a request that the peer expects no answer to.
func (r *Request) NoReply() { r.complete(nil, false) }

// Hangup closes the connection once the earlier requests have been answered. No
// later request starts. The reason, if any, is logged.
func (r *Request) Hangup(reason error) {
	if reason != nil {
		r.conn.warn(reason)
	}
	r.complete(nil, true)
}

// Dismiss sends reply, if any, after a delay, and then closes the connection. No later request starts.
func (r *Request) Dismiss(reply *Reply, delay time.Duration) {
	if reply != nil {
		if err := reply.seal(); err != nil {
			reply.release()
			r.Hangup(err)
			return
		}
	}
	r.conn.mu.Lock()
	r.conn.refusing = true
	r.conn.mu.Unlock()
	r.conn.wake()
	time.AfterFunc(delay, func() { r.complete(reply, true) })
}

func (r *Request) complete(reply *Reply, hangup bool) {
	c := r.conn
	c.mu.Lock()
	if r.completed {
		c.mu.Unlock()
		panic("reactor: a request was completed twice")
	}
	r.completed, r.hangup = true, hangup
	now := c.processor.server.now()
	c.touch(now)
	r.timing.noteCompletion(now)
	if hangup {
		c.refusing = true
		c.wake()
	}
	var spent frame
	if !r.handling {
		spent = r.proceedLocked()
	}
	if r.listed {
		c.completed++
		if reply != nil {
			r.holdLocked(len(reply.Bytes))
		}
		r.reply, reply = reply, nil
	}
	write := c.first == r && !c.writing && !c.closed
	if write {
		c.writing = true
		c.processor.flushing.Add(1)
	}
	c.mu.Unlock()
	spent.release()
	reply.release()
	if write {
		c.flush(false)
	}
}
