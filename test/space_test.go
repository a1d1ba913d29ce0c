package test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// awaitEmptyFolders waits until a broker's folders of a topic hold no record.
func (s *scenario) awaitEmptyFolders(broker int32, topic string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("broker %d to free the space of %s", broker, topic), func() error {
		folders, err := filepath.Glob(filepath.Join(s.Node(broker).DataDir, topic+"-*"))
		for _, folder := range folders {
			if data, err := workload.ReadLog(folder); err != nil || len(data) > 0 {
				return errors.Join(fmt.Errorf("%s holds %d bytes", folder, len(data)), err)
			}
		}
		return err
	})
}

// holdUpRecovery gives a stopped broker a last folder that it cannot get past until the result is called.
func (s *scenario) holdUpRecovery(broker int32) (release func()) {
	s.t.Helper()
	path := filepath.Join(s.Node(broker).DataDir, "zzz-0", "partition.metadata")
	s.must(errors.Join(os.Mkdir(filepath.Dir(path), 0o755), syscall.Mkfifo(path, 0o600)))
	return func() {
		s.t.Helper()
		rig.Eventually(s.t, "recovery to wait for the pipe", func() error {
			pipe, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			if err != nil {
				return err
			}
			return pipe.Close()
		})
	}
}

// It follows "A disk is full" in docs/operations.md. A reserve that is larger than any
// disk makes one broker's full, whatever else writes to this machine's.
func TestAFullDiskRefusesWritesServesTheRestAndRecovers(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{Controllers: 1, Properties: map[string]string{
		"replica.lag.time.max.ms": "1500", "offsets.topic.num.partitions": "3", "group.initial.rebalance.delay.ms": "0",
	}})}
	s.Start(101, 1, 2)
	s.StartWith(3, s.httpSetting(3))
	s.AwaitBrokers(1, 2, 3)
	kctl := func(line string) string {
		t.Helper()
		got := s.viaBroker1(append(strings.Fields(line), "--timeout", "1m")...)
		if got.ExitCode != 0 {
			t.Fatalf("kctl %s: %+v", line, got)
		}
		return got.Stdout
	}
	spare := []string{"clicks", "audit", "scratch"}
	for _, topic := range append(spare, "load") {
		s.createTopic(topic, 3)
	}
	client := s.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	yesterday := time.Now().Add(-24 * time.Hour)
	for _, topic := range spare {
		for partition := range int32(3) {
			s.must(client.ProduceSync(s.patience(), &kgo.Record{Topic: topic, Partition: partition, Value: []byte("old"), Timestamp: yesterday}).FirstErr())
		}
	}
	s.startLoad("load", 3)
	s.awaitFullISR()

	kctl("config set --broker 3 kontiki.disk.reserve.bytes=1000000000000000000")
	s.awaitSamples(samples{"kontiki_disk_full": 1}, 3)
	if _, err := s.load.WriteOnce(s.patience(), s.Node(3).Address, 2, -1); !errors.Is(err, kerr.KafkaStorageError) && !errors.Is(err, kerr.NotEnoughReplicas) {
		t.Fatalf("a write to the full broker gave %v", err)
	}
	rig.Eventually(t, "the other leaders to go on without the full follower", func() error {
		return s.checkPartitions([]int32{1}, func(p partitionView) bool { return p.Leader == 3 || !slices.Contains(p.ISR, 3) })
	})
	if got := s.viaBroker1("cluster", "health", "--timeout", "1m"); got.ExitCode != 1 || !strings.Contains(got.Stdout, "Disk full: "+s.Node(3).DataDir) {
		t.Errorf("health: %+v", got)
	}
	if got := kctl("consume audit --group billing --to-end"); got != "old\nold\nold\n" {
		t.Errorf("a group read %q", got)
	}
	if got := kctl("consume audit --group billing --to-end"); got != "" {
		t.Errorf("after its commit, the group read %q", got)
	}

	kctl("config set --topic clicks retention.ms=3600000")
	kctl("topic trim audit --to-end --yes")
	kctl("topic delete scratch --yes")
	for _, topic := range spare {
		s.awaitEmptyFolders(3, topic)
	}
	if n := strings.Count(s.Log(3), "disk full"); n != 1 {
		t.Errorf("the broker logged its full disk %d times:\n%s", n, s.Log(3))
	}

	s.Kill(3)
	release := s.holdUpRecovery(3)
	s.StartWith(3, s.httpSetting(3))
	s.awaitHTTP(3, "/readyz", http.StatusServiceUnavailable, " logs done, ")
	s.awaitSamples(samples{"kontiki_recovery_remaining_logs": 1}, 3)
	release()
	s.awaitHTTP(3, "/readyz", http.StatusOK, "ready")
	s.awaitSamples(samples{"kontiki_disk_full": 1, "kontiki_recovery_remaining_logs": 0}, 3)

	kctl("config set --broker 3 kontiki.disk.reserve.bytes=33554432")
	s.awaitSamples(samples{"kontiki_disk_full": 0}, 3)
	s.AwaitLog(3, "accepting writes again")
	kctl("config unset --broker 3 kontiki.disk.reserve.bytes")
	s.awaitProgress()
	s.verify()
	s.awaitHealth(0)
}
