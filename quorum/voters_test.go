package quorum

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
)

// reformat empties a controller's disk and formats it.
func (c *cluster) reformat(id int32, founding datadir.Founding) {
	c.t.Helper()
	check(c.t, os.RemoveAll(c.nodes[id].DataDir))
	_, err := datadir.FormatWith(c.config(id), clusterID, false, founding)
	check(c.t, err)
}

// startStandalone starts 101 as the only voter and the rest as observers, who know only its address.
func startStandalone(t *testing.T, controllers int, settings properties) *cluster {
	t.Helper()
	c := newCluster(t, controllers, nil)
	for id := int32(101); id < 101+int32(controllers); id++ {
		delete(c.nodes[id].Properties, "controller.quorum.voters")
		c.nodes[id].Properties["controller.quorum.bootstrap.servers"] = c.nodes[101].Address
		maps.Copy(c.nodes[id].Properties, settings)
		c.reformat(id, datadir.Founding{Standalone: id == 101, Join: id != 101})
		c.start(id)
	}
	return c
}

func (c *cluster) directory(id int32) metadata.UUID { return c.running[id].dirs.Dirs[0].ID }

// changeVoters waits for a change that is not possible yet.
func (c *cluster) changeVoters(change wire.VoterChange) {
	c.t.Helper()
	c.await(fmt.Sprintf("%+v", change), func() bool {
		_, err := peer.Ask(c.ctx, c.quorum, wire.ChangeVoters, change)
		if errors.Is(err, kerr.VoterNotFound) { // On a slow machine the request is repeated.
			return true
		}
		if !errors.Is(err, kerr.ReplicaNotAvailable) {
			check(c.t, err)
		}
		return err == nil
	})
}

// awaitRefusal waits until a change would be refused with text.
func (c *cluster) awaitRefusal(change wire.VoterChange, text string) {
	c.t.Helper()
	change.DryRun = true
	c.await("a refusal with "+text, func() bool {
		_, err := peer.Ask(c.ctx, c.quorum, wire.ChangeVoters, change)
		return err != nil && strings.Contains(err.Error(), text)
	})
}

func (c *cluster) awaitMembers(voters, observers []int32) {
	c.t.Helper()
	ids := func(states []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) (ids []int32) {
		for _, s := range states {
			ids = append(ids, s.ReplicaID)
		}
		return ids
	}
	c.await(fmt.Sprint("the voters ", voters, " and observers ", observers), func() bool {
		p := c.describe()
		return slices.Equal(ids(p.CurrentVoters), voters) && slices.Equal(ids(p.Observers), observers) && len(c.image().Voters()) == len(voters)
	})
}

func (c *cluster) awaitAllOnRecord() {
	for _, voter := range c.running {
		c.await("all logs to be on record", func() bool {
			return !slices.ContainsFunc(voter.node.Members(), func(m consensus.Member) bool { return m.Log == metadata.UUID{} })
		})
	}
}

func TestWipedVoterCannotVoteUntilAddedAgain(t *testing.T) {
	static := func(*cluster) datadir.Founding { return datadir.Founding{} }
	// The same list gives the new disk the directory ID of the old.
	listed := func(c *cluster) (f datadir.Founding) {
		for id := int32(101); id <= 103; id++ {
			delete(c.nodes[id].Properties, "controller.quorum.voters")
			c.nodes[id].Properties["controller.quorum.bootstrap.servers"] = strings.Join(c.layout.BootstrapControllers(), ",")
			f.Initial = append(f.Initial, datadir.Founder{ID: id, Address: c.nodes[id].Address, Directory: metadata.UUID{byte(id)}})
		}
		return f
	}
	for name, found := range map[string]func(*cluster) datadir.Founding{"static": static, "initial controllers": listed} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, properties{"controller.quorum.fetch.timeout.ms": "1000"})
			founding := found(c)
			for id := int32(101); id <= 103; id++ {
				c.reformat(id, founding)
				c.start(id)
			}
			c.awaitAllOnRecord()
			// After a restart nothing is applied until there is a leader, so 102 has no image to go by.
			c.kill(101, 102, 103)
			c.reformat(101, founding)
			c.start(102)
			term := c.running[102].node.Raft.CurrentTerm()
			c.start(101)
			c.awaitLog("controller 101: starting again as an observer")
			c.await("102 to ask the new disk for its vote", func() bool {
				_, answered := c.running[102].node.Examine(c.ctx, c.running[102].node.Members()[0])
				state, err := peer.Ask(c.ctx, c.direct(101), wire.VoterStatus, struct{}{})
				wantEqual(t, "the old voter's answer", answered, false)
				return err == nil && state.Role == wire.RoleObserver && c.running[102].node.Raft.State().String() == "Candidate"
			})
			wantEqual(t, "the term", c.running[102].node.Raft.CurrentTerm(), term)

			c.start(103)
			c.awaitMembers([]int32{101, 102, 103}, []int32{101})
			c.awaitRefusal(wire.VoterChange{Node: 101}, "remove that voter first")
			c.awaitRefusal(wire.VoterChange{Node: 102, Remove: true}, "101 is down")
			// It may come to lead, and the harness cannot see into one that has started again by itself.
			check(t, c.running[101].Shutdown(c.ctx))
			c.start(101)
			c.changeVoters(wire.VoterChange{Node: 101, Remove: true})
			c.changeVoters(wire.VoterChange{Node: 101})
			c.awaitMembers([]int32{101, 102, 103}, nil)
			c.kill(102)
			wantEqual(t, "the voters after an election with the new disk", len(c.describe().CurrentVoters), 3)
		})
	}
}

