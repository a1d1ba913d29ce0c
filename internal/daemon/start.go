package daemon

import (
	"errors"
	"os"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

// startInTime keeps the deadline of a signal that comes during a start, which takes minutes
// if logs must be recovered. It leaves the signal in stop, for a node that starts in time.
func (p program) startInTime(cfg *config.Config, log hclog.Logger, stop chan os.Signal) (Node, error) {
	var node Node
	started := make(chan error, 1)
	go func() {
		var err error
		node, err = p.start(cfg, log)
		started <- err
	}()
	var deadline <-chan time.Time
	for signals := stop; ; {
		select {
		case err := <-started:
			return node, err
		case sig := <-signals:
			stop <- sig
			signals, deadline = nil, time.After(config.ShutdownTimeout.Get(cfg))
		case <-deadline:
			return nil, errors.New("exiting while still starting, since " + config.ShutdownTimeout.Name + " has passed; the next start recovers as after a crash")
		}
	}
}
