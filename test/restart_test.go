package test

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

func (s *scenario) everyNode() []int32 { return slices.Concat(s.BrokerIDs(), s.ControllerIDs()) }

func TestProcessesStartInAnyOrder(t *testing.T) {
	t.Parallel()
	s := &scenario{Cluster: rig.New(t, rig.Options{}), t: t}
	startOneByOne := func(ids ...int32) {
		for _, id := range ids {
			before := strings.Count(s.Log(id), "started")
			s.Start(id)
			rig.Eventually(t, "a node to start", func() error {
				if strings.Count(s.Log(id), "started") == before {
					return fmt.Errorf("node %d has not said so", id)
				}
				return nil
			})
		}
		s.AwaitBrokers(s.BrokerIDs()...)
	}
	startOneByOne(3, 2, 1, 103, 102, 101)
	s.createTopic("load", 3)
	s.startLoad("load", 3)
	// The last brokers to stop hold the most, and are the last to return.
	for _, order := range [][]int32{{1, 101, 2, 103, 102, 3}, {102, 103, 1, 2, 3, 101}} {
		s.Stop(s.everyNode()...)
		startOneByOne(order...)
		s.awaitFullISR()
		s.awaitProgress()
	}
	s.verify()
}

func TestEverythingRestartsAtOnceUnderLoad(t *testing.T) {
	terminated := outage{"terminated", (*scenario).stopAtOnce, (*scenario).Start}
	forEachOutage(t, func(t *testing.T, o outage) {
		s := newScenario(t, 6, rig.Options{Properties: map[string]string{"kontiki.shutdown.timeout.ms": "1000"}})
		for range 2 {
			o.begin(s, s.everyNode()...)
			o.end(s, s.everyNode()...)
			s.awaitProgress()
			s.awaitFullISR()
		}
		s.verify()
	}, killed, terminated)
}

// stopAtOnce sends SIGTERM as a machine that is shutting down does, in no order.
func (s *scenario) stopAtOnce(ids ...int32) {
	s.t.Helper()
	results := make(chan error, len(ids))
	for _, id := range ids {
		go func(ctx context.Context, stop func(context.Context) error) { results <- stop(ctx) }(s.patience(), s.Process(id).Stop)
	}
	for range ids {
		s.must(<-results)
	}
}

// stopInOrder leaves no controller running without a majority, of which it would rightly warn.
func (s *scenario) stopInOrder() {
	s.t.Helper()
	s.Stop(s.BrokerIDs()...)
	active := s.awaitActive(s.ControllerIDs()...).NodeID
	s.Stop(active)
	s.stopAtOnce(allBut(s.ControllerIDs(), active)...)
}

func TestHealthyNodesLogNoWarnings(t *testing.T) {
	t.Parallel()
	s := newScenario(t, 6, rig.Options{})
	s.createTopic("brief", 3)
	s.deleteTopic("brief")
	s.verify()
	s.stopInOrder()
	s.Start(s.ControllerIDs()...)
	s.Start(s.BrokerIDs()...)
	s.resumeLoad()
	s.verify()
	s.stopInOrder()
	for _, id := range s.everyNode() {
		s.AwaitLog(id, "[INFO]")
		s.wantNotLogged(id, "[WARN]")
		s.wantNotLogged(id, "[ERROR]")
	}
}

func TestR21GarbledCheckpointsAndIndexesLoseNothing(t *testing.T) {
	t.Parallel()
	for name, suffixes := range map[string][]string{
		"indexes":     {".index", ".timeindex"},
		"checkpoints": {"checkpoint", ".snapshot"},
		"all":         {".index", ".timeindex", "checkpoint", ".snapshot", ".kafka_cleanshutdown"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t, 2, rig.Options{Controllers: 1, Properties: map[string]string{
				"log.roll.ms": "100", "log.index.interval.bytes": "256",
			}})
			s.awaitSegments(3)
			before := s.verify()
			s.Stop(s.BrokerIDs()...)
			for _, id := range s.BrokerIDs() {
				s.garble(id, suffixes)
			}
			s.Start(s.BrokerIDs()...)
			s.awaitFullISR()
			// Reading from the start would not use the indexes.
			for stretch := range slices.Chunk(before.Final, 1+len(before.Final)/100) {
				s.wantFetchable(1+stretch[0].Partition, stretch[0])
			}
			s.resumeLoad()
			s.verify()
		})
	}
}

func (s *scenario) awaitSegments(count int) {
	s.t.Helper()
	rig.Eventually(s.t, "a log to roll", func() error {
		segments, err := workload.Segments(s.folder(1, 0))
		if err == nil && len(segments) < count {
			return fmt.Errorf("it has %d segments", len(segments))
		}
		return err
	})
}

// garble fills a broker's files that have these suffixes with noise, and keeps their sizes.
func (s *scenario) garble(broker int32, suffixes []string) {
	s.t.Helper()
	noise := rand.NewChaCha8([32]byte{byte(broker)})
	for _, suffix := range suffixes {
		garbled := 0
		s.must(filepath.WalkDir(s.Node(broker).DataDir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, suffix) {
				return err
			}
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			n, _ := noise.Read(content) // It never fails.
			garbled += n
			return os.WriteFile(path, content, 0o644)
		}))
		if garbled == 0 {
			s.t.Fatalf("broker %d has no bytes in any *%s", broker, suffix)
		}
	}
}

// wantFetchable requires that a fetch at the record's offset begins with the batch that holds it.
func (s *scenario) wantFetchable(broker int32, record workload.Record) {
	s.t.Helper()
	reply := s.fetch(broker, record.Partition, record.Offset)
	s.must(kerr.ErrorForCode(reply.ErrorCode))
	first, _, err := batch.Next(reply.RecordBatches)
	s.must(err)
	if record.Offset < first.BaseOffset() || record.Offset > first.LastOffset() {
		s.t.Fatalf("a fetch of %v began with the offsets %d to %d", record, first.BaseOffset(), first.LastOffset())
	}
}
