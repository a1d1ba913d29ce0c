package group

import (
	"maps"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator/coordinatortest"
	"github.com/kontiki-log/kontiki/metadata"
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// A rig is a Service on broker 1, for a synctest bubble. There is one partition of
// groups, and topics t and u have three each.
type rig struct {
	*Service
	t      tester
	log    *coordinatortest.Log
	img    *metadata.Image
	epoch  metadata.LeaderEpoch
	topics byte

	holdsEnlistments bool
	enlistments      []enlistment
}

func withRig(t *testing.T, settings map[string]string, f func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, settings)
		defer r.Close()
		f(t, r)
	})
}

func newRig(t tester, settings map[string]string) *rig {
	t.Helper()
	given := map[string]string{
		"process.roles": "broker", "node.id": "1", "listeners": "PLAINTEXT://127.0.0.1:1",
		"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "101@127.0.0.1:2",
		"group.initial.rebalance.delay.ms": "0",
	}
	maps.Copy(given, settings)
	cfg, err := config.Parse(given, config.RoleBroker)
	if err != nil {
		t.Fatalf("%v", err)
	}
	r := &rig{t: t, log: &coordinatortest.Log{}, img: metadata.Empty()}
	r.Service = New(Options{Config: cfg, Logger: hclog.NewNullLogger(), Lead: r.log.Lead, Enlist: r.enlist})
	r.createTopic(Topic, 1)
	r.createTopic("t", 3)
	r.createTopic("u", 3)
	return r
}

func (r *rig) apply(records ...metadata.Record) {
	img, delta, err := r.img.Apply(records)
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	r.img = img
	r.Publish(img, delta)
	synctest.Wait()
}

func (r *rig) ledBy(leader metadata.BrokerID) metadata.Partition {
	both := []metadata.BrokerID{1, 2}
	return metadata.Partition{Replicas: both, ISR: both, Leader: leader, LeaderEpoch: r.epoch, Epoch: int32(r.epoch)}
}

func (r *rig) createTopic(name string, partitions int32) {
	r.topics++
	id := metadata.UUID{0: 0xaa, 15: r.topics}
	records := []metadata.Record{metadata.CreateTopic{ID: id, Name: name}}
	for index := range partitions {
		records = append(records, metadata.SetPartition{Topic: id, Index: index, State: r.ledBy(1)})
	}
	r.apply(records...)
}

func (r *rig) deleteTopic(name string) { r.apply(metadata.DeleteTopic{ID: r.img.Topic(name).ID}) }

// elect gives the partition of groups a new epoch. With leader 1, it is loaded again.
func (r *rig) elect(leader metadata.BrokerID) {
	r.epoch++
	r.apply(metadata.SetPartition{Topic: r.img.Topic(Topic).ID, State: r.ledBy(leader)})
}

type callerFunc func(kmsg.Response)

func (f callerFunc) Reply(resp kmsg.Response) { f(resp) }

// answered returns the reply to a request that must not wait.
func answered[A kmsg.Response](r *rig, send func(Caller)) A {
	r.t.Helper()
	replies := make(chan kmsg.Response, 2)
	send(callerFunc(func(resp kmsg.Response) { replies <- resp }))
	if synctest.Wait(); len(replies) != 1 {
		r.t.Fatalf("%d replies, want one", len(replies))
	}
	return (<-replies).(A)
}
