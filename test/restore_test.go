package test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// restoreStep runs a command line of kctl as it is given, and checks its exit status and output.
func (s *scenario) restoreStep(line string, status int, patterns ...string) {
	s.t.Helper()
	s.must(s.checkRestoreStep(line, status, patterns...))
}

func (s *scenario) checkRestoreStep(line string, status int, patterns ...string) error {
	r := rig.Run(s.t, "kctl", strings.Fields(line)...)
	for _, pattern := range patterns {
		if output := r.Stdout + r.Stderr; r.ExitCode != status || !regexp.MustCompile("(?m)"+pattern).MatchString(output) {
			return fmt.Errorf("kctl %s: want status %d and %q, got %d and:\n%s", line, status, pattern, r.ExitCode, output)
		}
	}
	return nil
}

func (s *scenario) formatControllerAnew(id int32) {
	s.t.Helper()
	s.must(os.RemoveAll(s.Node(id).DataDir))
	s.restoreStep("storage format --config "+s.Node(id).ConfigFile+" --cluster-id="+s.ClusterID, 0, "Formatted")
}

// restoreControllers follows the recipe up to the start of the new controllers, and returns the start of its next command.
func (s *scenario) restoreControllers(backup string, generation int64, ids ...int32) string {
	s.t.Helper()
	for _, id := range ids {
		s.formatControllerAnew(id)
		s.restoreStep(fmt.Sprintf("metadata restore %s --config %s --generation %d --yes", backup, s.Node(id).ConfigFile, generation), 0, "is ready for generation")
	}
	s.Start(ids...)
	s.awaitActive(ids...)
	return "metadata recover --timeout 1m --bootstrap-controller " + s.Node(ids[0]).Address
}

func (s *scenario) freshProducerID(broker int32) (id int64) {
	s.t.Helper()
	rig.Eventually(s.t, "a producer ID", func() error {
		resp, err := s.ask(broker, kmsg.NewPtrInitProducerIDRequest())
		if err != nil {
			return err
		}
		id = resp.(*kmsg.InitProducerIDResponse).ProducerID
		return kerr.ErrorForCode(resp.(*kmsg.InitProducerIDResponse).ErrorCode)
	})
	return id
}

func (s *scenario) writeRestoreRecords(topic string, partition int32, acks kgo.Acks, values ...string) {
	s.t.Helper()
	client := s.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite())
	defer client.Close()
	for _, value := range values {
		// They are older than the default retention.
		record := &kgo.Record{Topic: topic, Partition: partition, Value: []byte(value), Timestamp: time.Now().AddDate(0, -1, 0)}
		s.must(client.ProduceSync(s.patience(), record).FirstErr())
	}
}

func (s *scenario) wantRestoredRecords(topic string, partition int32, want ...string) {
	s.t.Helper()
	client := s.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}),
		kgo.MetadataMinAge(50*time.Millisecond))
	defer client.Close()
	var got []string
	for ctx := s.patience(); len(got) < len(want) && ctx.Err() == nil; {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if strings.Join(got, " ") != strings.Join(want, " ") {
		s.t.Fatalf("%s-%d has %q, want %q", topic, partition, got, want)
	}
}

func (s *scenario) eventuallyOnBrokers(line, pattern string) {
	s.t.Helper()
	rig.Eventually(s.t, "kctl "+line, func() error { return s.checkRestoreStep(line+" --bootstrap-server "+s.Node(2).Address, 0, pattern) })
}

