//go:build sim

package sim

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// A port stands in for a process's reactor. Connections wait in it until Serve.
type port struct {
	listener string
	handle   func(api.Request)
	sessions []*session
	closed   bool
	serving  sync.WaitGroup
}

// A session is the end of a connection that a port has accepted.
type session struct {
	port    *port
	out     *stream
	conn    *reactor.Conn
	cancel  context.CancelFunc
	changed chan struct{}

	frames  [][]byte
	hungUp  bool
	started []*request // until their replies have been sent
}

func (p *port) accept(out *stream) *session {
	ctx, cancel := context.WithCancel(context.Background())
	s := &session{port: p, out: out, conn: reactor.NewConn(ctx, p.listener), cancel: cancel, changed: make(chan struct{}, 1)}
	p.sessions = append(p.sessions, s)
	if p.handle != nil {
		p.serving.Go(s.serve)
	}
	return s
}

func (p *port) Serve(handle func(api.Request)) {
	p.handle = handle
	for _, s := range p.sessions {
		p.serving.Go(s.serve)
	}
}

func (p *port) Close() {
	p.closed = true
	for _, s := range p.sessions {
		s.close()
	}
	p.serving.Wait()
}

func (s *session) receive(frame []byte) {
	if frame == nil {
		s.hungUp = true
		s.cancel()
	} else if !s.hungUp {
		s.frames = append(s.frames, frame)
	}
	raise(s.changed)
}

func (s *session) close() {
	s.cancel()
	s.out.close()
	raise(s.changed)
}

// serve starts each request when the one before has proceeded, even if the peer has since closed.
func (s *session) serve() {
	defer s.close()
	for last := (&request{proceeded: true}); !s.out.closed && (!s.hungUp || len(s.frames) > 0); {
		if len(s.frames) == 0 || !last.proceeded || last.hangup {
			<-s.changed
			continue
		}
		last = &request{session: s, frame: bytes.Clone(s.frames[0][wire.SizeBytes:])}
		s.frames, s.started = s.frames[1:], append(s.started, last)
		s.port.handle(last)
	}
}

// flush sends the replies that are next in order.
func (s *session) flush() {
	for len(s.started) > 0 && s.started[0].complete {
		r := s.started[0]
		s.started = s.started[1:]
		if r.reply != nil {
			frame, err := r.reply.Flatten()
			if r.hangup = err != nil; err == nil {
				s.out.send(frame)
			}
		}
		if r.hangup {
			s.close()
		}
	}
}

// request is an api.Request.
type request struct {
	session                     *session
	frame                       []byte
	reply                       *reactor.Reply
	proceeded, complete, hangup bool
}

func (r *request) Conn() *reactor.Conn { return r.session.conn }
func (r *request) Frame() []byte       { return r.frame }
func (r *request) Hold(int)            {}
func (r *request) Time(reactor.Timer)  {}

// Then lets anything else that is ready come first.
func (r *request) Then(s reactor.Sequel) { r.session.port.serving.Go(s.Run) }

func (r *request) Proceed() {
	r.proceeded = true
	if len(r.session.frames) > 0 {
		raise(r.session.changed)
	}
}

// Reply is at times slow to read its files, which may be truncated meanwhile, as under sendfile.
func (r *request) Reply(reply *reactor.Reply) {
	r.reply = reply
	if w := r.session.out.w; w.mishap(w.plan.delays) {
		r.Proceed()
		w.tasks.Go(func() {
			w.sleep(w.awhile(2 * time.Second))
			r.NoReply()
		})
		return
	}
	r.NoReply()
}

func (r *request) NoReply() {
	r.complete = true
	r.Proceed()
	r.session.flush()
}

// Dismiss ends a failed login, and simulated nodes have none.
func (r *request) Dismiss(*reactor.Reply, time.Duration) { r.Hangup(errors.New("a login failed")) }

func (r *request) Hangup(reason error) {
	if reason != nil {
		r.session.out.w.fail("%s hung up on %s: %v", r.session.out.from.host.name, r.session.out.to.host.name, reason)
	}
	r.hangup = true
	r.NoReply()
}
