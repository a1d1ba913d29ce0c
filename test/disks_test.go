package test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// twoDiskScenario is a scenario in which broker 1 has a second log directory.
type twoDiskScenario struct {
	*scenario
	first, second string
}

func newTwoDiskScenario(t *testing.T, properties map[string]string) twoDiskScenario {
	t.Helper()
	properties["replica.high.watermark.checkpoint.interval.ms"] = "100"
	s := twoDiskScenario{scenario: &scenario{t: t, Cluster: rig.New(t, rig.Options{Controllers: 1, Properties: unshaken(properties)})}}
	s.first, s.second = s.Node(1).DataDir, s.Node(1).DataDir+"2"
	file, err := os.ReadFile(s.Node(1).ConfigFile)
	s.must(err)
	s.must(os.WriteFile(s.Node(1).ConfigFile, []byte(strings.Replace(string(file), s.first, s.first+","+s.second, 1)), 0o644))
	s.formatSecondDisk()
	s.Start(101, 1, 2, 3)
	s.AwaitBrokers(1, 2, 3)
	return s
}

func (s twoDiskScenario) formatSecondDisk() {
	s.t.Helper()
	if info := rig.Run(s.t, "kctl", "storage", "info", "--config", s.Node(1).ConfigFile); !strings.Contains(info.Stdout, s.ClusterID) {
		s.t.Fatalf("looking for the cluster ID: %+v", info)
	}
	got := rig.Run(s.t, "kctl", "storage", "format", "--config", s.Node(1).ConfigFile, "--cluster-id", s.ClusterID, "--ignore-formatted")
	if got.ExitCode != 0 || !strings.Contains(got.Stdout, s.second) {
		s.t.Fatalf("formatting: %+v", got)
	}
}

// detach is what an unmount looks like, and works the same for root.
func (s twoDiskScenario) detach(dir string) {
	s.t.Helper()
	s.must(os.Rename(dir, dir+".detached"))
	s.must(os.Mkdir(dir, 0o755))
}

func (s twoDiskScenario) restartBroker1() {
	s.t.Helper()
	s.Stop(1)
	s.Start(1)
	s.AwaitBrokers(1, 2, 3)
}

// awaitOutput repeats a kctl command, through broker 2, until it prints a pattern.
func (s twoDiskScenario) awaitOutput(line, pattern string) {
	s.t.Helper()
	rig.Eventually(s.t, "kctl "+line+" to print "+pattern, func() error {
		got := rig.Run(s.t, "kctl", append(strings.Fields(line), "--bootstrap-server", s.Node(2).Address)...)
		if !regexp.MustCompile(pattern).MatchString(got.Stdout) {
			return fmt.Errorf("%+v", got)
		}
		return nil
	})
}

// awaitOddPartitionsOffline waits for the loss of the second disk to show, and for nothing else to.
func (s twoDiskScenario) awaitOddPartitionsOffline() {
	s.t.Helper()
	rig.Eventually(s.t, "the second disk's replicas to be offline", func() error {
		return s.checkPartitions(s.BrokerIDs(), func(p partitionView) bool {
			if p.Partition%2 == 0 {
				return len(p.ISR) == 3 && p.Leader == p.Replicas[0] && len(p.OfflineReplicas) == 0
			}
			return p.Leader > 1 && !slices.Contains(p.ISR, 1) && slices.Equal(p.OfflineReplicas, []int32{1})
		})
	})
	s.awaitProgress()
	if code := s.fetch(1, 3, 0).ErrorCode; code != kerr.KafkaStorageError.Code {
		s.t.Errorf("a fetch from the failed disk got %v", kerr.ErrorForCode(code))
	}
	s.awaitHealth(1, "log-dir-offline [1] 0", "partitions-under-replicated [1] 2")
	s.kctlOnBrokers("disk list --broker 1", 0, `^1 +\S+ +online +2 +0 .*\n1 +`+regexp.QuoteMeta(s.second)+` +offline `)
}

