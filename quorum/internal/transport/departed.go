package transport

import (
	"maps"
	"net"

	"github.com/hashicorp/raft"
)

// lend notes a connection that goes to raft's pool, until it is closed.
func (s *streams) lend(conn net.Conn, to raft.ServerID) net.Conn {
	lent := &stream{Conn: conn}
	lent.closed = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.lent, lent)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lent[lent] = to
	return lent
}

// dropDeparted ends the connections to former members, which raft would pool for good.
func (s *streams) dropDeparted() {
	s.mu.Lock()
	lent := maps.Clone(s.lent)
	s.mu.Unlock()
	members := s.Owner.Members() // Read second, so that it is no older than any of those connections.
	var departed []raft.ServerID
	for conn, name := range lent {
		if _, member := Find(members, name); !member {
			conn.Close()
			departed = append(departed, name)
		}
	}
	for _, name := range departed {
		s.unpool(name)
	}
}

// unpool frees the buffers of a closed connection: raft lets go of one only when a request fails on it.
func (t *Transport) unpool(name raft.ServerID) {
	_ = t.NetworkTransport.RequestPreVote(name, "", &raft.RequestPreVoteRequest{}, &raft.RequestPreVoteResponse{})
}
