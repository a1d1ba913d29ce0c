package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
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

// Owner is the voter that a Transport works for. No method may wait for the network.
type Owner interface {
	// Status is the voter's present view.
	Status() Status
	// Members is the newest configuration, with the addresses to dial.
	Members() []Member
	// Founders describes the quorum's first voters, or is empty until Adopted.
	Founders() string
	// Leads reports whether the voter still leads in term.
	Leads(term uint64) bool
	// Follows reports whether the voter is a follower in term.
	Follows(term uint64) bool
	// Campaigns reports whether the voter still seeks votes for term.
	Campaigns(term uint64) bool

	// Met reports a peer whose greeting has passed, and whether it asked for the log.
	Met(peer Member, knocked bool)
	// Adopted reports the founders of the quorum that has let this joiner in.
	Adopted(founders string)
	// Replied reports that a follower accepted term, in answer to a request sent at asked. Its log
	// matches the leader's up to the index matched; 0 means that the answer does not say.
	Replied(name raft.ServerID, term, matched uint64, asked time.Time)
	// Disconnected reports the end of a connection that a peer had opened.
	Disconnected(id int32)
	// Disowned reports that this voter's directory is not the quorum's: a peer has
	// another on record for it, or a majority belongs to another cluster.
	Disowned(err error)
}

// Options describe one voter.
type Options struct {
	ClusterID string
	Self      Member
	Owner     Owner
	Lineage   Lineage
	Logger    hclog.Logger
	// Dial opens every connection to another controller, as far as its login. ctx bounds only that.
	// Its error must wrap that of the socket, since a refusal shows that a voter is gone. The default is plain TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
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
		Stream:                s,
		ServerAddressProvider: byName{},
		Logger:                o.RaftLogger,
		MaxPool:               poolSize,
		// A pipeline can block for good when a follower rejects an append.
		MaxRPCsInFlight:         1,
		Timeout:                 rpcTimeout,
		MsgpackUseNewTimeFormat: true,
	})}
	s.unpool = t.unpool
	s.inbound.Go(t.relay)
	return t
}

// Receive takes over a connection whose marker byte is still to be read.
func (t *Transport) Receive(conn net.Conn) { t.streams.receive(conn) }

// Survey asks a member for its Status on a new connection.
func (t *Transport) Survey(ctx context.Context, m Member) (Status, error) {
	conn, peer, err := t.streams.call(ctx, m, greeting{Survey: true})
	if err != nil {
		return Status{}, err
	}
	conn.Close()
	return peer.Status, nil
}

// Knock asks whoever is at address for the log, and returns the members that it knows, if it answers.
func (t *Transport) Knock(ctx context.Context, address string) []Member {
	conn, peer, err := t.streams.call(ctx, Member{Address: address}, greeting{Survey: true, Knock: true})
	if err != nil {
		return nil
	}
	conn.Close()
	return peer.Members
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
	gate := &t.streams.peer(id).gate
	if !isHeartbeat(req) {
		gate.set(&gate.reading, false)
	}
	var asked time.Time
	err := t.persist(id, req.Term, t.streams.Owner.Leads, func() error {
		asked = time.Now()
		return t.NetworkTransport.AppendEntries(id, to, req, resp)
	})
	if err == nil && resp.Term <= req.Term {
		var matched uint64
		if resp.Success {
			matched = req.PrevLogEntry + uint64(len(req.Entries))
		}
		t.streams.Owner.Replied(id, req.Term, matched, asked)
	}
	if err == nil && resp.Success && len(req.Entries) > 0 {
		gate.changed.Await(t.streams.ctx, gate.pass)
	}
	return err
}

// InstallSnapshot implements raft.Transport.
func (t *Transport) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	asked := time.Now()
	// data can be read only once, so wait for the peer before the one attempt.
	err := t.persist(id, req.Term, t.streams.Owner.Leads, func() error {
		m, err := t.streams.member(id)
		if err == nil {
			_, err = t.Survey(t.streams.ctx, m)
		}
		return err
	})
	if err == nil {
		err = t.NetworkTransport.InstallSnapshot(id, to, req, resp, data)
	}
	if err == nil && resp.Success {
		t.streams.Owner.Replied(id, req.Term, req.LastLogIndex, asked)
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

// TimeoutNow implements raft.Transport. The peer may have closed the connections in the pool,
// as it does when their logins expire, and raft would not ask again.
func (t *Transport) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) (err error) {
	for range poolSize + 1 {
		if err = t.NetworkTransport.TimeoutNow(id, to, req, resp); !closedByPeer(err) {
			break
		}
	}
	return err
}

func closedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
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
	peer := t.streams.peer(id)
	began := time.Now()
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		returned := peer.called.Next()
		err := send()
		if err == nil {
			if peer.unreachable.CompareAndSwap(true, false) {
				t.streams.Logger.Info("voter is reachable again", "voter", NodeID(id))
			}
			return nil
		}
		m, dropped := t.streams.member(id)
		if dropped != nil {
			return dropped
		}
		if m.Voter && time.Since(began) >= absencePatience && peer.unreachable.CompareAndSwap(false, true) {
			t.streams.Logger.Warn("cannot reach voter", "voter", m.ID(), "address", m.Address, "error", err)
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
