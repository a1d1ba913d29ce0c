package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// earlierRelease makes a node stand in for a release without the consumer protocol.
const earlierRelease = "kontiki.feature.max.levels=group.version=0"

func (s *scenario) wantGroupVersion(level int16, heldBackBy ...string) {
	s.t.Helper()
	rig.Eventually(s.t, "the feature levels", func() error {
		var state wire.Features
		s.must(json.Unmarshal([]byte(s.operate(0, "feature list --json")), &state))
		f := state.Features[slices.IndexFunc(state.Features, func(f wire.Feature) bool { return f.Name == "group.version" })]
		if f.Level != level || !slices.Equal(f.HeldBackBy, heldBackBy) || len(state.SilentControllers) > 0 {
			return fmt.Errorf("they are %+v", state)
		}
		return nil
	})
}

// awaitConsumerProtocol waits until both of its requests are served, or both refused.
func (s *scenario) awaitConsumerProtocol(served bool) {
	s.t.Helper()
	rig.Eventually(s.t, "the consumer protocol to follow its level", func() error {
		beat, beatErr := s.ask(3, &kmsg.ConsumerGroupHeartbeatRequest{Group: "g", MemberID: "m", MemberEpoch: 5})
		described, err := s.ask(3, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}})
		s.must(errors.Join(beatErr, err))
		for _, code := range []int16{beat.(*kmsg.ConsumerGroupHeartbeatResponse).ErrorCode, described.(*kmsg.ConsumerGroupDescribeResponse).Groups[0].ErrorCode} {
			if served == (code == kerr.UnsupportedVersion.Code) {
				return fmt.Errorf("the answer has code %d", code)
			}
		}
		return nil
	})
}

// raiseLevels outlasts a loaded machine, on which a live controller may miss its second to answer.
func (s *scenario) raiseLevels(flags, text string) {
	s.t.Helper()
	rig.Eventually(s.t, "the upgrade", func() error {
		result := rig.Run(s.t, "kctl", strings.Fields("feature upgrade "+flags+" --timeout "+rig.Patience.String()+" -b "+s.Node(1).Address)...)
		if strings.Contains(result.Stderr, "does not answer") {
			return errors.New(result.Stderr)
		}
		s.wantOutcome(result, 0, text)
		return nil
	})
}

func (s *scenario) wantRefusedAtItsLevel(id int32) {
	s.t.Helper()
	s.StartWith(id, earlierRelease)
	select {
	case <-s.Process(id).Done():
	case <-s.patience().Done():
		s.t.Fatalf("node %d runs below the cluster's level", id)
	}
	s.AwaitLog(id, "the cluster has group.version at level 1, and this node supports only 0: raise or remove the cap")
}

func TestUpgradeWithTwoReleasesSideBySide(t *testing.T) {
	t.Parallel()
	s := &scenario{Cluster: rig.New(t, rig.Options{Properties: unshaken(map[string]string{})}), t: t}
	// The first majority includes the capped voter, whichever of the two leads.
	s.StartWith(102, earlierRelease)
	s.Start(101)
	s.awaitActive(101, 102)
	s.StartWith(2, earlierRelease)
	s.Start(103, 1, 3)
	s.AwaitBrokers(s.BrokerIDs()...)
	s.createTopic("load", 3)
	s.startLoad("load", 3)
	s.wantGroupVersion(0, "broker 2", "controller 102")
	s.awaitConsumerProtocol(false)
	s.operate(1, "feature upgrade --all", "Invalid update version 1 for feature group.version", "broker 2 supports only 0")

	s.operate(0, "feature list", "HELD-BACK-BY", "broker 2")
	active := s.awaitActive(s.ControllerIDs()...).NodeID
	roll := s.startRoll()
	for _, id := range slices.Concat(allBut(s.ControllerIDs(), active), []int32{active}, s.BrokerIDs()) {
		roll.restart(id)
	}
	roll.wantEnd(0, "The roll is complete")
	s.wantGroupVersion(0)
	s.raiseLevels("--all --dry-run", "group.version can go from 0 to 1.")
	s.wantGroupVersion(0)
	s.raiseLevels("--all", "group.version went from 0 to 1.")
	s.awaitConsumerProtocol(true)
	s.awaitProgress()

	s.Stop(2, 102)
	s.wantRefusedAtItsLevel(2)
	s.wantRefusedAtItsLevel(102)
	s.operate(0, "feature downgrade group.version=0", "pass --yes")
	s.awaitConsumerProtocol(true)
	s.operate(0, "feature downgrade group.version=0 --yes", "group.version went from 1 to 0.")
	s.awaitConsumerProtocol(false)
	// These two replay the level that they lack, and must get past it.
	s.StartWith(2, earlierRelease)
	s.StartWith(102, earlierRelease)
	s.awaitActive(s.ControllerIDs()...)
	s.awaitFullISR()
	s.wantGroupVersion(0, "broker 2", "controller 102")
	s.awaitProgress()
	s.verify()
}

