package api

import (
	"time"

	"github.com/kontiki-log/kontiki/internal/reactor"
)

// A Port brings a Server requests that no socket has carried. It keeps the reactor's invariants.
type Port interface {
	Serve(handle func(Request))
	Close()
}

// Request is a *reactor.Request, or what a Port brings in place of one.
type Request interface {
	Conn() *reactor.Conn
	Frame() []byte
	Hold(bytes int)
	Time(reactor.Timer)
	Then(reactor.Sequel)
	Proceed()
	Reply(*reactor.Reply)
	NoReply()
	Hangup(reason error)
	Dismiss(reply *reactor.Reply, delay time.Duration)
}