func TestEveryVoterIsReplacedThroughSnapshotsAndRestarts(t *testing.T) {
	c := startStandalone(t, 3, properties{"metadata.log.max.record.bytes.between.snapshots": "1"})
	c.kill(103)
	c.fillLog(512, 0)
	c.awaitSnapshot(101, 300)
	c.changeVoters(wire.VoterChange{Node: 102})
	c.changeVoters(wire.VoterChange{Node: 101, Remove: true})
	wantEqual(t, "the leader", c.active(), 102)

	// Both know only the address of 101, which is now an observer.
	c.start(103)
	c.changeVoters(wire.VoterChange{Node: 103})
	client := peer.Dialer{}.Follow(peer.NewRoster([]string{c.nodes[101].Address}))
	defer client.Close()
	send[*kmsg.DescribeQuorumResponse](c, client, describeQuorumRequest())

	c.awaitMembers([]int32{102, 103}, []int32{101})
	c.kill(101, 102, 103)
	c.start(102, 103)
	c.awaitMembers([]int32{102, 103}, []int32{101})
	wantEqual(t, "the sum of all entries", c.image().NextProducerID(), 512)
	c.changeVoters(wire.VoterChange{Node: 101, Remove: true})
	c.awaitMembers([]int32{102, 103}, nil)
	// It was never told, and comes back all the same.
	c.start(101)
	c.awaitMembers([]int32{102, 103}, []int32{101})
}

func TestChangeThatLeavesNoMajorityIsRefused(t *testing.T) {
	c := startStandalone(t, 4, nil)
	c.awaitMembers([]int32{101}, []int32{102, 103, 104})
	c.awaitRefusal(wire.VoterChange{Node: 101, Remove: true}, "the only voter cannot be removed")
	c.kill(104)
	c.awaitRefusal(wire.VoterChange{Node: 104}, "does not answer")
	c.awaitRefusal(wire.VoterChange{Node: 105}, "no observer has node ID 105")
	c.changeVoters(wire.VoterChange{Node: 102})
	c.changeVoters(wire.VoterChange{Node: 103})
	c.await("maintenance of 103", func() bool {
		_, err := peer.Ask(c.ctx, c.quorum, wire.ChangeLease, wire.LeaseChange{Node: 103, Action: wire.BeginMaintenance})
		return err == nil && c.image().Lease(103) != nil
	})
	c.awaitRefusal(wire.VoterChange{Node: 102, Remove: true}, "103 has a stop lease")
	c.changeVoters(wire.VoterChange{Node: 103, Remove: true})
	c.await("the lease of a former voter to end", func() bool { return c.image().Lease(103) == nil })
}

func TestObserverCannotConfirmALeader(t *testing.T) {
	c := startStandalone(t, 3, nil)
	c.changeVoters(wire.VoterChange{Node: 102})
	c.awaitNoLag(1)
	leader := c.active()
	c.kill(101 + 102 - leader)
	if err := c.running[leader].node.Confirm(); err == nil {
		t.Fatal("one of two voters and an observer passed for a majority")
	}
}