func TestFormatChoosesTheFirstLevels(t *testing.T) {
	t.Parallel()
	s := &scenario{Cluster: rig.New(t, rig.Options{Controllers: 1, Brokers: 1}), t: t}
	s.must(os.RemoveAll(s.Node(101).DataDir))
	format := func(flags string) rig.Result {
		return rig.Run(t, "kctl", append([]string{"storage", "format", "-c", s.Node(101).ConfigFile, "--cluster-id=" + s.ClusterID}, strings.Fields(flags)...)...)
	}
	s.wantOutcome(format("--feature group.version=2"), 1, "cannot start at level 2: this node supports 0 to 1")
	s.wantOutcome(format("--feature share.version=1"), 1, `there is no feature "share.version"`)
	s.wantOutcome(format("--release-version 3.9"), 1, "want 4.4 or 4.4-IV2")
	s.wantOutcome(format("--release-version 4.4-iv2 --feature group.version=0"), 0, "Formatted")
	s.Start(101)
	s.awaitActive(101)
	s.wantGroupVersion(0)
	s.operate(0, "feature upgrade group.version=1", "went from 0 to 1")
	s.operate(0, "feature upgrade --all", "No level needs to change.")
	s.Stop(101)
	s.wantRefusedAtItsLevel(101)
	s.Start(101)
	s.awaitActive(101)
	s.wantGroupVersion(1)
}

func TestMetadataLogOutlivesTheControllers(t *testing.T) {
	t.Parallel()
	// Snapshots after every few entries leave a restarted controller little to replay.
	s := newScenario(t, 3, rig.Options{Properties: unshaken(map[string]string{"metadata.log.max.record.bytes.between.snapshots": "500"})})
	s.awaitFullISR()
	s.Stop(1)
	s.awaitReplaced(1)
	s.operate(0, "metadata log --topic load --partition 0 --node 1 --since 1h --limit 0",
		"topic load: created with 3 partitions of 3 replicas", "controlled shutdown of broker 1\n    broker 1 began to shut down\n    load-0: leader moved from 1 to ")
	s.operate(0, "metadata log --topic absent", "No change matches; the log goes back to 2")
	s.operate(1, "metadata log --partition 0", "give the topic's name")
	s.operate(1, "metadata log --since 2026-03-01T09:00", "a time and a zone")
	read := func() []string {
		var page history.Page
		s.must(json.Unmarshal([]byte(s.operate(0, "metadata log --limit 0 --json")), &page))
		var events []string
		for _, e := range page.Events {
			events = append(events, fmt.Sprint(e))
		}
		return events
	}
	before := read()
	if !strings.Contains(before[0], "cluster "+s.ClusterID+" was founded") {
		t.Errorf("the log begins with %s", before[0])
	}
	active := s.awaitActive(s.ControllerIDs()...).NodeID
	for _, outage := range []func(){
		func() { s.Kill(active); s.awaitActive(allBut(s.ControllerIDs(), active)...) },
		func() {
			s.Kill(allBut(s.ControllerIDs(), active)...)
			s.Start(s.ControllerIDs()...)
			s.awaitActive(s.ControllerIDs()...)
		},
	} {
		outage()
		if after := read(); len(after) < len(before) || !slices.Equal(after[:len(before)], before) {
			t.Fatalf("the log was:\n%s\nand is:\n%s", strings.Join(before, "\n"), strings.Join(after, "\n"))
		}
	}
}
