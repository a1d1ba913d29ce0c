package quorum

import (
	"errors"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/vfs/watchdog"
)

func TestActiveControllerWhoseDiskHangsIsReplaced(t *testing.T) {
	c := newCluster(t, 3, nil)
	c.nodes[101].Properties["kontiki.disk.timeout.ms"] = "1500"
	c.start(101, 102, 103)
	stuck, released := c.running[101], make(chan struct{})
	defer close(released)
	// On a busy machine the real disk may be first.
	c.await("voter 101 to lead", func() bool {
		if active := c.active(); active != 101 {
			c.running[active].node.HandOver(c.ctx)
		}
		return stuck.reign.Load() != nil || stuck.Err() != nil
	})

	// Raft's main loop would be the one that is stuck, and so could not step down.
	stuck.node.Raft.RegisterObserver(raft.NewObserver(nil, false, func(*raft.Observation) bool {
		<-released
		return false
	}))
	go func() {
		_ = stuck.watchdog.Do("write", "raft.db", func() error { <-released; return nil }) // The controller reports it.
	}()
	if err := c.fatalError(101); !errors.Is(err, watchdog.ErrHung) {
		t.Errorf("it stopped with %v", err)
	}
	c.active(101)
	c.startBrokers(1)
}