func TestRestoreALostQuorumFromAnOldBackupUnderLoad(t *testing.T) {
	t.Parallel()
	properties := map[string]string{"offsets.topic.num.partitions": "2", "log.retention.check.interval.ms": "20", "broker.session.timeout.ms": "60000"}
	s := &scenario{Cluster: rig.New(t, rig.Options{Brokers: 4, Properties: properties}), t: t}
	s.Start(101, 102, 103, 1, 2, 3)
	s.AwaitBrokers(1, 2, 3)
	s.createTopic("load", 3)
	s.createTopic("deleted", 1)
	s.createTopic("recreated", 1)
	s.createTopic("grown", 1)
	s.writeRestoreRecords("recreated", 0, kgo.AllISRAcks(), "first life")
	s.startLoad("load", 3)
	backup := filepath.Join(t.TempDir(), "kontiki.backup")
	s.eventuallyOnBrokers("node maintenance begin 3", "safe to stop")
	s.kctlOnBrokers("metadata backup "+backup, 0, ` 1,2,3 +4 +6$`)
	s.kctlOnBrokers("node abandon 3 --yes", 0, "")

	// The backup knows none of this: a broker, an election, a move, topics, producers and a group.
	s.Start(4)
	s.AwaitBrokers(1, 2, 3, 4)
	s.Stop(1)
	s.awaitProgress()
	s.Start(1)
	s.AwaitBrokers(1, 2, 3, 4)
	s.kctlOnBrokers("partition reassign --topic load:0 --replicas 4,2,3 --yes", 0, "Started 1 move")
	s.kctlOnBrokers("partition moves --wait", 0, "No move is under way")
	s.awaitFolders(1, 2)
	s.deleteTopic("deleted")
	s.deleteTopic("recreated")
	s.createTopic("recreated", 1)
	s.kctlOnBrokers("config set --topic recreated retention.ms=-1", 0, "")
	s.kctlOnBrokers("topic create archive --partitions 1 --replication-factor 3 --config retention.ms=-1", 0, "")
	s.kctlOnBrokers("config set --topic grown retention.ms=-1", 0, "")
	s.kctlOnBrokers("topic alter grown --partitions 2", 0, "")
	s.writeRestoreRecords("recreated", 0, kgo.AllISRAcks(), "second life")
	s.writeRestoreRecords("archive", 0, kgo.AllISRAcks(), "old", "gold")
	s.writeRestoreRecords("grown", 1, kgo.AllISRAcks(), "new partition")
	s.eventuallyOnBrokers("group reset-offsets readers --topic archive --to-offset 1 --yes", "archive")
	s.pauseLoad()
	s.resumeLoad()
	s.awaitFullISR()
	unusedProducer := s.freshProducerID(4)
	before, err := s.view(2)
	s.must(err)
	for _, id := range s.BrokerIDs() {
		rig.Eventually(t, "the deletion to reach every disk", func() error {
			if _, err := os.Stat(filepath.Join(s.Node(id).DataDir, "deleted-0")); err == nil {
				return errors.New("deleted-0 is still there")
			}
			return nil
		})
	}

	// Brokers 1, 2 and 4 serve on, and 3 crashes. Controller 103 survives with its disk.
	s.awaitActive(101, 102, 103)
	s.Kill(101, 102, 103)
	s.awaitProgress()
	s.eventuallyOnBrokers("metadata backup "+backup+".new --from-node "+s.Node(2).Address, ` 1,2,3,4 +5 +9$`)
	s.Kill(3)
	s.Start(103, 3)
	s.restoreStep("metadata restore "+backup, 0, regexp.QuoteMeta(s.ClusterID), "The backup is sound")
	recoverLine := s.restoreControllers(backup, time.Now().Unix(), 101, 102)
	s.AwaitLog(103, "is of generation")
	rig.Eventually(t, "the restore to show as pending", func() error {
		return s.checkRestoreStep("cluster health --bootstrap-controller "+s.Node(101).Address, 1, "kctl metadata recover")
	})
	s.restoreStep(recoverLine+" --broker 1,2,3,4", 0, "Nothing was changed", `^__consumer_offsets +2 +adopted`, `^archive +1 +adopted`,
		`^deleted +1 +dropped`, `^grown +1 +grown`, `^load +1 +moved`, `^recreated +1 +adopted`, `^recreated +1 +superseded`)

	// The next controller to lead has to be told of the logs again.
	active := s.awaitActive(101, 102).NodeID
	s.Kill(active)
	s.Start(active)
	s.awaitActive(101, 102)
	s.restoreStep(recoverLine+" --broker 1,2,3,4 --yes", 0, "is finished")
	s.restoreStep("node list --bootstrap-controller "+s.Node(101).Address, 0, `^1 .* up `, `^2 .* up `, `^3 .* up `, `^4 .* up `)
	s.AwaitBrokers(s.BrokerIDs()...)
	s.awaitProgress()

	after, err := s.view(2)
	s.must(err)
	for i, p := range after.Topics[0].Partitions {
		if was := before.Topics[0].Partitions[i]; p.LeaderEpoch <= was.LeaderEpoch+1000 || len(p.Replicas) != 3 {
			t.Errorf("partition %d went from %+v to %+v", i, was, p)
		}
	}
	if id := s.freshProducerID(1); id <= unusedProducer+1000 {
		t.Errorf("producer ID %d may have been handed out before the restore, as %d was", id, unusedProducer)
	}
	s.eventuallyOnBrokers("group describe readers", `archive +0 +1 +2 `)

	// The survivor is told by a broker, and comes back as an empty voter.
	s.Stop(1)
	s.StartWith(1, "controller.quorum.voters=103@"+s.Node(103).Address+",101@"+s.Node(101).Address+",102@"+s.Node(102).Address)
	s.AwaitBrokers(s.BrokerIDs()...)
	s.AwaitLog(103, "the cluster was restored as generation")
	<-s.Process(103).Done()
	s.formatControllerAnew(103)
	s.Start(103)
	s.awaitActive(101, 102, 103)

	// Retention has passed over every topic by the time that it has trimmed a confirmed one.
	s.wantRestoredRecords("recreated", 0, "second life")
	s.kctlOnBrokers("metadata confirm", 0, `^archive +\(the defaults\)`)
	s.kctlOnBrokers("metadata confirm recreated --yes", 0, "Confirmed 1 topic")
	s.eventuallyOnBrokers("topic describe recreated --json", `"startOffset":1,`)
	s.wantRestoredRecords("archive", 0, "old", "gold")
	s.wantRestoredRecords("grown", 1, "new partition")
	s.kctlOnBrokers("config set --topic archive retention.ms=-1", 0, "")
	s.kctlOnBrokers("metadata confirm --all --yes", 0, "Confirmed 3 topics")
	s.kctlOnBrokers("metadata backup "+backup, 0, ` 1,2,3,4 +5 +9$`)
	s.kctlOnBrokers("metadata log --topic archive", 0, "topic archive had its settings confirmed")

	s.pauseLoad()
	s.resumeLoad()
	s.pauseLoad()
	s.awaitFullISR()
	history, err := s.load.ReadBack(s.patience())
	s.must(err)
	if faults := workload.Check(history); len(faults) > 0 {
		t.Fatalf("%d faults in %d writes, first of all: %v", len(faults), len(history.Writes), faults[:min(10, len(faults))])
	}
	s.must(workload.CompareReplicas(s.folder(4, 0), s.folder(2, 0), s.folder(3, 0)))
	for _, id := range s.BrokerIDs() {
		s.wantNotLogged(id, "dropping committed records")
		s.wantNotLogged(id, "not assigned to this broker")
	}
	s.eventuallyOnBrokers("cluster health", "The cluster is healthy")
}

