package transport

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"
)

// answer is the callee's half of an exchange of greetings.
func (s *streams) answer(conn net.Conn) (*greeting, error) {
	if err := conn.SetDeadline(time.Now().Add(greetingTimeout)); err != nil {
		return nil, err
	}
	peer, err := readGreeting(conn)
	if err != nil {
		return nil, s.logRefusal("", conn, err)
	}
	// Answer before judging, so that a refused peer can work out why.
	own := s.greeting(greeting{})
	if err := own.write(conn); err != nil {
		return nil, err
	}
	if err := s.judge(own, peer); err != nil {
		return nil, s.logRefusal(peer.Self.Name, conn, err)
	}
	if _, member := Find(own.Members, peer.Self.Name); member {
		s.peer(peer.Self.Name).called.Notify()
	}
	return peer, conn.SetDeadline(time.Time{})
}

// introduce is the caller's half.
func (s *streams) introduce(conn net.Conn, to Member, purpose greeting) (*greeting, error) {
	own := s.greeting(purpose)
	if err := own.write(conn); err != nil {
		return nil, err
	}
	peer, err := readGreeting(conn)
	if err != nil {
		return nil, err
	}
	if to.Voter {
		s.noteCluster(own, to, peer.ClusterID)
	}
	switch err := s.judge(own, peer); {
	case err != nil:
		return nil, err
	case to.Name == "" || to.Name == peer.Self.Name:
		return peer, nil
	case to.ID() == peer.Self.ID():
		return nil, replaced(to, peer.Self)
	}
	return nil, refusalf("node %d answers at the address of controller %d: check controller.quorum.voters and advertised.listeners", peer.Self.ID(), to.ID())
}

// noteCluster stops a voter that can never be part of a majority.
func (s *streams) noteCluster(own *greeting, voter Member, cluster string) {
	s.peer(voter.Name).cluster.Store(cluster)
	voters, foreign := 0, 0
	for _, m := range own.Members {
		if !m.Voter {
			continue
		}
		if voters++; s.peer(m.Name).cluster.Load() == cluster {
			foreign++
		}
	}
	if cluster != s.ClusterID && foreign > voters/2 {
		s.Owner.Disowned(fmt.Errorf("it is formatted for cluster %q and most voters belong to %.64q: "+
			"correct controller.quorum.voters, or format an empty directory with their cluster ID", s.ClusterID, cluster))
	}
}

// greeting fills in the sender, on a greeting that says only what the connection is for.
func (s *streams) greeting(g greeting) *greeting {
	// The status is read first, so that the members are at least as new as the log that it describes.
	g.Status, g.Generation = s.Owner.Status(), s.generation()
	g.ClusterID, g.Self, g.Founders, g.Members = s.ClusterID, s.Self, s.Owner.Founders(), s.Owner.Members()
	return &g
}

// judge is what both halves do with the two greetings: refuse the peer, stop this voter, or tell the Owner whom it has met.
func (s *streams) judge(own, peer *greeting) error {
	if err := s.matchGeneration(own, peer); err != nil {
		return err
	}
	if own.isEmptyImpostor(peer) {
		s.Owner.Disowned(ErrNotFounder)
		return ErrNotFounder
	}
	if err := own.admit(peer); err != nil {
		return err
	}
	if err := peer.checkRecord(own.Self); err != nil {
		// Left running, two wiped voters could go on with a second history.
		err = fmt.Errorf("refused by controller %d: %v", peer.Self.ID(), err) //nolint:errorlint // The owner reports it, so it is no refusal to log.
		s.Owner.Disowned(err)
		return err
	}
	if _, member := Find(peer.Members, own.Self.Name); member && own.Founders == "" && peer.Founders != "" {
		s.Owner.Adopted(peer.Founders)
	}
	s.Owner.Met(peer.Self, peer.Knock)
	return nil
}

func (s *streams) logRefusal(name raft.ServerID, conn net.Conn, err error) error {
	if _, refused := errors.AsType[refusal](err); refused {
		s.pace(name).Do(func() { s.Logger.Error("refusing a peer: "+err.Error(), "address", conn.RemoteAddr()) })
	}
	return err
}

func (s *streams) pace(name raft.ServerID) *rate.Sometimes {
	if _, err := s.member(name); err == nil {
		return &s.peer(name).refusals
	}
	return &s.strangers
}
