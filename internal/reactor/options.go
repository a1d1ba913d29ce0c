package reactor

import (
	"cmp"
	"crypto/tls"
	"net"
	"runtime"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Listener names an address to bind.
type Listener struct {
	Name    string
	Address string // host:port; an empty host means every interface
	// TLS, if set, encrypts the listener's connections.
	TLS *tls.Config
	// Screen, if set, makes connections log in. Until Conn.MarkLoggedIn it judges their frames in
	// place of Handler.Admit, and only while none of their requests is executing, so it may look at
	// Conn.Session. It may be asked about one frame several times.
	Screen func(c *Conn, size int, head []byte) error
	// Internal marks the cluster's own traffic, which Limits.Total does not hold up and whose
	// handshakes do not queue behind those of clients.
	Internal bool
}

// Options configures a Server. A number that is not positive means the default.
type Options struct {
	Listeners []Listener
	Logger    hclog.Logger

	Processors     int // 3
	Handlers       int // shared out among the processors: 8
	QueuedRequests int // capacity of their RequestChannels together: 500
	MaxFrameBytes  int // 100 MiB
	// maxInFlight caps a connection's requests that have started and whose
	// replies are not yet sent: 64.
	maxInFlight int
	// MemoryBytes is the budget for frames, at which reading stops: 256 MiB.
	MemoryBytes int
	// stallTimeout is how long a peer may pause inside a frame while others wait
	// for the memory that the frame holds: 2 s.
	stallTimeout time.Duration
	// IdleTimeout closes a connection without traffic: never.
	IdleTimeout time.Duration
	// LoginTimeout is how long a new connection has for TLS and logging in, together: 10 s.
	LoginTimeout time.Duration
	// handshakes is how many TLS handshakes of clients compute at once: one for four cores.
	handshakes int
	// SendBufferBytes and ReceiveBufferBytes default to the kernel's own tuning.
	SendBufferBytes, ReceiveBufferBytes int

	// Timed notes the moments in each request's life, for Request.Time.
	Timed bool

	// Divert, if set, is given a *Diverted for each connection that has logged in and sends a byte
	// of 0x80 or more in place of a frame, which cannot start so. That byte is still to be read.
	// Divert runs on a goroutine of its own and owns the connection.
	Divert func(net.Conn)
	// MayDivert is asked first, once the connection's requests are all answered. It must not wait.
	// Without it, no connection is diverted from a listener with TLS or Screen.
	MayDivert func(*Conn) error

	// alwaysQueue sends every request through the RequestChannel, so that the
	// benchmark can compare the two paths.
	alwaysQueue bool
}

func (o *Options) setDefaults() {
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	o.Processors = positiveOr(o.Processors, 3)
	o.Handlers = positiveOr(o.Handlers, 8)
	o.QueuedRequests = positiveOr(o.QueuedRequests, 500)
	o.MaxFrameBytes = positiveOr(o.MaxFrameBytes, 100<<20)
	o.maxInFlight = positiveOr(o.maxInFlight, 64)
	o.MemoryBytes = positiveOr(o.MemoryBytes, 256<<20)
	o.stallTimeout = positiveOr(o.stallTimeout, 2*time.Second)
	o.LoginTimeout = positiveOr(o.LoginTimeout, 10*time.Second)
	o.handshakes = positiveOr(o.handshakes, max(runtime.GOMAXPROCS(0)/4, 1))
}

func positiveOr[T ~int | ~int64](value, fallback T) T { return cmp.Or(max(value, 0), fallback) }
