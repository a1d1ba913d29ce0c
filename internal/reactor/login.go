package reactor

import (
	"fmt"
	"time"
)

// demandLogin starts the clock for a new connection, if its listener asks anything of it.
func (c *Conn) demandLogin() {
	if c.tls != nil || c.acceptor.Screen != nil {
		c.stranger.Store(true)
		c.loginTimer = time.AfterFunc(c.processor.server.options.LoginTimeout, c.expireLogin)
	}
}

// MarkLoggedIn lifts Listener.Screen and Options.LoginTimeout for good. The request that
// logs in calls it before it proceeds, so that the frame behind it is not screened.
func (c *Conn) MarkLoggedIn() {
	if c.stranger.Swap(false) {
		c.loginTimer.Stop()
	}
}

func (c *Conn) expireLogin() {
	c.mu.Lock()
	late := c.stranger.Load() && !c.closed && !c.doomed
	if late {
		c.doomed, c.refusing = true, true
	}
	c.mu.Unlock()
	if !late {
		return
	}
	missing := "log in"
	if c.acceptor.Screen == nil {
		missing = "finish a TLS handshake"
	}
	c.acceptor.tally.loginTimeouts.Add(1)
	c.warn(fmt.Errorf("it did not %s within %v", missing, c.processor.server.options.LoginTimeout))
	c.wake()
}
