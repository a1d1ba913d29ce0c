package kontikitest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/daemon"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/quorum"
	"github.com/kontiki-log/kontiki/server"
)

type node struct {
	devcluster.Node
	cfg     *config.Config
	running daemon.Node // Nil while stopped.
}

func (n *node) start(output io.Writer) (err error) {
	log := daemon.NewLogger(n.cfg, n.Role, output)
	var started daemon.Node
	if n.Role == config.RoleController {
		started, err = quorum.Start(quorum.Options{Config: n.cfg, Logger: log})
	} else {
		started, err = server.Start(server.Options{Config: n.cfg, Logger: log})
	}
	if err != nil {
		return fmt.Errorf("starting %v: %w", n, err)
	}
	n.running = started
	return nil
}

func (n *node) awaitReady(ctx context.Context) error {
	select {
	case <-n.running.Ready():
		return nil
	case <-n.running.Done():
		return n.stop(0)
	case <-ctx.Done():
		return fmt.Errorf("%v was not ready after %v", n, patience)
	}
}

// stop also reports the error of a node that had stopped by itself.
func (n *node) stop(handover time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), handover)
	defer cancel()
	running := n.running
	n.running = nil
	err := running.Shutdown(ctx)
	if err = cmp.Or(running.Err(), err); err != nil {
		return fmt.Errorf("%v failed: %w", n, err)
	}
	return nil
}

// keptLogBytes bounds the memory that the log of a long test takes.
const keptLogBytes = 256 << 10

// sharedLog keeps the end of what all nodes write, in order of time.
type sharedLog struct {
	mu   sync.Mutex
	text []byte
}

func (l *sharedLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, line...)
	l.text = l.text[max(0, len(l.text)-keptLogBytes):]
	return len(line), nil
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}