func TestAutoJoinAddsAndReplaces(t *testing.T) {
	c := startStandalone(t, 3, properties{"controller.quorum.auto.join.enable": "true"})
	c.awaitMembers([]int32{101, 102, 103}, nil)
	c.kill(103)
	c.reformat(103, datadir.Founding{Join: true})
	c.start(103)
	c.await("the new disk to vote", func() bool {
		return slices.ContainsFunc(c.image().Voters(), func(v metadata.Voter) bool { return v.ID == 103 && v.Directory == c.directory(103) })
	})
	c.awaitMembers([]int32{101, 102, 103}, nil)
}

func TestVoterMovesToAnotherAddress(t *testing.T) {
	c := startStandalone(t, 2, nil)
	c.changeVoters(wire.VoterChange{Node: 102})
	c.kill(102)
	moved := c.layout.Bootstrap()[0]
	c.nodes[102].Properties["listeners"] = "CONTROLLER://" + moved
	c.start(102)
	c.await("the new address", func() bool { voters := c.image().Voters(); return len(voters) == 2 && voters[1].Address == moved })
}

func TestKafkasRequestsChangeVoters(t *testing.T) {
	c := startStandalone(t, 2, properties{"controller.quorum.fetch.timeout.ms": "10000"})
	c.awaitNoLag(1)
	listeners := []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: c.layout.Host, Port: 1}}
	add := func(id int32, directory metadata.UUID) *kmsg.AddRaftVoterRequest {
		return &kmsg.AddRaftVoterRequest{VoterID: id, VoterDirectoryID: directory, Listeners: listeners}
	}
	remove := func(id int32, directory metadata.UUID) kmsg.Request {
		return &kmsg.RemoveRaftVoterRequest{ClusterID: new(clusterID), VoterID: id, VoterDirectoryID: directory}
	}
	code := func(req kmsg.Request) int16 {
		switch resp := forward[kmsg.Response](c, req).(type) {
		case *kmsg.AddRaftVoterResponse:
			return resp.ErrorCode
		case *kmsg.RemoveRaftVoterResponse:
			return resp.ErrorCode
		default:
			return resp.(*kmsg.UnregisterControllerResponse).ErrorCode
		}
	}
	first, second := c.directory(101), c.directory(102)
	wantEqual(t, "the error for an absent controller", code(add(102, metadata.UUID{9})), kerr.RequestTimedOut.Code)
	for i, step := range []struct {
		req  kmsg.Request
		want error
	}{
		{&kmsg.AddRaftVoterRequest{ClusterID: new("other")}, kerr.InconsistentClusterID},
		{&kmsg.AddRaftVoterRequest{VoterID: 102, VoterDirectoryID: second}, kerr.InvalidRequest},
		{add(102, metadata.UUID{}), kerr.InvalidRequest},
		{add(101, second), kerr.DuplicateVoter},
		{remove(102, second), kerr.VoterNotFound},
		{add(102, second), nil},
		{remove(101, second), kerr.VoterNotFound},
		{&kmsg.UnregisterControllerRequest{ControllerID: 102}, kerr.InvalidRequest},
		{&kmsg.UnregisterControllerRequest{ControllerID: 7}, kerr.ControllerIDNotRegistered},
		{remove(101, first), nil},
		{&kmsg.UnregisterControllerRequest{ControllerID: 101}, nil},
	} {
		got := code(step.req)
		// A slow machine may outlast the wait of one request, which may then have taken effect.
		for got == kerr.RequestTimedOut.Code {
			if got = code(step.req); step.want == nil && got != kerr.RequestTimedOut.Code {
				got = 0
			}
		}
		wantEqual(t, fmt.Sprint("the error of step ", i), got, wire.Code(step.want))
	}
	wantEqual(t, "the voters", fmt.Sprint(c.running[c.active()].node.Voters()), "[102]")
}

func TestVoterThatMissedAnAdditionVotesForTheNewcomer(t *testing.T) {
	c := startStandalone(t, 4, nil)
	c.changeVoters(wire.VoterChange{Node: 102})
	c.changeVoters(wire.VoterChange{Node: 103})
	c.awaitNoLag(1)
	c.kill(102)
	c.changeVoters(wire.VoterChange{Node: 104})
	c.changeVoters(wire.VoterChange{Node: 103, Remove: true})
	c.awaitMembers([]int32{101, 102, 104}, []int32{103})
	c.kill(101, 103)
	c.start(102)
	c.active()
}
