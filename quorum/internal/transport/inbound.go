package transport

import (
	"cmp"
	"slices"

	"github.com/hashicorp/raft"
)

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.rpcs }

func (t *Transport) relay() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch req := rpc.Command.(type) {
			case *raft.RequestVoteRequest:
				t.vouchFor(&req.RPCHeader, req.LastLogTerm, req.LastLogIndex)
			case *raft.RequestPreVoteRequest:
				t.vouchFor(&req.RPCHeader, req.LastLogTerm, req.LastLogIndex)
			}
			t.deliver(rpc)
		case <-t.streams.ctx.Done():
			return
		}
	}
}

// vouchFor lets a candidate with a longer log pass for a voter. The library refuses one that its own
// configuration lacks, so a voter that missed an addition could keep a majority from electing anyone.
// The Raft paper has no such check, and the library uses the ID for nothing else: votes go by Addr.
func (t *Transport) vouchFor(candidate *raft.RPCHeader, lastTerm, lastIndex uint64) {
	own, members := t.streams.Owner.Status(), t.streams.Owner.Members()
	voter := slices.IndexFunc(members, func(m Member) bool { return m.Voter })
	if voter >= 0 && cmp.Or(cmp.Compare(lastTerm, own.LastTerm), cmp.Compare(lastIndex, own.LastIndex)) > 0 {
		candidate.ID = []byte(members[voter].Name)
	}
}

func (t *Transport) deliver(rpc raft.RPC) {
	select {
	case t.rpcs <- rpc:
	case <-t.streams.ctx.Done():
	}
}

// SetHeartbeatHandler implements raft.Transport. The handler runs beside raft's
// main loop, so that a slow disk does not look like a dead voter. It gets only
// heartbeats that change neither term nor role: such a change would race with
// the loop.
func (t *Transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		if t.streams.Owner.Follows(rpc.Command.(*raft.AppendEntriesRequest).Term) {
			handle(rpc)
		} else {
			t.deliver(rpc)
		}
	})
}

// Campaign makes this voter stand for election now, as if a leader had asked it
// to. That skips the pre-vote, so the caller must know that nobody leads.
func (t *Transport) Campaign() { t.inject(&raft.TimeoutNowRequest{RPCHeader: localHeader}) }

// Resign makes the leader of term a follower of nobody, by a heartbeat without a
// sender. Raft has no other way to step down at once.
func (t *Transport) Resign(term uint64) {
	t.inject(&raft.AppendEntriesRequest{RPCHeader: localHeader, Term: term})
}

var localHeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}

func (t *Transport) inject(command any) {
	handled := make(chan raft.RPCResponse, 1)
	t.deliver(raft.RPC{Command: command, RespChan: handled})
	select {
	case <-handled:
	case <-t.streams.ctx.Done():
	}
}
