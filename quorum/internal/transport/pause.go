package transport

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/quorum/internal/event"
)

// A gate stands between a peer's acknowledgement of entries and raft's replicator, which
// then reads its record of the peer without the lock under which a new address is written.
type gate struct {
	changed event.Signal

	mu     sync.Mutex
	paused bool
	// reading lasts from an acknowledgement until the replicator's next request.
	reading bool
}

func (g *gate) set(flag *bool, value bool) {
	g.mu.Lock()
	*flag = value
	g.mu.Unlock()
	g.changed.Notify()
}

func (g *gate) pass() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reading = g.reading || !g.paused
	return !g.paused
}

func (g *gate) isClear() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.reading
}

// isHeartbeat tells the requests of raft's heartbeat goroutine from those of its replicator.
func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

// Pause holds back a peer's acknowledgements of entries until resume or the end of ctx, so that its address
// can be changed. Heartbeats go on. prod must give the replicator something to send.
func (t *Transport) Pause(ctx context.Context, name raft.ServerID, prod func()) (resume func()) {
	g := &t.streams.peer(name).gate
	g.set(&g.paused, true)
	resume = sync.OnceFunc(func() { g.set(&g.paused, false) })
	context.AfterFunc(ctx, resume)
	if !g.isClear() {
		prod()
		g.changed.Await(ctx, g.isClear)
	}
	return resume
}
