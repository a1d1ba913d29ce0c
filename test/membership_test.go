package test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestR13BrokerSleepsThroughDeleteAndRecreate(t *testing.T) {
	forEachOutage(t, func(t *testing.T, o outage) {
		s := newScenario(t, 3, rig.Options{Controllers: 1, Properties: shortTimeouts()})
		s.verify()
		s.load.Close()
		o.begin(s, 1)
		s.awaitReplaced(1)
		s.deleteTopic("load")
		s.createTopic("load", 3)
		s.startLoad("load", 3)
		current, err := s.view(2)
		s.must(err)
		o.end(s, 1)
		rig.Eventually(t, "broker 1 to answer", func() error {
			first, err := s.view(1)
			if err == nil && first.Topics[0].TopicID != current.Topics[0].TopicID {
				t.Error("broker 1 gave out the ID of the deleted topic")
			}
			return err
		})
		// Broker 1 leads partition 0 again, and any old record would count as invented.
		s.awaitFullISR()
		s.awaitProgress()
		s.verify()
	}, killed, frozen, stopped)
}

func TestR16SecondProcessDoesNotDisplaceALiveBroker(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 3, rig.Options{Controllers: 1})
	// The same cluster as laid out elsewhere: broker 1 has another directory and port.
	elsewhere := s.Layout
	elsewhere.Dir, elsewhere.BrokerPort = t.TempDir(), 22092
	nodes, err := elsewhere.Write()
	s.must(err)
	s.must(elsewhere.Format(s.ClusterID))
	node := nodes[elsewhere.Controllers]
	twin, err := devcluster.StartProcess(node, []string{rig.Binary(t, node.Program()), node.ConfigFile})
	s.must(err)
	t.Cleanup(twin.Kill)
	rig.Eventually(t, "the second process to be refused", func() error {
		log, err := os.ReadFile(node.LogFile)
		if !strings.Contains(string(log), "a broker with this node.id") {
			return errors.Join(fmt.Errorf("it has logged %q", log), err)
		}
		return nil
	})

	// A new active controller has heard from neither, and must keep to the one on record.
	s.Kill(101)
	s.Start(101)
	s.createTopic("later", 1)
	s.awaitProgress()
	s.verify()
	view, err := s.view(2)
	s.must(err)
	for _, b := range view.Brokers {
		if address := net.JoinHostPort(b.Host, fmt.Sprint(b.Port)); address != s.Node(b.NodeID).Address {
			t.Errorf("broker %d is now at %s", b.NodeID, address)
		}
	}
	s.must(twin.Stop(s.patience()))
	s.resumeLoad()
	s.verify()
}

func TestBrokerFarBehindCatchesUpBySnapshot(t *testing.T) {
	forEachOutage(t, func(t *testing.T, o outage) {
		properties := shortTimeouts()
		properties["metadata.log.max.record.bytes.between.snapshots"] = "1"
		s := newScenario(t, 3, rig.Options{Controllers: 1, Properties: properties})
		s.createTopic("doomed", 1)
		doomed := filepath.Join(s.Node(1).DataDir, "doomed-0")
		rig.Eventually(t, "broker 1 to hold a topic", func() error { _, err := os.Stat(doomed); return err })
		o.begin(s, 1)
		s.awaitReplaced(1)
		s.deleteTopic("doomed")
		s.createTopic("new", 3)
		// A controller that starts from a snapshot has no entries from before it.
		s.awaitSnapshotOfAll(101)
		s.Stop(101)
		s.Start(101)

		o.end(s, 1)
		s.AwaitLog(1, "loaded a snapshot of the metadata")
		s.awaitFullISR()
		s.awaitProgress()
		s.verify()
		if left, err := filepath.Glob(doomed + "*-stray"); len(left) > 0 || err != nil {
			t.Errorf("a deleted topic was set aside as %v (%v)", left, err)
		}
		if _, err := os.Stat(doomed); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("looking for a deleted topic's folder: %v", err)
		}
		s.startLoad("new", 3)
		s.verify()
	}, frozen, stopped)
}

// awaitSnapshotOfAll waits until a controller has a snapshot that ends where its log does.
func (s *scenario) awaitSnapshotOfAll(controller int32) {
	s.t.Helper()
	rig.Eventually(s.t, "a snapshot", func() error {
		last := s.awaitActive(controller).LogEndOffset - 1
		pattern := filepath.Join(s.Node(controller).DataDir, "*", "snapshots", fmt.Sprintf("*-%d-*[0-9]", last))
		if found, err := filepath.Glob(pattern); len(found) == 0 {
			return errors.Join(fmt.Errorf("nothing matches %s", pattern), err)
		}
		return nil
	})
}
