package quorum

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/machine"
)

// noTimeouts leaves evidence as the only cause of an election.
var noTimeouts = properties{"controller.quorum.fetch.timeout.ms": forever}

// startCalmly lets two voters hold the first election, so that nobody loses it.
func startCalmly(t *testing.T) *cluster {
	c := newCluster(t, 3, noTimeouts)
	c.start(103, 102)
	c.active()
	c.start(101)
	return c
}

func TestOneVoterKeepsItsMetadataThroughARestart(t *testing.T) {
	c := startCluster(t, 1, noTimeouts)
	<-c.running[101].Ready()
	b := c.startBrokers(1)[1]
	c.createTopic("kept", 1, 1)
	check(t, c.running[101].Shutdown(c.ctx))
	c.start(101)
	c.createTopic("later", 1, 1)
	b.awaitTopic("later")
	if c.image().Topic("kept") == nil {
		t.Fatal("the topic is gone")
	}
}

func TestDeadLeaderIsReplacedWithoutATimeout(t *testing.T) {
	c := startCalmly(t)
	b := c.startBrokers(1)[1]
	for _, topic := range []string{"first", "second", "third"} {
		c.awaitNoLag(1)
		dead := c.active()
		c.kill(dead)
		c.createTopic(topic, 1, 1)
		b.awaitTopic(topic)
		c.start(dead)
	}
	c.awaitNoLag(1)
	wantEqual(t, "the epoch after four elections", c.describe().LeaderEpoch, 4)
	wantEqual(t, "fenced", b.fenced(), false)
}

func TestShutdownHandsOverBeforeItStops(t *testing.T) {
	c := startCalmly(t)
	c.awaitNoLag(0)
	leader, start := c.active(), time.Now()
	check(t, c.running[leader].Shutdown(c.ctx))
	// Only a voter that stayed for the election knows of the next term. It may leave
	// without one if the others are slow to answer.
	if c.running[leader].node.Raft.CurrentTerm() != 2 && time.Since(start) < 250*time.Millisecond {
		t.Fatal("the leader left before its successor had won")
	}
	c.active(leader)
}

func TestShutdownNeedsNoQuorum(t *testing.T) {
	c := startCalmly(t)
	c.startBrokers(1)
	leader := c.running[c.active()]
	c.kill(c.followers()...)
	end := leader.node.LogEnd()
	failed := make(chan error)
	go func() {
		_, err := leader.reign.Load().pipeline.Propose(c.ctx, "test", func(*metadata.Image) []metadata.Record {
			return []metadata.Record{metadata.ReserveProducerIDs{Next: 1000}}
		})
		failed <- err
	}()
	c.await("the entry to be in flight", func() bool { return leader.node.LogEnd() > end })
	check(t, leader.Shutdown(c.ctx))
	if err := <-failed; !errors.Is(err, kerr.RequestTimedOut) {
		t.Fatalf("an entry that may yet commit gave %v", err)
	}
}

func TestR47DeposedLeaderExposesAndRemembersNothing(t *testing.T) {
	c := newCluster(t, 3, nil)
	network := c.relayVoters(101, 102, 103)
	c.start(101, 102, 103)
	b := c.startBrokers(1)[1]
	c.createTopic("old", 1, 1)
	deposed := c.active()
	lostReign := c.running[deposed].reign.Load()
	network.isolate(deposed)

	// Neither a change nor a refusal may come from a leader without a majority.
	codes := make(chan int16)
	for _, topic := range []string{"doomed", "doomed", "old"} {
		client := c.direct(deposed)
		go func() {
			resp, err := client.Do(c.ctx, createTopicRequest(topic, 1, 1))
			if err != nil {
				codes <- kerr.UnknownServerError.Code
				return
			}
			codes <- resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode
		}()
	}
	for range 3 {
		if code := <-codes; code != kerr.NotController.Code && code != kerr.RequestTimedOut.Code {
			t.Errorf("the isolated leader answered %v", kerr.ErrorForCode(code))
		}
	}
	successor := c.active(deposed)
	c.createTopic("new", 1, 1)
	b.awaitTopic("new")
	if b.image.Load().Topic("doomed") != nil {
		t.Fatal("a broker saw an entry that never committed")
	}

	network.isolate(0)
	c.awaitNoLag(1)
	c.await("leadership to return", func() bool {
		if successor = c.active(); successor != deposed {
			voters := c.running[successor].node.Raft.GetConfiguration().Configuration().Servers
			_ = c.running[successor].node.Raft.LeadershipTransferToServer(voters[deposed-101].ID, voters[deposed-101].Address).Error()
		}
		return successor == deposed
	})
	c.createTopic("doomed", 1, 1)
	if err := lostReign.pipeline.Err(); !errors.Is(err, kerr.NotController) {
		t.Fatalf("the earlier reign says %v", err)
	}
}

func TestR47EntryDecidedOnAnotherStateIsSkippedEverywhere(t *testing.T) {
	c := startCluster(t, 3, nil)
	b := c.startBrokers(1)[1]
	topic := c.createTopic("precious", 1, 1)
	stale := metadata.Entry{ID: metadata.NewUUID(), Parent: c.image().LastEntry(), Records: []metadata.Record{metadata.DeleteTopic{ID: topic.Topic}}}
	c.createTopic("meanwhile", 1, 1)

	// Raft stamps the term on arrival, so a deposed leader's Apply can land like this.
	landed := c.running[c.active()].node.Raft.Apply(stale.Encode(), 0)
	check(t, landed.Error())
	wantEqual[any](t, "the entry's result", landed.Response(), machine.ErrSkipped)
	c.awaitNoLag(1)

	c.createTopic("after", 1, 1)
	b.awaitTopic("after")
	images := []*metadata.Image{b.image.Load()}
	for _, voter := range c.running {
		c.await("the voter to apply the log", func() bool { return voter.machine.Image().Topic("after") != nil })
		images = append(images, voter.machine.Image())
	}
	for _, img := range images {
		if img.Topic("precious") == nil {
			t.Fatal("the stale entry took effect")
		}
	}
}
