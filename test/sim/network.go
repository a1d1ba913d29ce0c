//go:build sim

package sim

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// The network is a model of TCP. One connection's frames arrive in order or not at all, so
// frames overtake each other, and are repeated, only from one connection to another.
type network struct {
	hosts []*host
	// cuts counts the faults that stop frames from one host to another.
	cuts map[[2]*host]int
	// stalled are the streams that wait for a way through.
	stalled     []*stream
	mended      chan struct{} // closed when one may have opened
	connections int
	// versions is what brokers serve.
	versions map[int16]int16
}

// A host is a machine.
type host struct {
	id      int32
	name    string
	address string
	process *process // nil if none runs
	off     bool
	pauses  int
}

// A process is one life of a node, or a client.
type process struct {
	host *host
	port *port // nil for a client
	ends []end
	dead bool
	// bury stops its goroutines, which reach nothing once it is dead.
	bury func()
}

// An end is one side of a connection.
type end interface {
	// receive takes a frame, or nil when the other side has closed.
	receive(frame []byte)
	// close may be called again.
	close()
}

// A stream is one direction of a connection.
type stream struct {
	w          *world
	connection int
	from, to   *process
	sink       end
	back       *stream
	queue      [][]byte
	due        int // how many of the queue have had their time in transit
	last       time.Time
	// closed is set by the sender. A lost stream delivers nothing more.
	closed, lost bool
	// asked has the requests that await replies, if a trace is kept.
	asked map[uint32]kmsg.Request
}

func (w *world) addHost(id int32, name string) *host {
	h := &host{id: id, name: name, address: name + ":1"}
	w.hosts = append(w.hosts, h)
	return h
}

func (w *world) passes(from, to *host) bool {
	return !to.off && to.pauses == 0 && from.pauses == 0 && (len(w.cuts) == 0 || w.cuts[[2]*host{from, to}] == 0)
}

// mend lets through what a fault that has ended held up.
func (w *world) mend() {
	for _, s := range w.stalled {
		w.after(w.upTo(10*w.plan.latency), s.deliver)
	}
	w.stalled = nil
	if w.mended != nil {
		close(w.mended)
		w.mended = nil
	}
}

// reach is the handshake. It returns the process that listens at address.
func (w *world) reach(ctx context.Context, from *process, address string) (*process, error) {
	to := w.hosts[slices.IndexFunc(w.hosts, func(h *host) bool { return h.address == address })]
	for ctx.Err() == nil && (from.dead || !w.passes(from.host, to) || !w.passes(to, from.host)) {
		if w.mended == nil {
			w.mended = make(chan struct{})
		}
		select {
		case <-w.mended:
		case <-ctx.Done():
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case to.process == nil || to.process.port.closed:
		return nil, syscall.ECONNREFUSED
	}
	return to.process, nil
}

func (w *world) dial(ctx context.Context, from *process, address string) (net.Conn, error) {
	to, err := w.reach(ctx, from, address)
	if err != nil {
		return nil, err
	}
	return w.connect(from, to), nil
}

func (w *world) connect(from, to *process) *socket {
	w.connections++
	up, down := &stream{w: w, connection: w.connections, from: from, to: to}, &stream{w: w, connection: w.connections, from: to, to: from}
	up.back, down.back = down, up
	s := &socket{out: up, arrived: make(chan struct{}, 1)}
	up.sink, down.sink = to.port.accept(down), s
	from.ends, to.ends = append(from.ends, s), append(to.ends, up.sink)
	return s
}

// kill ends a process at once. Its peers hear of it, unless the machine has gone too.
func (w *world) kill(p *process, silently bool) {
	p.host.process, p.dead = nil, silently
	for _, e := range p.ends {
		e.close()
	}
	p.dead = true
	if p.bury != nil {
		w.tasks.Go(p.bury)
	}
}

func (s *stream) send(frame []byte) {
	if s.closed || s.from.dead {
		return
	}
	if w := s.w; w.mishap(w.plan.drops) {
		w.count("message dropped")
		w.note("%s>%s #%d breaks", s.from.host.name, s.to.host.name, s.connection)
		s.lost = true
		// Keep-alives end it at last, if nothing else does.
		w.after(w.awhile(3*time.Second), func() { s.sink.receive(nil); s.back.sink.receive(nil) })
	}
	s.carry(frame)
}

func (s *stream) close() {
	if !s.closed && !s.from.dead {
		s.carry(nil)
	}
	s.closed = true
}

func (s *stream) carry(frame []byte) {
	if s.lost {
		return
	}
	w, now := s.w, time.Now()
	transit := w.upTo(w.plan.latency)
	if w.mishap(w.plan.delays) {
		w.count("message delayed")
		transit += w.awhile(3 * time.Second)
	}
	if w.leader == nil && s.from.host.id >= firstController {
		transit += w.upTo(600 * time.Millisecond) // Or most of a run is brokers asking who leads.
	}
	transit = max(transit, s.last.Sub(now))
	s.queue, s.last = append(s.queue, frame), now.Add(transit)
	w.after(transit, func() { s.due++; s.deliver() })
}

// deliver hands over one frame, so that the checks see what each does.
func (s *stream) deliver() {
	w := s.w
	if s.due == 0 {
		return
	}
	if !w.passes(s.from.host, s.to.host) {
		w.stalled = append(w.stalled, s)
		return
	}
	frame := s.queue[0]
	s.queue, s.due = s.queue[1:], s.due-1
	if s.back.closed {
		if frame != nil && !s.back.lost {
			s.back.carry(nil) // A reset, for a sender that was never told.
		}
		return
	}
	w.digest = crc32.Update(w.digest+uint32(time.Now().UnixNano()), crc32.IEEETable, frame)
	w.count("messages")
	if w.trace != nil {
		w.note("%s>%s #%d %s", s.from.host.name, s.to.host.name, s.connection, s.describe(frame))
	}
	s.sink.receive(frame)
}

// repeatable is the requests that brokers are sent again.
var repeatable = []kmsg.Key{
	kmsg.Produce, kmsg.Fetch,
	kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.WriteTxnMarkers,
	kmsg.JoinGroup, kmsg.SyncGroup, kmsg.LeaveGroup, kmsg.ConsumerGroupHeartbeat, kmsg.OffsetCommit,
}

// repeat sends a request again later, as one that a sender gave up on and a slow connection kept.
func (s *stream) repeat(frame []byte) {
	w, key := s.w, kmsg.Key(binary.BigEndian.Uint16(frame[wire.SizeBytes:]))
	toController := s.to.host.id >= firstController && key != kmsg.Envelope && key != kmsg.ApiVersions
	if s.from.dead || !toController && !slices.Contains(repeatable, key) || !w.mishap(w.plan.repeats) {
		return
	}
	w.after(w.awhile(3*time.Second), func() {
		if !s.to.dead && !s.to.port.closed {
			w.count("request repeated")
			again := w.connect(&process{host: s.from.host}, s.to)
			w.note("#%d repeats a request of #%d", again.out.connection, s.connection)
			again.out.carry(frame)
			w.after(w.awhile(time.Second), again.close)
		}
	})
}
