package txn

import "sync"

// A crew is the Service's goroutines.
type crew struct {
	mu      sync.Mutex
	closed  bool
	members sync.WaitGroup
}

// start reports false, and does not run f, once the Service has closed.
func (c *crew) start(f func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.members.Go(f)
	}
	return !c.closed
}

func (c *crew) close() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.members.Wait()
}
