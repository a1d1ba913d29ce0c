package test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// A scenario is a cluster of three brokers, and a load on one of its topics.
type scenario struct {
	*rig.Cluster
	t    *testing.T
	load *workload.Load
}

// newScenario starts a cluster and loads a topic, in which partition 0 prefers
// broker 1, partition 1 broker 2, and so on.
func newScenario(t *testing.T, partitions int32, o rig.Options) *scenario {
	t.Helper()
	s := &scenario{Cluster: rig.Start(t, o), t: t}
	s.createTopic("load", partitions)
	s.startLoad("load", partitions)
	return s
}

func (s *scenario) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// patience returns the context for one wait.
func (s *scenario) patience() context.Context {
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	s.t.Cleanup(cancel)
	return ctx
}

// startLoad takes the place of any earlier load.
func (s *scenario) startLoad(topic string, partitions int32) {
	s.t.Helper()
	load, err := workload.Start(workload.Options{Bootstrap: s.Bootstrap(), Topic: topic, Partitions: partitions})
	s.must(err)
	s.t.Cleanup(load.Close)
	s.load = load
	s.resumeLoad()
}

func (s *scenario) resumeLoad() {
	s.t.Helper()
	s.must(s.load.StartProducers(kgo.NoCompression(), kgo.SnappyCompression()))
	s.awaitProgress()
}

func (s *scenario) pauseLoad() {
	s.t.Helper()
	s.must(s.load.StopProducers(s.patience()))
}

func (s *scenario) awaitProgress() {
	s.t.Helper()
	s.must(s.load.AwaitProgress(s.patience()))
}

// verify ends the load, waits for every replica, and checks all that was promised.
func (s *scenario) verify() workload.History {
	s.t.Helper()
	s.pauseLoad()
	s.awaitFullISR()
	history, err := s.load.ReadBack(s.patience())
	s.must(err)
	if faults := workload.Check(history); len(faults) > 0 {
		s.t.Fatalf("%d faults in %d writes, first of all: %v", len(faults), len(history.Writes), faults[:min(10, len(faults))])
	}
	for p := range s.load.Partitions {
		s.must(workload.CompareReplicas(s.folder(1, p), s.folder(2, p), s.folder(3, p)))
	}
	for _, id := range s.BrokerIDs() {
		s.wantNotLogged(id, "dropping committed records")
	}
	return history
}

func (s *scenario) folder(broker, partition int32) string {
	return filepath.Join(s.Node(broker).DataDir, fmt.Sprintf("%s-%d", s.load.Topic, partition))
}

func (s *scenario) wantNotLogged(id int32, text string) {
	s.t.Helper()
	for line := range strings.Lines(s.Log(id)) {
		if strings.Contains(line, text) {
			s.t.Errorf("%v logged: %s", s.Node(id), line)
		}
	}
}

// ask sends a request to one broker, and no other.
func (s *scenario) ask(broker int32, req kmsg.Request) (kmsg.Response, error) {
	client := peer.Dialer{ClientID: "test"}.Client(s.Node(broker).Address)
	defer client.Close()
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	defer cancel()
	return client.Do(ctx, req)
}

// createTopic goes through broker 2, and spreads the replicas as newScenario says.
func (s *scenario) createTopic(name string, partitions int32) {
	s.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for p := range partitions {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{
			Partition: p, Replicas: []int32{1 + p%3, 1 + (p+1)%3, 1 + (p+2)%3},
		})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	resp, err := s.ask(2, req)
	s.must(err)
	s.must(kerr.ErrorForCode(resp.(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode))
}

func (s *scenario) deleteTopic(name string) {
	s.t.Helper()
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}
	resp, err := s.ask(2, req)
	s.must(err)
	s.must(kerr.ErrorForCode(resp.(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode))
}

type partitionView = kmsg.MetadataResponseTopicPartition

// view returns what one broker says of the brokers and of the loaded topic.
func (s *scenario) view(broker int32) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: &s.load.Topic}}
	resp, err := s.ask(broker, req)
	if err != nil {
		return nil, err
	}
	view := resp.(*kmsg.MetadataResponse)
	return view, kerr.ErrorForCode(view.Topics[0].ErrorCode)
}

