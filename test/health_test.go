package test

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func (s *scenario) viaBroker1(args ...string) rig.Result {
	s.t.Helper()
	return rig.Run(s.t, "kctl", append(args, "--bootstrap-server", s.Node(1).Address)...)
}

// awaitHealth waits for exactly these findings, each as its code, nodes and count.
func (s *scenario) awaitHealth(exitCode int, want ...string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint("the findings ", want), func() error {
		result := s.viaBroker1("cluster", "health", "--json")
		var verdict struct {
			Healthy  bool
			Findings []health.Finding
		}
		err := json.Unmarshal([]byte(result.Stdout), &verdict)
		var got []string
		for _, f := range verdict.Findings {
			got = append(got, fmt.Sprintf("%s %v %d", f.Code, f.Nodes, f.Count))
		}
		if err != nil || !slices.Equal(got, want) || result.ExitCode != exitCode || verdict.Healthy != (exitCode == 0) {
			return fmt.Errorf("got %q from %+v", got, result)
		}
		return nil
	})
}

func TestHealthNamesEachFault(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.Start(t, rig.Options{})}
	s.createTopic("orders", 5)
	s.awaitHealth(0)

	configure := func(args ...string) {
		t.Helper()
		if got := s.viaBroker1(append([]string{"config"}, args...)...); got.ExitCode != 0 {
			t.Fatalf("%+v", got)
		}
	}
	configure("set", "--cluster", "min.insync.replicas=4")
	configure("set", "--broker", "2", "leader.replication.throttled.rate=1000")
	s.awaitHealth(0, "leftover-throttle [] 1", "min-isr-above-replicas [] 1", "file-setting-overridden [1 2 3 101 102 103] 0")
	configure("set", "--cluster", "min.insync.replicas=2")
	if got := s.viaBroker1("partition", "throttle", "off"); got.ExitCode != 0 {
		t.Fatalf("%+v", got)
	}

	s.Stop(3)
	s.awaitHealth(1, "broker-fenced [3] 0", "partitions-under-replicated [3] 5")
	s.Stop(2, 103)
	s.awaitHealth(1, "voter-down [103] 0", "broker-fenced [2 3] 0", "partitions-under-min-isr [2 3] 5")
	s.Kill(101, 102)
	s.awaitHealth(1, "no-quorum [101 102 103] 0", "voter-down [101] 0", "voter-down [102] 0", "voter-down [103] 0",
		"broker-fenced [2 3] 0", "partitions-under-min-isr [2 3] 5")
	got := s.viaBroker1("cluster", "health")
	t.Log("\n" + got.Stdout)
	for _, want := range []string{"0 of 3 up, no leader", "Start controllers 101, 102, 103", "orders-0, orders-1, orders-2 and 2 more", "Bring back brokers 2, 3."} {
		if !strings.Contains(got.Stdout, want) || got.Stderr != "kctl: the cluster is not healthy: 6 problems\n" {
			t.Errorf("want %q in %+v", want, got)
		}
	}

	s.Start(2, 3, 101, 102, 103)
	s.awaitHealth(0)
}

func TestDebugBundleHoldsStateAndProfilesButNoSecret(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{Brokers: 2, Controllers: 1, Properties: map[string]string{"ssl.keystore.password": "hunter2"}})}
	s.startWatched(1)
	s.Start(2, 101)
	s.AwaitBrokers(1, 2)
	s.Stop(2)
	path := filepath.Join(t.TempDir(), "report.tar.gz")
	if got := s.viaBroker1("debug", "bundle", path, "--cpu-profile", "1s", "--timeout", "1m"); got.ExitCode != 0 {
		t.Fatalf("%+v", got)
	}
	if got := s.viaBroker1("debug", "bundle", path, "--timeout", "1m"); got.ExitCode != 1 || !strings.Contains(got.Stderr, "file exists") {
		t.Errorf("writing over a bundle: %+v", got)
	}
	const gzipped = "\x1f\x8b"
	want := map[string]string{
		"health.json": `"code": "broker-fenced"`, "survey.json": s.ClusterID, "partitions.json": s.Host,
		"broker-1/settings.txt": s.Node(1).DataDir, "controller-101/settings.txt": s.Node(101).DataDir,
		"broker-1/metrics.txt": "kontiki_ready 1", "broker-1/goroutines.txt": "internal/reactor", "broker-1/heap.pprof": gzipped, "broker-1/cpu.pprof": gzipped,
		"missing.txt": "broker-2/: connection refused\ncontroller-101/metrics and profiles: kontiki.controller.http.listener is not set",
	}
	file, err := os.Open(path)
	s.must(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	s.must(err)
	archive := tar.NewReader(unzipped)
	for header, err := archive.Next(); !errors.Is(err, io.EOF); header, err = archive.Next() {
		s.must(err)
		content, err := io.ReadAll(archive)
		s.must(err)
		name := strings.TrimPrefix(header.Name, "kontiki-bundle/")
		if text, ok := want[name]; !ok || !strings.Contains(string(content), text) || strings.Contains(string(content), "hunter2") {
			t.Errorf("%s: want %q and no secret in %.2000q", name, text, content)
		}
		delete(want, name)
	}
	if len(want) > 0 {
		t.Errorf("the bundle lacks %q", want)
	}
}
