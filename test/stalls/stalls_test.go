package stalls_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/internal/vfs/watchdog"
)

var impatientFollowers = properties{"kontiki.leader.unreachable.timeout.ms": "500"}

func TestR45LeaderCutOffFromItsFollowersIsReplaced(t *testing.T) {
	c := start(t, impatientFollowers, nil)
	c.cut(func(from, to int32) bool { return to != controller && (from == 1 || to == 1) })
	c.awaitSuccessors()
	c.awaitLog("took partitions from a broker that its followers cannot reach: broker=1")
	c.cut(nil)
	c.verify()
}

func TestLeaderThatCanFetchButNotBeFetchedFromIsReplaced(t *testing.T) {
	c := start(t, impatientFollowers, nil)
	c.cut(func(_, to int32) bool { return to == 1 })
	c.awaitSuccessors()
	c.awaitPartitions("broker 1 to be in sync again", func(p partition) bool { return len(p.ISR) == 3 })
	c.must(c.load.AwaitProgress(c.ctx))
	c.cut(nil)
	c.verify()
}

var (
	impatientWithDisks = properties{"kontiki.disk.timeout.ms": "2000"}
	// A busy machine may close the ports too late for the controller's first look.
	longSessions = properties{"broker.session.timeout.ms": "20000"}
)

// hang holds up broker 1's calls of a kind until release.
func (c *cluster) hang(op faultfs.Op, suffix string) (release func()) {
	released := make(chan struct{})
	c.disks[1].Intercept(func(called faultfs.Op, path string) error {
		if called == op && strings.HasSuffix(path, suffix) {
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	c.t.Cleanup(release)
	return release
}

// awaitHungStop stops broker 1 as SIGTERM does, unless it has stopped by itself.
func (c *cluster) awaitHungStop() {
	c.t.Helper()
	if err := c.brokers[1].Shutdown(c.ctx); !errors.Is(err, watchdog.ErrHung) || !strings.Contains(err.Error(), c.nodes[1].DataDir) {
		c.t.Fatalf("broker 1 stopped with %v", err)
	}
}

// restartAfterHang waits for the stuck broker to let go of its directory, which it must leave as after a crash.
func (c *cluster) restartAfterHang() {
	c.t.Helper()
	dir, err := os.Open(c.nodes[1].DataDir)
	c.must(err)
	c.await("the directory's lock", func() bool { return syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil })
	c.must(errors.Join(syscall.Flock(int(dir.Fd()), syscall.LOCK_UN), dir.Close()))
	if _, err := os.Stat(filepath.Join(c.nodes[1].DataDir, ".kafka_cleanshutdown")); !errors.Is(err, os.ErrNotExist) {
		c.t.Errorf("looking for the mark of a clean shutdown: %v", err)
	}
	c.nodes[1].Properties["kontiki.disk.timeout.ms"] = forever
	c.must(c.startBroker(1))
}

func TestR9R20LeaderWhoseDiskHangsStepsOut(t *testing.T) {
	c := start(t, longSessions, impatientWithDisks)
	release := c.hang(faultfs.Write, ".log")
	c.awaitSuccessors()
	c.awaitHungStop()
	if err := c.startBroker(1); err == nil {
		t.Fatal("another broker started on a directory that may yet be written to")
	}
	release()
	c.restartAfterHang()
	c.verify()
}

func TestR9StopEndsThoughTheDiskHangs(t *testing.T) {
	c := start(t, longSessions, impatientWithDisks)
	release := c.hang(faultfs.Write, "")
	c.awaitHungStop()
	c.awaitSuccessors()
	release()
	c.restartAfterHang()
	c.verify()
}

func TestR11R50BrokerCutOffFromTheControllerTakesNobodyBack(t *testing.T) {
	c := start(t, properties{"broker.session.timeout.ms": "3000"}, nil)
	group := c.groupOfBroker1()
	c.cut(func(from, to int32) bool { return from == 1 && to == controller })
	c.awaitPartitions("other leaders", func(p partition) bool { return p.Leader > 1 })

	latest := kmsg.NewPtrListOffsetsRequest()
	latest.ReplicaID = -1
	latest.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}}}}
	c.await("the latest offset to be refused", func() bool {
		return c.ask(1, latest).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode == kerr.NotLeaderForPartition.Code
	})
	c.await("the committed offsets to be refused", func() bool { return c.fetchOffsets(group) == kerr.NotCoordinator.Code })
	brief, cancel := context.WithTimeout(c.ctx, 30*pollInterval)
	defer cancel()
	if write, err := c.load.WriteOnce(brief, c.nodes[1].Address, 0, 1); err == nil {
		t.Errorf("the deposed leader acknowledged %v", write)
	}
	c.cut(nil)
	c.verify()
}

// groupOfBroker1 returns a group that broker 1 coordinates.
func (c *cluster) groupOfBroker1() (group string) {
	tries := 0
	c.await("a coordinator", func() bool {
		tries++
		group = string(rune('a' + tries%3))
		c.ask(1, &kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{group}})
		return c.fetchOffsets(group) == 0
	})
	return group
}

func (c *cluster) fetchOffsets(group string) (errorCode int16) {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Groups = []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}
	return c.ask(1, req).(*kmsg.OffsetFetchResponse).Groups[0].ErrorCode
}
