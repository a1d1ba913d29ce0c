package server

import (
	"context"
	"fmt"

	"github.com/kontiki-log/kontiki/internal/config"
)

// closeWhenStopped ends the broker: in good order, or at once if a disk hangs, be it during the stop.
func (b *Broker) closeWhenStopped() {
	defer close(b.done)
	defer b.http.Close()
	closing, closed := context.WithCancel(context.Background())
	var closeErr error
	go func() {
		defer closed()
		<-b.ctx.Done()
		closeErr = b.close()
	}()
	hang := b.watchdog.Run(closing)
	if hang == nil {
		b.err = closeErr
		return
	}
	// Whatever is stuck may hold any lock, so nothing is waited for. Ending the heartbeats and closing the
	// ports gets the broker fenced, and sends its clients elsewhere. The directories stay locked until
	// close can finish, since a late write may yet land.
	b.err = fmt.Errorf("%w (see %s); repair or replace it, and start the broker again", hang, config.DiskTimeout.Name)
	b.stop(b.err)
	go b.network.Close()
}
