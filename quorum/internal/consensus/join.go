package consensus

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"
)

const (
	firstKnockDelay = 10 * time.Millisecond
	// lonelinessPatience is well past a start together with the rest.
	lonelinessPatience    = 5 * time.Second
	lonelinessLogInterval = time.Minute
)

// seekQuorum asks for the log whenever no leader sends it: this node is new, or was dropped, perhaps
// without its knowledge. To a leader that has it as a member, the request means nothing.
func (n *Node) seekQuorum(ctx context.Context) {
	delay, heard := firstKnockDelay, time.Now()
	if n.IsVoter() {
		delay = n.options.Silence
	}
	complaints := rate.Sometimes{Interval: lonelinessLogInterval}
	for ; ; delay = min(2*delay, n.options.Silence) {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
		if n.Raft.State() == raft.Leader || time.Since(n.Raft.LastContact()) < n.options.Silence || n.leaving.Load() {
			heard = time.Now()
			continue
		}
		addresses := n.options.Seeds
		for _, m := range n.VotingMembers() {
			addresses = append(slices.Clip(addresses), m.Address)
		}
		tried := map[string]bool{n.options.Address: true}
		n.knock(ctx, n.knock(ctx, addresses, tried), tried)
		if time.Since(heard) > lonelinessPatience && !n.IsVoter() {
			complaints.Do(func() {
				n.options.Logger.Warn("no active controller sends this observer the log: check that the voters run, and can reach its address",
					"asked", addresses, "address", n.options.Address)
			})
		}
	}
}

// knock greets the addresses that have not been tried, and returns those of the voters that they name.
func (n *Node) knock(ctx context.Context, addresses []string, tried map[string]bool) (named []string) {
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, address := range addresses {
		if tried[address] {
			continue
		}
		tried[address] = true
		calls.Go(func() {
			members := n.transport.Knock(ctx, address)
			mu.Lock()
			defer mu.Unlock()
			for _, m := range slices.DeleteFunc(members, isObserver) {
				named = append(named, m.Address)
			}
		})
	}
	calls.Wait()
	return named
}
