package reactor

import "iter"

// A Guest is a client of other nodes that runs on a processor when its socket has news, so that
// no other thread has to wake. It is a coroutine: once it waits for a socket that it has adopted,
// it goes on either there or on the goroutine that called Host.
//
// Only the guest itself may call its methods. A nil Guest is an ordinary goroutine.
type Guest struct {
	processor *processor
	resume    func() (*guestSocket, bool)
	suspend   func(*guestSocket) bool // until that socket has news or, with nil, until it is home
	home      chan struct{}

	visiting bool // it is running on the processor
}

// Host runs body as a Guest, and returns when that does. A nil Server just calls it.
func (s *Server) Host(body func(*Guest)) {
	if s == nil {
		body(nil)
		return
	}
	g := &Guest{processor: s.processors[s.guests.Add(1)%uint32(len(s.processors))], home: make(chan struct{}, 1)}
	resume, stop := iter.Pull(func(suspend func(*guestSocket) bool) {
		g.suspend = suspend
		body(g)
		g.Leave()
	})
	defer stop()
	for g.resume = resume; g.run(false); {
		<-g.home
	}
}

// Leave takes the guest off the processor. It must precede any wait but for an adopted socket, and long work.
func (g *Guest) Leave() {
	if g != nil && g.visiting {
		g.suspend(nil)
	}
}

// run lends the guest this goroutine until it has to wait. It returns false if the guest has ended.
func (g *Guest) run(visiting bool) bool {
	for {
		g.visiting = visiting
		awaited, alive := g.resume()
		switch {
		case !alive:
			return false
		case awaited == nil:
			g.sendHome()
			return true
		case awaited.park():
			return true
		}
	}
}

func (g *Guest) sendHome() {
	g.processor.handedOn.Store(true)
	g.home <- struct{}{}
}
