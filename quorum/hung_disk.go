package quorum

import (
	"context"
	"fmt"

	"github.com/kontiki-log/kontiki/internal/config"
)

// supervise runs the controller to its end, which comes at once if its disk hangs. Raft's
// heartbeats do not touch the disk, so such a voter would go on leading, and commit nothing.
func (c *Controller) supervise() {
	defer close(c.done)
	running, finished := context.WithCancel(context.Background())
	var cause error
	go func() {
		defer finished()
		cause = c.run()
	}()
	hang := c.watchdog.Run(running)
	if hang == nil {
		c.err = cause
		return
	}
	// Raft itself is stuck, so nothing is waited for. The directory stays locked until run can finish.
	c.err = fmt.Errorf("%w (see %s); repair or replace it, and start the controller again", hang, config.DiskTimeout.Name)
	c.stop(c.err)
	c.http.Close()
	go c.server.Close()
	go c.node.Disconnect()
}