func TestRestoreKeepsWhatALateBrokerAloneHolds(t *testing.T) {
	t.Parallel()
	properties := shortTimeouts()
	properties["min.insync.replicas"], properties["log.retention.ms"] = "1", "-1"
	s := &scenario{Cluster: rig.Start(t, rig.Options{Controllers: 1, Properties: properties}), t: t}
	s.createTopic("shared", 1)
	s.writeRestoreRecords("shared", 0, kgo.AllISRAcks(), "on all")
	backup := filepath.Join(t.TempDir(), "kontiki.backup")
	s.kctlOnBrokers("metadata backup "+backup, 0, ` 1,2,3 +1 +1$`)
	s.createTopic("solo", 1)
	s.kctlOnBrokers("partition reassign --topic solo:0 --replicas 1 --change-replication-factor --yes", 0, "Started 1 move")
	s.kctlOnBrokers("partition moves --wait", 0, "No move is under way")
	s.writeRestoreRecords("solo", 0, kgo.AllISRAcks(), "only here")
	for _, id := range []int32{2, 3} {
		rig.Eventually(t, "the move to reach every disk", func() error {
			if _, err := os.Stat(filepath.Join(s.Node(id).DataDir, "solo-0")); err == nil {
				return errors.New("solo-0 is still there")
			}
			return nil
		})
	}
	s.eventuallyOnBrokers("topic describe shared --json", `"isr":\[\d,\d,\d\]`)
	s.Stop(2, 3)
	s.writeRestoreRecords("shared", 0, kgo.AllISRAcks(), "on the late one")
	s.Stop(1)
	s.Kill(101)

	generation := time.Now().Unix()
	recoverLine := s.restoreControllers(backup, generation, 101)
	s.Start(2, 3)
	s.AwaitLog(3, "has reported its logs")
	s.Stop(3)
	s.Start(3)
	s.restoreStep(recoverLine+" --broker 2,3 --yes", 0, `^Absent: 1 broker`, `^shared +1 +incomplete`)
	s.AwaitBrokers(2, 3)
	s.writeRestoreRecords("shared", 0, kgo.AllISRAcks(), "after")

	s.Start(1)
	s.AwaitLog(1, "set aside records from before the restore")
	s.wantRestoredRecords("solo", 0, "only here")
	s.wantRestoredRecords("shared", 0, "on all", "after")
	saved, err := filepath.Glob(filepath.Join(s.Node(1).DataDir, "shared-0.*-stray", "*.log"))
	if err != nil || len(saved) != 1 {
		t.Fatalf("set aside %v, %v", saved, err)
	}
	s.restoreStep("log dump "+saved[0], 0, "on the late one")

	// The same backup serves again, under a later number.
	unused := s.freshProducerID(2)
	s.Kill(101)
	s.restoreStep(s.restoreControllers(backup, generation+1, 101)+" --broker 1,2,3 --yes", 0, "generation "+strconv.FormatInt(generation+1, 10)+" is finished")
	s.AwaitBrokers(1, 2, 3)
	s.wantRestoredRecords("solo", 0, "only here")
	s.wantRestoredRecords("shared", 0, "on all", "after")
	if id := s.freshProducerID(2); id <= unused+1000 {
		t.Errorf("producer ID %d may have been handed out after the first restore, as %d was", id, unused)
	}
}
