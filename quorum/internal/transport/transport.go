package transport

import (
	"context"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	rpcTimeout = 5 * time.Second
	// One pooled connection for heartbeats and one for entries.
	poolSize = 2

	firstRetryDelay = time.Millisecond
	maxRetryDelay   = 500 * time.Millisecond
	// A voter that is away for less is only restarting, or starting or stopping with
	// the rest. This is below rpcTimeout, so that a lone candidate reports it too.
	absencePatience = 4 * time.Second
)

// Owner is the voter that a Transport works for. No method may block.
type Owner interface {
	// Status is the voter's present view.
	Status() Status
	// Directories returns the voters' directory IDs on record, read-only.
	Directories() map[int32]metadata.UUID
	// Leads reports whether the voter still leads in term.
	Leads(term uint64) bool
	// Follows reports whether the voter is a follower in term.
	Follows(term uint64) bool
	// Campaigns reports whether the voter still seeks votes for term.
	Campaigns(term uint64) bool

	// Met reports a peer whose greeting has passed.
	Met(id int32, directory metadata.UUID)
	// Replied reports a follower's answer in term. The follower's log matches
	// the leader's up to the index matched; 0 means that the answer does not say.
	Replied(id int32, term, matched uint64)
	// Disconnected reports the end of a connection that a peer had opened.
	Disconnected(id int32)
	// Disowned reports that this voter's directory is not the quorum's: a peer has
	// another on record for it, or a majority belongs to another cluster.
	Disowned(err error)
}

// Options describe one voter.
type Options struct {
	ClusterID string
	NodeID    int32
	Directory metadata.UUID
	// Voters maps every voter, this one too, to its host and port.
	Voters map[int32]string
	Owner  Owner
	Logger hclog.Logger
	// RaftLogger takes the library's own messages.
	RaftLogger hclog.Logger
}

// Transport is a raft.Transport that waits for an absent peer by itself. Raft's
// own back-off grows to ten seconds, and a peer's return does not end it.
type Transport struct {
	*raft.NetworkTransport
	streams *streams
	// rpcs feeds raft's main loop, from the network and from Campaign.
	rpcs chan raft.RPC
}

// New returns a Transport, which gets its inbound connections from Receive.
func New(o Options) *Transport {
	s := newStreams(o)
	t := &Transport{streams: s, rpcs: make(chan raft.RPC), NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream:  s,
		Logger:  o.RaftLogger,
		MaxPool: poolSize,
		// A pipeline can block for good when a follower rejects an append.
		MaxRPCsInFlight:         1,
		Timeout:                 rpcTimeout,
		MsgpackUseNewTimeFormat: true,
	})}
	s.inbound.Go(t.relay)
	return t
}

// Server is raft's name for a voter.
func Server(id int32) raft.Server {
	name := strconv.Itoa(int(id))
	return raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(name)}
}

// NodeID is the inverse of Server. It is NoLeader for raft's empty name.
func NodeID(name raft.ServerID) int32 {
	id, err := strconv.ParseInt(string(name), 10, 32)
	if err != nil {
		return NoLeader
	}
	return int32(id)
}

// Receive takes over a connection whose marker byte is still to be read.
func (t *Transport) Receive(conn net.Conn) { t.streams.receive(conn) }

// Survey asks a voter for its Status on a new connection.
func (t *Transport) Survey(ctx context.Context, id int32) (Status, error) {
	conn, peer, err := t.streams.call(ctx, id, true)
	if err != nil {
		return Status{}, err
	}
	conn.Close()
	return peer.Status, nil
}

// Close ends every connection and waits until raft has let go of those that it
// accepted, so that no RPC touches the store afterwards.
func (t *Transport) Close() error {
	err := t.NetworkTransport.Close()
	t.streams.inbound.Wait()
	return err
}

// AppendEntries implements raft.Transport.
func (t *Transport) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	err := t.persist(id, req.Term, t.streams.Owner.Leads, func() error {
		return t.NetworkTransport.AppendEntries(id, to, req, resp)
	})
	if err == nil {
		var matched uint64
		if resp.Success {
			matched = req.PrevLogEntry + uint64(len(req.Entries))
		}
		t.streams.Owner.Replied(NodeID(id), req.Term, matched)
	}
	return err
}

// InstallSnapshot implements raft.Transport.
func (t *Transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	// data can be read only once, so wait for the peer before the one attempt.
	err := t.persist(id, req.Term, t.streams.Owner.Leads, func() error {
		_, err := t.Survey(t.streams.ctx, NodeID(id))
		return err
	})
	if err == nil {
		err = t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
	}
	if err == nil && resp.Success {
		t.streams.Owner.Replied(NodeID(id), req.Term, req.LastLogIndex)
	}
	return err
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return t.persist(id, req.Term, t.thisRound(), func() error { return t.NetworkTransport.RequestVote(id, to, req, resp) })
}

// RequestPreVote implements raft.WithPreVote.
func (t *Transport) RequestPreVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return t.persist(id, req.Term, t.thisRound(), func() error { return t.NetworkTransport.RequestPreVote(id, to, req, resp) })
}

// thisRound bounds the retries for a vote. A lone candidate repeats its pre-vote
// for the same term for ever, and each round brings a new request.
func (t *Transport) thisRound() func(term uint64) bool {
	deadline := time.Now().Add(rpcTimeout)
	return func(term uint64) bool { return time.Now().Before(deadline) && t.streams.Owner.Campaigns(term) }
}

// persist repeats send for as long as it fails and is wanted. Raft tolerates
// repeated messages.
func (t *Transport) persist(id raft.ServerID, term uint64, wanted func(term uint64) bool, send func() error) error {
	peer := t.streams.peers[NodeID(id)]
	began := time.Now()
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		returned := peer.called.Next()
		err := send()
		if err == nil {
			if peer.unreachable.CompareAndSwap(true, false) {
				t.streams.Logger.Info("voter is reachable again", "voter", id)
			}
			return nil
		}
		if time.Since(began) >= absencePatience && peer.unreachable.CompareAndSwap(false, true) {
			t.streams.Logger.Warn("cannot reach voter", "voter", id, "address", t.streams.Voters[NodeID(id)], "error", err)
		}
		select {
		case <-returned:
		case <-time.After(delay):
		case <-t.streams.ctx.Done():
			return err
		}
		if !wanted(term) {
			return err
		}
	}
}
