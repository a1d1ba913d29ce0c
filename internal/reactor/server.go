package reactor

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// closeGrace is how long Close lets slow peers read the replies that they are owed.
const closeGrace = time.Second

// Handler gives frames their meaning.
type Handler interface {
	// Admit judges a frame by its size and its first HeadBytes (fewer if it is
	// shorter), before memory is spent on it. An error closes the connection.
	// Bulk frames cannot use the memory that is reserved for the others.
	// Before a login, Listener.Screen is asked instead.
	Admit(size int, head []byte) (bulk bool, err error)
	// Handle starts a request, which it completes now or later. It may use the
	// disk, but must not wait for other requests or for the network.
	Handle(*Request)
}

// Server is a set of listeners and the machinery that serves their connections.
type Server struct {
	options    Options
	handler    Handler
	acceptors  []*acceptor
	processors []*processor
	budget     budget
	doorman    doorman
	started    time.Time
	dealt      atomic.Uint32 // connections accepted, to take the processors in turn
	guests     atomic.Uint32 // likewise

	clientHandshakes, internalHandshakes handshakeQueue

	warnings   *rate.Limiter
	suppressed atomic.Int64

	accepting, processing, working sync.WaitGroup
	stopAccepting, stop            sync.Once
}

// Listen binds every listener. Connections wait in the kernel until Serve.
func Listen(o Options) (*Server, error) {
	o.setDefaults()
	s := &Server{
		options:  o,
		started:  time.Now(),
		warnings: rate.NewLimiter(rate.Every(time.Second), 10),

		clientHandshakes:   newHandshakeQueue(o.handshakes),
		internalHandshakes: newHandshakeQueue(o.handshakes),
	}
	s.doorman.init()
	s.budget.init(o.MemoryBytes, o.stallTimeout/2, s.sweep)
	for _, l := range o.Listeners {
		a, err := newAcceptor(s, l)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.acceptors = append(s.acceptors, a)
	}
	for range o.Processors {
		p, err := newProcessor(s, share(o.QueuedRequests, o.Processors))
		if err != nil {
			s.Close()
			return nil, fmt.Errorf("start a network processor: %w", err)
		}
		s.processors = append(s.processors, p)
		s.processing.Add(1)
		s.working.Go(p.run)
	}
	return s, nil
}

// share is one processor's part of something, rounded up.
func share(total, processors int) int { return (total + processors - 1) / processors }

// Addr is the address that the named listener is bound to, or the zero value.
func (s *Server) Addr(listener string) netip.AddrPort {
	if a := s.acceptor(listener); a != nil {
		return a.addr
	}
	return netip.AddrPort{}
}

func (s *Server) acceptor(listener string) *acceptor {
	for _, a := range s.acceptors {
		if a.Name == listener {
			return a
		}
	}
	return nil
}

// Serve starts accepting connections and returns. It is called once, before Close.
func (s *Server) Serve(h Handler) {
	s.handler = h
	for _, p := range s.processors {
		for range share(s.options.Handlers, len(s.processors)) {
			s.working.Go(p.requests.serve)
		}
	}
	for _, a := range s.acceptors {
		s.accepting.Go(a.run)
	}
}

// StopAccepting frees the ports. Open connections go on being served.
func (s *Server) StopAccepting() {
	s.stopAccepting.Do(func() {
		for _, a := range s.acceptors {
			a.close()
		}
		s.accepting.Wait()
	})
}

// Close starts no more requests, cancels every connection's context, sends the
// replies already given and waits for all goroutines. Requests that are still
// parked may be completed afterwards, to no effect.
func (s *Server) Close() {
	s.stop.Do(func() {
		s.StopAccepting()
		s.order(orderFinish)
		impatience := time.AfterFunc(closeGrace, func() { s.order(orderAbort) })
		s.processing.Wait()
		impatience.Stop()
		s.working.Wait()
		for _, p := range s.processors {
			p.flushing.Wait()
		}
	})
}

func (s *Server) sweep() { s.order(orderSweep) }

func (s *Server) order(o orders) {
	for _, p := range s.processors {
		p.post(nil, o)
	}
}

// now is a monotonic clock that fits in an atomic integer.
func (s *Server) now() time.Duration { return time.Since(s.started) }

// warn logs something that peers can cause at will, and so at a limited rate.
func (s *Server) warn(message string, args ...any) {
	if !s.warnings.Allow() {
		s.suppressed.Add(1)
		return
	}
	if n := s.suppressed.Swap(0); n > 0 {
		args = append(args, "earlier_warnings_suppressed", n)
	}
	s.options.Logger.Warn(message, args...)
}

// requestChannel is the bounded queue between a processor and its handlers.
// A processor that finds it full waits, and so stops reading.
type requestChannel chan *Request

func (requests requestChannel) serve() {
	for r := range requests {
		sequel, _ := r.execute()
		follow(sequel)
	}
}
