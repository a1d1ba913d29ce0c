package reactor

import "time"

// Throttle mutes the request's connection for d from now, unless it is muted for longer already.
// Meanwhile replies are sent, but no request starts and the connection is not idle. The one
// exception is a frame that was read ahead, if other connections wait for its memory.
func (r *Request) Throttle(d time.Duration) {
	if d <= 0 {
		return
	}
	c := r.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	until := c.processor.server.now() + d
	if c.closed || until <= c.mutedUntil {
		return
	}
	if c.mutedUntil = until; c.muteTimer == nil {
		c.muteTimer = time.AfterFunc(d, c.unmute)
	} else {
		c.muteTimer.Reset(d)
	}
}

func (c *Conn) unmute() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := c.processor.server.now(); now >= c.mutedUntil { // Otherwise the timer has been set again.
		c.mutedUntil = 0
		c.touch(now)
		c.changedLocked()
	}
}
