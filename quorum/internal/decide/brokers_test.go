package decide

import (
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestBootstrapTurnsOnOnlyWhatWorks(t *testing.T) {
	img := newCluster(t, nil).img
	want := map[string]int16{"metadata.version": 33, "eligible.leader.replicas.version": 1, "group.version": 1, "kontiki.metadata.version": 1, "kraft.version": 1,
		"transaction.version": 2}
	if !maps.Equal(img.Features(), want) || img.ClusterID() != testClusterID || img.ClusterConfig()["min.insync.replicas"] != "1" {
		t.Errorf("cluster %q has features %v and defaults %v", img.ClusterID(), img.Features(), img.ClusterConfig())
	}
}

func TestRegistrationRefusals(t *testing.T) {
	type request = kmsg.BrokerRegistrationRequest
	c := newCluster(t, nil)
	for _, test := range []struct {
		edit func(*request)
		want *kerr.Error
		text string
	}{
		{func(r *request) { r.ClusterID = "other" }, kerr.InconsistentClusterID, `cluster "other"`},
		{func(r *request) { r.BrokerID = -1 }, kerr.InvalidRegistration, "ID of 0 or more"},
		{func(r *request) { r.Listeners = nil }, kerr.InvalidRegistration, "listener"},
		{func(r *request) { r.LogDirs = nil }, kerr.InvalidRegistration, "directory IDs"},
		{func(r *request) { r.LogDirs = make([][16]byte, 1025) }, kerr.InvalidRegistration, "the limit is 1024"},
		{func(r *request) { r.Features = nil }, kerr.UnsupportedVersion, "at level 1, and this node supports only 0"},
	} {
		req := c.registration(1)
		test.edit(req)
		d := c.register(req, false)
		wantRefusal(t, d.Reply.ErrorCode, wire.Message(d.Reason), test.want, test.text)
		if len(d.Records) > 0 {
			t.Errorf("%+v was refused with records", req)
		}
	}
}

func TestR16RegistrationInFlightUnfencesNobody(t *testing.T) {
	c := newCluster(t, nil).start("")
	committed := c.img
	c.register(c.registration(1), true)
	if d := Heartbeat(c.img, c.cfg, c.beat(1), Progress{Committed: committed}); len(d.Records) > 0 || !d.Reply.IsFenced {
		t.Errorf("got %+v and %+v", d.Records, d.Reply)
	}
}

func TestAlterPartitionJudgesEachPartitionAlone(t *testing.T) {
	c := newCluster(t, nil).start("", "")
	c.create(assigned("t", []int32{1, 2}))
	req := c.proposal(metadata.PartitionID{Topic: c.img.Topic("t").ID}, []metadata.BrokerID{1})
	good := req.Topics[0].Partitions[0]
	missing := good
	missing.Partition = 1
	req.Topics[0].Partitions = append(req.Topics[0].Partitions, good, missing)
	req.Topics = append(req.Topics, kmsg.AlterPartitionRequestTopic{TopicID: c.newID(), Partitions: req.Topics[0].Partitions[:1]})
	var got string
	for _, topic := range c.alter(req).Topics {
		for _, p := range topic.Partitions {
			got += codeName(p.ErrorCode) + " "
		}
	}
	if want := "ok INVALID_UPDATE_VERSION UNKNOWN_TOPIC_OR_PARTITION UNKNOWN_TOPIC_ID "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRebalanceGoesInRounds(t *testing.T) {
	c := newCluster(t, nil).start("", "")
	c.create(sized("t", 2*(maxRebalanceElections+5), 2))
	c.fence(1)
	c.heartbeat(c.beat(1), false)
	all := &kmsg.AlterPartitionRequest{Version: 3, BrokerID: 2, BrokerEpoch: c.epoch(2)}
	topic := c.img.Topic("t")
	for i := range topic.PartitionCount() {
		all.Topics = append(all.Topics, c.proposal(metadata.PartitionID{Topic: topic.ID, Index: i}, []metadata.BrokerID{1, 2}).Topics...)
	}
	c.alter(all)
	for _, want := range []int{maxRebalanceElections, 5, 0} {
		elections := Rebalance(c.img, nil)
		if c.commit(elections); len(elections) != want {
			t.Fatalf("%d elections, want %d", len(elections), want)
		}
	}
}

func TestElectLeadersBoundsItsMessages(t *testing.T) {
	req := &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: make([]int32, maxExplainedRefusals+1)}}}
	results := ElectLeaders(metadata.Empty(), req, nil).Reply.Topics[0].Partitions
	wantRefusal(t, results[0].ErrorCode, results[0].ErrorMessage, kerr.UnknownTopicOrPartition, "No such topic as t")
	if last := results[maxExplainedRefusals]; last.ErrorCode != kerr.UnknownTopicOrPartition.Code || last.ErrorMessage != nil {
		t.Errorf("the last result is %+v, want a code alone", last)
	}
}

func TestR10OnlyTheSameHistoryExtendsALog(t *testing.T) {
	log := func(end int64, starts ...int64) (r Report) { // Pairs of epoch and offset.
		for i := 0; i < len(starts); i += 2 {
			r.Epochs = append(r.Epochs, wire.EpochStart{Epoch: int32(starts[i]), Offset: starts[i+1]})
		}
		r.EndOffset = end
		return r
	}
	winner := log(10, 0, 0, 2, 5)
	for name, test := range map[string]struct {
		other Report
		want  bool
	}{
		"longer in the same epoch":      {log(11, 0, 0, 2, 5), true},
		"goes on in a later epoch":      {log(11, 0, 0, 2, 5, 3, 10), true},
		"equal":                         {log(10, 0, 0, 2, 5), false},
		"parts before the end":          {log(20, 0, 0, 2, 5, 3, 9), false},
		"never saw the last epoch":      {log(20, 0, 0, 1, 5), false},
		"starts later after retention":  {log(30, 3, 20), true},
		"starts later on an old branch": {log(30, 1, 20), false},
		"emptied by retention":          {log(30), true},
	} {
		if got := test.other.extends(winner); got != test.want {
			t.Errorf("%s: extends is %v", name, got)
		}
	}
}
