package transport

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"
)

const (
	greetingTimeout = 2 * time.Second
	// A refused peer keeps trying, so its refusal is logged only this often.
	refusalLogInterval = 30 * time.Second
)

// streams is the raft.StreamLayer: connections whose greetings have passed.
type streams struct {
	Options
	ctx      context.Context
	cancel   context.CancelFunc
	accepted chan net.Conn
	peers    map[int32]*peerState
	// strangers paces the log for refused peers that are no voter.
	strangers rate.Sometimes

	mu      sync.Mutex // Orders inbound.Add before inbound.Wait.
	inbound sync.WaitGroup
}

func newStreams(o Options) *streams {
	s := &streams{
		Options:   o,
		accepted:  make(chan net.Conn),
		peers:     map[int32]*peerState{},
		strangers: rate.Sometimes{Interval: refusalLogInterval},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for id := range o.Voters {
		if id != o.NodeID {
			s.peers[id] = newPeerState()
		}
	}
	return s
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
		from = peer.NodeID
		select {
		case s.accepted <- conn:
		case <-s.ctx.Done():
			conn.Close()
		}
	}()
}

func (s *streams) answer(conn net.Conn) (*greeting, error) {
	if err := conn.SetDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return nil, err
	}
	peer, err := readGreeting(conn)
	if err != nil {
		return nil, s.logRefusal(NoLeader, conn, err)
	}
	// Answer before judging, so that a refused peer can work out why.
	own := s.greeting(false)
	if err := own.write(conn); err != nil {
		return nil, err
	}
	if err := s.judge(own, peer); err != nil {
		return nil, s.logRefusal(peer.NodeID, conn, err)
	}
	s.peers[peer.NodeID].called.Notify()
	return peer, conn.SetDeadline(time.Time{})
}

// call opens a connection to a voter and exchanges greetings.
func (s *streams) call(ctx context.Context, id int32, survey bool) (net.Conn, *greeting, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", s.Voters[id])
	if err != nil {
		return nil, nil, err
	}
	conn := s.adopt(raw, func() {})
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	peer, err := s.introduce(conn, id, survey)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, nil, s.logRefusal(id, conn, err)
	}
	return conn, peer, nil
}

func (s *streams) introduce(conn net.Conn, id int32, survey bool) (*greeting, error) {
	own := s.greeting(survey)
	if err := own.write(conn); err != nil {
		return nil, err
	}
	peer, err := readGreeting(conn)
	if err != nil {
		return nil, err
	}
	if peer.ClusterID == own.ClusterID && peer.NodeID != id {
		return nil, refusalf("node %d answers at the address of voter %d: check controller.quorum.voters", peer.NodeID, id)
	}
	s.noteCluster(id, peer.ClusterID)
	return peer, s.judge(own, peer)
}

// noteCluster stops a voter that can never be part of a majority.
func (s *streams) noteCluster(id int32, cluster string) {
	s.peers[id].cluster.Store(cluster)
	members := 0
	for _, peer := range s.peers {
		if peer.cluster.Load() == cluster {
			members++
		}
	}
	if cluster != s.ClusterID && members > len(s.Voters)/2 {
		s.Owner.Disowned(fmt.Errorf("it is formatted for cluster %q and most voters belong to %.64q: "+
			"correct controller.quorum.voters, or format an empty directory with their cluster ID", s.ClusterID, cluster))
	}
}

func (s *streams) greeting(survey bool) *greeting {
	return &greeting{
		ClusterID: s.ClusterID,
		NodeID:    s.NodeID,
		Directory: s.Directory,
		Voters:    slices.Sorted(maps.Keys(s.Voters)),
		OnRecord:  s.Owner.Directories(),
		Status:    s.Owner.Status(),
		Survey:    survey,
	}
}

func (s *streams) judge(own, peer *greeting) error {
	if err := own.admit(peer); err != nil {
		return err
	}
	if err := peer.checkDirectory(own); err != nil {
		// Left running, two wiped voters could elect each other and start a second history.
		err = fmt.Errorf("refused by voter %d: %v", peer.NodeID, err) //nolint:errorlint // The owner reports it, so it is no refusal to log.
		s.Owner.Disowned(err)
		return err
	}
	s.Owner.Met(peer.NodeID, peer.Directory)
	return nil
}

func (s *streams) logRefusal(id int32, conn net.Conn, err error) error {
	if _, refused := errors.AsType[refusal](err); refused {
		pace := &s.strangers
		if peer := s.peers[id]; peer != nil {
			pace = &peer.refusals
		}
		pace.Do(func() { s.Logger.Error("refusing a peer: "+err.Error(), "address", conn.RemoteAddr()) })
	}
	return err
}

// Dial implements raft.StreamLayer.
func (s *streams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, _, err := s.call(s.ctx, NodeID(raft.ServerID(address)), false)
	return conn, err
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
func (s *streams) Addr() net.Addr { return voterAddr(Server(s.NodeID).Address) }

type voterAddr string

func (a voterAddr) Network() string { return "voter" }
func (a voterAddr) String() string  { return string(a) }
