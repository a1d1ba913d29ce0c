package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"
)

const (
	greetingTimeout = 2 * time.Second
	// dialTimeout comes before that. TLS and a login take several round trips, and may need a key derived or a token fetched.
	dialTimeout = 5 * time.Second
	// A refused peer keeps trying, so its refusal is logged only this often.
	refusalLogInterval = 30 * time.Second
)

// streams is the raft.StreamLayer: connections whose greetings have passed.
type streams struct {
	Options
	ctx      context.Context
	cancel   context.CancelFunc
	accepted chan net.Conn
	// strangers paces the log for refused peers that are no member.
	strangers rate.Sometimes
	unpool    func(raft.ServerID)

	mu      sync.Mutex // Guards peers and lent, and orders inbound.Add before inbound.Wait.
	peers   map[raft.ServerID]*peerState
	lent    map[*stream]raft.ServerID
	inbound sync.WaitGroup
}

func newStreams(o Options) *streams {
	s := &streams{
		Options:   o,
		accepted:  make(chan net.Conn),
		peers:     map[raft.ServerID]*peerState{},
		lent:      map[*stream]raft.ServerID{},
		strangers: rate.Sometimes{Interval: refusalLogInterval},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// peer returns what is remembered of a member.
func (s *streams) peer(name raft.ServerID) *peerState {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.peers[name] == nil {
		s.peers[name] = newPeerState()
	}
	return s.peers[name]
}

// stream is a connection that also ends when the transport does.
type stream struct {
	net.Conn
	closed func()
}

func (c stream) Close() error {
	defer c.closed()
	return c.Conn.Close()
}

func (s *streams) adopt(conn net.Conn, closed func()) net.Conn {
	stop := context.AfterFunc(s.ctx, func() { conn.Close() })
	return stream{Conn: conn, closed: sync.OnceFunc(func() { stop(); closed() })}
}

// receive takes over a connection that another node opened.
func (s *streams) receive(raw net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		raw.Close()
		return
	}
	s.inbound.Add(1)
	go func() {
		from := NoLeader
		conn := s.adopt(raw, func() {
			if from != NoLeader {
				s.Owner.Disconnected(from)
			}
			s.inbound.Done()
		})
		peer, err := s.answer(conn)
		if err != nil || peer.Survey {
			conn.Close()
			return
		}
		from = peer.Self.ID()
		select {
		case s.accepted <- conn:
		case <-s.ctx.Done():
			conn.Close()
		}
	}()
}

// call opens a connection and exchanges greetings. Whoever answers must be the member
// that was meant, if that has a name: so only its votes and acknowledgements count.
func (s *streams) call(ctx context.Context, to Member, purpose greeting) (net.Conn, *greeting, error) {
	raw, err := s.connect(ctx, to)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	conn := s.adopt(raw, func() {})
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	peer, err := s.introduce(conn, to, purpose)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, nil, s.logRefusal(to.Name, conn, err)
	}
	return conn, peer, nil
}

// connect logs a failure of TLS or of the login. Unlike an absence it will not pass, and a joiner would wait in silence.
func (s *streams) connect(ctx context.Context, to Member) (net.Conn, error) {
	bounded, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if s.Options.Dial == nil {
		return new(net.Dialer).DialContext(bounded, "tcp", to.Address)
	}
	conn, err := s.Options.Dial(bounded, to.Address)
	switch {
	case err == nil, ctx.Err() != nil, isAbsence(err):
	case bounded.Err() != nil:
		s.pace(to.Name).Do(func() {
			s.Logger.Warn("a controller took the connection, but the login did not end in time", "address", to.Address, "limit", dialTimeout, "error", err)
		})
	default:
		s.pace(to.Name).Do(func() { s.Logger.Error("cannot log in to a controller", "address", to.Address, "error", err) })
	}
	return conn, err
}

func isAbsence(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "dial" || closedByPeer(err)
}

func (s *streams) member(name raft.ServerID) (Member, error) {
	m, ok := Find(s.Owner.Members(), name)
	if !ok {
		return m, fmt.Errorf("%s is not a member of the quorum", name)
	}
	return m, nil
}

// Dial implements raft.StreamLayer.
func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	to, err := s.member(raft.ServerID(address))
	if err != nil {
		return nil, err
	}
	s.dropDeparted()
	conn, _, err := s.call(s.ctx, to, greeting{})
	if err != nil {
		return nil, err
	}
	return s.lend(conn, to.Name), nil
}

// Accept implements net.Listener.
func (s *streams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (s *streams) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	return nil
}

// Addr implements net.Listener.
func (s *streams) Addr() net.Addr { return voterAddr(s.Self.Name) }

type voterAddr string

func (a voterAddr) Network() string { return "voter" }
func (a voterAddr) String() string  { return string(a) }