func TestR20ADiskFailsUnderLoadAndIsReplaced(t *testing.T) {
	t.Parallel()
	s := newTwoDiskScenario(t, map[string]string{})
	s.createTopic("load", 4)
	s.startLoad("load", 4)
	toSecond := "disk move --broker 1 --wait --to " + s.second
	s.kctlOnBrokers("disk move --broker 1 --wait --topic load:0,2 --to "+s.first, 0, "^Broker 1 has 2 chosen replicas in ")
	s.kctlOnBrokers(toSecond+" --topic load:1,3", 0, "^Broker 1 has 2 chosen replicas in ")
	s.awaitFullISR()

	s.detach(s.second)
	s.awaitOddPartitionsOffline()
	s.kctlOnBrokers("node check-stop 2", 1, "load-1 would have 1 in sync, and its minimum is 2; 1 has it on a failed disk")
	s.kctlOnBrokers(toSecond+" --topic load:0", 1, "is offline")
	s.restartBroker1()
	s.awaitOddPartitionsOffline()

	s.kctlOnBrokers("node maintenance begin 1", 0, "in maintenance and safe to stop")
	s.Stop(1)
	s.formatSecondDisk()
	s.Start(1)
	s.kctlOnBrokers("node maintenance end 1", 0, "back in service")
	s.awaitHealth(0)
	s.kctlOnBrokers("disk list --broker 1", 0, `^1 +\S+ +online +2 +0 .*\n1 +\S+ +online +2 +0 `)
	s.awaitProgress()

	// A move that is under way outlives the broker's process.
	const rate = "replica.alter.log.dirs.io.max.bytes.per.second"
	s.kctlOnBrokers("config set --broker 1 "+rate+"=0", 0, "")
	empty := "disk move --broker 1 --from " + s.second + " --to " + s.first
	s.kctlOnBrokers(empty, 0, "^Broker 1 (is moving|has) 2 ")
	s.Kill(1)
	s.Start(1)
	s.AwaitBrokers(1, 2, 3)
	s.kctlOnBrokers("config unset --broker 1 "+rate, 0, "")
	s.awaitOutput("disk list --broker 1", `online +4 +0 .*\n.*online +0 +0 `)
	s.awaitProgress()
	s.verify()
}

func TestASoleReplicaOnAReplacedDiskStartsEmptyOnlyOnRequest(t *testing.T) {
	t.Parallel()
	s := newTwoDiskScenario(t, map[string]string{})
	s.createTopic("lone", 1)
	s.awaitOutput("disk list --per-replica --broker 1", "lone")
	s.kctlOnBrokers("partition reassign -t lone --replicas 1 --change-replication-factor --yes", 0, "")
	s.kctlOnBrokers("disk move --broker 1 --wait --topic lone --to "+s.second, 0, "has 1 chosen replica")
	s.kctlOnBrokers("disk move --broker 1 --topic lone:4 --to "+s.second, 1, "broker 1 has no replica of lone-4")
	s.kctlOnBrokers("disk move --broker 1 --topic lone --to /nowhere", 1, `"/nowhere" is not a log directory of that broker, which has /`)
	s.kctlOnBrokers("disk list --broker 9", 1, "broker 9 is not registered")
	s.kctlOnBrokers("disk list --per-replica --broker 1", 0, `^1 +`+regexp.QuoteMeta(s.second)+` +lone +0 `)

	s.detach(s.second)
	s.awaitHealth(1, "log-dir-offline [1] 0", "partitions-offline [1] 1", "single-replica [] 1", "min-isr-above-replicas [] 1")
	s.awaitOutput("partition revive --topic lone", "Offline: lone")
	s.kctlOnBrokers("partition revive --topic lone --yes", 1, "has no replica on a broker that runs and a disk that works")
	s.formatSecondDisk()
	s.restartBroker1()
	s.AwaitLog(1, "has no log, and starts again empty")
	s.awaitHealth(1, "partitions-offline [1] 1", "single-replica [] 1", "min-isr-above-replicas [] 1")
	s.kctlOnBrokers("partition revive --topic lone", 0, `^Offline: lone.*\n.*pass --yes`)
	s.kctlOnBrokers("partition revive --topic lone --yes", 0, "^Revived lone")
	s.awaitHealth(0, "single-replica [] 1", "min-isr-above-replicas [] 1")
}

func TestR20ABrokerStopsIfItCannotGoOnWithoutADisk(t *testing.T) {
	t.Parallel()
	s := newTwoDiskScenario(t, map[string]string{"log.dir.failure.timeout.ms": "200"})
	s.Kill(101)
	s.detach(s.second)
	s.detach(s.Node(2).DataDir)
	for id, reason := range map[int32]string{1: "no controller has confirmed that within log.dir.failure.timeout.ms", 2: "no other is left"} {
		s.AwaitLog(id, reason)
		select {
		case <-s.Process(id).Done():
		case <-s.patience().Done():
			t.Fatalf("broker %d still runs", id)
		}
	}
}