// fetch asks one broker for the batch at an offset, and does not wait for one.
func (s *scenario) fetch(broker, partition int32, offset int64) kmsg.FetchResponseTopicPartition {
	s.t.Helper()
	view, err := s.view(broker)
	s.must(err)
	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = partition, offset, 1
	req := kmsg.NewPtrFetchRequest()
	req.Topics = []kmsg.FetchRequestTopic{{TopicID: view.Topics[0].TopicID, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	resp, err := s.ask(broker, req)
	s.must(err)
	return resp.(*kmsg.FetchResponse).Topics[0].Partitions[0]
}

// checkPartitions returns an error unless each of the brokers says that every partition is as wanted.
func (s *scenario) checkPartitions(brokers []int32, wanted func(partitionView) bool) error {
	for _, broker := range brokers {
		view, err := s.view(broker)
		if err != nil {
			return fmt.Errorf("broker %d: %w", broker, err)
		}
		for _, p := range view.Topics[0].Partitions {
			if !wanted(p) {
				return fmt.Errorf("broker %d says that partition %d has leader %d and ISR %v", broker, p.Partition, p.Leader, p.ISR)
			}
		}
	}
	return nil
}

// awaitFullISR also waits for the preferred leaders, so that the next fault hits one.
func (s *scenario) awaitFullISR() {
	s.t.Helper()
	rig.Eventually(s.t, "full ISRs under their preferred leaders", func() error {
		return s.checkPartitions(s.BrokerIDs(), func(p partitionView) bool { return len(p.ISR) == 3 && p.Leader == p.Replicas[0] })
	})
}

// checkReplaced returns an error unless the other brokers lead and replicate without this one.
func (s *scenario) checkReplaced(broker int32) error {
	return s.checkPartitions(allBut(s.BrokerIDs(), broker), func(p partitionView) bool {
		return p.Leader >= 0 && p.Leader != broker && !slices.Contains(p.ISR, broker)
	})
}

func (s *scenario) awaitReplaced(broker int32) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("broker %d to be replaced", broker), func() error { return s.checkReplaced(broker) })
}

// voterStates returns what the controllers say of themselves. One that does not answer has no role.
func (s *scenario) voterStates(controllers []int32) []wire.VoterState {
	var states []wire.VoterState
	for _, id := range controllers {
		client := peer.Dialer{ClientID: "test"}.Client(s.Node(id).Address)
		state, err := peer.Ask(s.patience(), client, wire.VoterStatus, struct{}{})
		client.Close()
		if err != nil {
			state = wire.VoterState{NodeID: id, LeaderID: -1}
		}
		states = append(states, state)
	}
	return states
}

func isActive(v wire.VoterState) bool { return v.Role == wire.RoleLeader }

// awaitActive waits until one of the controllers leads and the rest have its whole log.
func (s *scenario) awaitActive(controllers ...int32) (active wire.VoterState) {
	s.t.Helper()
	rig.Eventually(s.t, "the controllers to agree", func() error {
		states := s.voterStates(controllers)
		if i := slices.IndexFunc(states, isActive); i >= 0 {
			active = states[i]
			if !slices.ContainsFunc(states, func(v wire.VoterState) bool {
				return v.LeaderID != active.NodeID || v.LogEndOffset != active.LogEndOffset
			}) {
				return nil
			}
		}
		return fmt.Errorf("they say %+v", states)
	})
	return active
}

// freeze returns once every thread of the nodes has stopped, which is later than the signal.
func (s *scenario) freeze(ids ...int32) {
	s.t.Helper()
	s.Freeze(ids...)
	for _, id := range ids {
		rig.Eventually(s.t, "a process to freeze", func() error {
			threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", s.Process(id).Pid()))
			for _, thread := range threads {
				if status, err := os.ReadFile(thread); !strings.Contains(string(status), "(stopped)") {
					return errors.Join(fmt.Errorf("%s is not stopped", thread), err)
				}
			}
			return err
		})
	}
}

func allBut(ids []int32, one int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return id == one })
}

// An outage takes nodes out of service and brings them back.
type outage struct {
	name       string
	begin, end func(*scenario, ...int32)
}

var (
	killed  = outage{"killed", (*scenario).Kill, (*scenario).Start}
	frozen  = outage{"frozen", (*scenario).freeze, (*scenario).Thaw}
	stopped = outage{"stopped", (*scenario).Stop, (*scenario).Start}
)

func forEachOutage(t *testing.T, test func(*testing.T, outage), outages ...outage) {
	t.Parallel()
	for _, o := range outages {
		t.Run(o.name, func(t *testing.T) {
			t.Parallel()
			test(t, o)
		})
	}
}

// shortTimeouts are for tests that wait for a frozen node to be noticed.
func shortTimeouts() map[string]string {
	return map[string]string{
		"broker.session.timeout.ms":             "1500",
		"broker.heartbeat.interval.ms":          "200",
		"controller.quorum.fetch.timeout.ms":    "1000",
		"controller.quorum.election.timeout.ms": "500",
	}
}
