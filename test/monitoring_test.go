package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

func (s *scenario) httpAddress(id int32) string {
	return net.JoinHostPort(s.Host, strconv.Itoa(9400+int(id)))
}

func (s *scenario) httpSetting(id int32) string {
	return config.HTTPListenerOf(s.Node(id).Role).Name + "=" + s.httpAddress(id)
}

func (s *scenario) startWatched(ids ...int32) {
	for _, id := range ids {
		s.StartWith(id, s.httpSetting(id), "kontiki.log.format=json")
	}
}

func (s *scenario) httpGet(id int32, path string) (status int, body string, err error) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: rig.Patience}
	resp, err := client.Get("http://" + s.httpAddress(id) + path)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(content), err
}

func (s *scenario) awaitHTTP(id int32, path string, status int, text string) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("%s of node %d to say %d %q", path, id, status, text), func() error {
		if got, body, err := s.httpGet(id, path); err != nil || got != status || !strings.Contains(body, text) {
			return errors.Join(fmt.Errorf("it says %d %q", got, body), err)
		}
		return nil
	})
}

// samples sums each series over some nodes, and each metric over its series.
type samples map[string]float64

func (s *scenario) scrape(ids ...int32) samples {
	s.t.Helper()
	sums := samples{}
	for _, id := range ids {
		_, body, err := s.httpGet(id, "/metrics")
		s.must(err)
		for line := range strings.Lines(body) {
			if line[0] == '#' {
				continue
			}
			cut := strings.LastIndexByte(line, ' ')
			value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
			s.must(err)
			sums[line[:cut]] += value
			if name, _, labelled := strings.Cut(line[:cut], "{"); labelled {
				sums[name] += value
			}
		}
	}
	return sums
}

func (s *scenario) awaitSamples(want samples, ids ...int32) (got samples) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint("the metrics of nodes ", ids), func() (err error) {
		got = s.scrape(ids...)
		for series, value := range want {
			if is, served := got[series]; !served || is != value {
				err = errors.Join(err, fmt.Errorf("%s is %v (served: %t), want %v", series, is, served, value))
			}
		}
		return err
	})
	return got
}

func TestMetricsFollowWhatHappens(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{Properties: map[string]string{
		"offsets.topic.num.partitions": "1", "log.cleaner.backoff.ms": "20",
	}})}
	all := s.everyNode()
	s.startWatched(all...)
	s.AwaitBrokers(1, 2, 3)
	client := s.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
	admin := kadm.NewClient(client)
	s.createTopic("orders", 3)
	var commits kadm.Offsets
	for i := range int32(30) {
		s.must(client.ProduceSync(s.patience(), &kgo.Record{Topic: "orders", Partition: i % 3, Value: []byte("anchor")}).FirstErr())
		commits.Add(kadm.Offset{Topic: "orders", Partition: i % 3, At: int64(1 + i%3), LeaderEpoch: -1})
	}
	s.must(admin.CommitAllOffsets(s.patience(), "bill\xff\"\n", commits))
	s.load = &workload.Load{Options: workload.Options{Topic: "orders"}}
	s.awaitFullISR()
	for i := range int32(6) {
		s.fetch(1+i%3, i%3, int64(i)) // One batch each.
	}
	if _, err := admin.CreateTopic(s.patience(), 1, 1, nil, "orders"); err == nil {
		t.Fatal("created a topic twice")
	}

	const batchBytes = 61 + 13 // A header, and a record with six bytes of value.
	const stored = 30 * batchBytes
	const lag = `kontiki_group_lag_records{group="\"bill\\xff\\\"\\n\"",topic="orders"}`
	got := s.awaitSamples(samples{
		`kontiki_topic_received_records_total{topic="orders"}`: 30,
		`kontiki_topic_received_bytes_total{topic="orders"}`:   stored,
		`kontiki_topic_sent_bytes_total{topic="orders"}`:       6 * batchBytes,
		`kontiki_topic_size_bytes{topic="orders"}`:             3 * stored,
		lag: 30 - (1 + 2 + 3),

		`kontiki_request_errors_total{api="CreateTopics",error="TOPIC_ALREADY_EXISTS"}`: 1,

		"kontiki_ready": 6, "kontiki_controller_active": 1, "kontiki_active_brokers": 3, "kontiki_fenced_brokers": 0,
		"kontiki_partitions": 4, "kontiki_leaders": 4, "kontiki_replicas": 12, "kontiki_under_replicated_partitions": 0, "kontiki_raft_lag_entries": 0,
	}, all...)
	produces := got[`kontiki_requests_total{api="Produce"}`]
	if copied := got["kontiki_replication_received_bytes_total"]; produces < 30 || copied < 2*stored || got[`kontiki_requests_total{api="FetchFollower"}`] < 60 {
		t.Errorf("%v Produce requests, %v bytes copied and %v fetches by followers", produces, copied, got[`kontiki_requests_total{api="FetchFollower"}`])
	}
	got = s.awaitSamples(samples{`kontiki_request_duration_seconds_count{api="Produce"}`: produces, `kontiki_request_phase_duration_seconds_count{api="Produce",phase="send"}`: produces}, all...)
	left := got[`kontiki_request_duration_seconds_sum{api="Produce"}`]
	for _, phase := range []string{"queue", "local", "replication", "send"} {
		spent := got[`kontiki_request_phase_duration_seconds_sum{api="Produce",phase="`+phase+`"}`]
		if left -= spent; spent <= 0 {
			t.Errorf("Produce spent %v s in the phase %s", spent, phase)
		}
	}
	if left*left > 1e-12 {
		t.Errorf("the phases of Produce miss %v s of its time", left)
	}
	for _, positive := range []string{"kontiki_disk_usable_bytes", "kontiki_connections", "kontiki_raft_term", "kontiki_raft_commit_duration_seconds_sum"} {
		if got[positive] <= 0 {
			t.Errorf("%s is %v", positive, got[positive])
		}
	}
	wantNamesServed(t, got)

	_, err := admin.CreateTopic(s.patience(), 1, 1, map[string]*string{"cleanup.policy": new("compact"), "max.compaction.lag.ms": new("50")}, "table")
	s.must(err)
	rig.Eventually(t, "a compaction", func() error {
		s.must(client.ProduceSync(s.patience(), &kgo.Record{Topic: "table", Key: []byte("k")}).FirstErr())
		if got := s.scrape(1, 2, 3); got["kontiki_cleaner_runs_total"] == 0 || got["kontiki_cleaner_busy_seconds_total"] == 0 {
			return errors.New("none is counted")
		}
		return nil
	})
	s.deleteTopic("table")

	s.Stop(3)
	got = s.awaitSamples(samples{
		"kontiki_fenced_brokers": 1, "kontiki_under_replicated_partitions": 4, "kontiki_at_min_isr_partitions": 4, "kontiki_isr_shrinks_total": 4, lag: 24,
	}, allBut(all, 3)...)
	if _, kept := got[`kontiki_topic_received_bytes_total{topic="table"}`]; kept {
		t.Error("a deleted topic still has series")
	}
	s.startWatched(3)
	s.awaitHTTP(3, "/readyz", http.StatusOK, "ready")
	s.awaitSamples(samples{"kontiki_isr_expands_total": 4, "kontiki_under_replicated_partitions": 0}, 1, 2, 3)
	s.operate(0, "node maintenance begin 103")
	s.awaitSamples(samples{"kontiki_stop_leases": 1}, 101, 102, 103)
	s.Stop(3, 2)
	s.awaitSamples(samples{"kontiki_under_min_isr_partitions": 4, "kontiki_offline_partitions": 0}, 1, 101, 102, 103)
	s.Kill(1)
	s.awaitSamples(samples{"kontiki_offline_partitions": 4, "kontiki_active_brokers": 0}, 101, 102, 103)

	for _, id := range all {
		s.AwaitLog(id, `"@message":"started"`)
		for line := range strings.Lines(s.Log(id)) {
			if !json.Valid([]byte(line)) {
				t.Errorf("node %d logged a line that is not JSON: %s", id, line)
			}
		}
	}
}

// wantNamesServed checks the catalog, the alerts and the dashboard against a scrape of a whole cluster.
func wantNamesServed(t *testing.T, got samples) {
	t.Helper()
	// These have no series while all is well and no topic is tiered.
	occasional := []string{
		metrics.OmittedSeries.Name, metrics.LastStableLag.Name, metrics.OpenTransactionAge.Name,
		metrics.TieredLocalBytes.Name, metrics.TieredRemoteBytes.Name, metrics.UploadLagBytes.Name, metrics.UploadLagSegments.Name,
	}
	for _, m := range metrics.All() {
		name := m.Name
		if m.Kind == metrics.Histogram {
			name += "_bucket"
		}
		if _, served := got[name]; served == slices.Contains(occasional, name) {
			t.Errorf("%s is served: %t", name, served)
		}
	}
	for _, file := range []string{"../deploy/prometheus/alerts.yml", "../deploy/grafana/kontiki.json"} {
		text, err := os.ReadFile(file)
		names := regexp.MustCompile(`\b(kontiki|process|go)_\w+`).FindAllString(string(text), -1)
		if err != nil || len(names) == 0 || strings.HasSuffix(file, ".json") && !json.Valid(text) {
			t.Errorf("%s is unreadable or names no metric: %v", file, err)
		}
		for _, name := range names {
			_, served := got[name]
			if _, histogram := got[name+"_bucket"]; !served && !histogram && !slices.Contains(occasional, name) {
				t.Errorf("%s names %s, which no node serves", file, name)
			}
		}
	}
}

func TestMetricsShowWhereTieredRecordsAre(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{Brokers: 1, Controllers: 1, Properties: map[string]string{
		"remote.log.storage.system.enable": "true", "kontiki.remote.url": "file://" + store, "log.retention.check.interval.ms": "50",
	}})}
	s.startWatched(1, 101)
	s.AwaitBrokers(1)
	client := s.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	_, err := kadm.NewClient(client).CreateTopic(s.patience(), 1, 1, map[string]*string{
		"remote.storage.enable": new("true"), "local.retention.bytes": new("1"), "internal.segment.bytes": new("1024"),
	}, "cold")
	s.must(err)
	const segmentBytes = 61 + 709 // One batch, with 700 bytes of value.
	fill := func(segments int) {
		for range segments {
			s.must(client.ProduceSync(s.patience(), &kgo.Record{Topic: "cold", Value: make([]byte, 700)}).FirstErr())
		}
	}
	fill(5)
	got := s.awaitSamples(samples{
		`kontiki_tiered_local_bytes{topic="cold"}`: segmentBytes, `kontiki_tiered_remote_bytes{topic="cold"}`: 4 * segmentBytes,
		`kontiki_remote_upload_lag_bytes{topic="cold"}`: 0, "kontiki_remote_failing_partitions": 0, "kontiki_remote_store_failing": 0,
	}, 1)
	if uploaded := got["kontiki_remote_uploaded_bytes_total"]; uploaded < 4*segmentBytes {
		t.Errorf("%v bytes were uploaded", uploaded)
	}

	// A file in the place of the partition's folder fails its uploads.
	folders, err := filepath.Glob(filepath.Join(store, "*", "*", "0"))
	if err != nil || len(folders) != 1 {
		t.Fatalf("the store has the folders %q: %v", folders, err)
	}
	s.must(errors.Join(os.Rename(folders[0], filepath.Join(t.TempDir(), "0")), os.WriteFile(folders[0], nil, 0o600)))
	fill(2)
	s.awaitSamples(samples{
		`kontiki_tiered_local_bytes{topic="cold"}`: 3 * segmentBytes, `kontiki_remote_upload_lag_bytes{topic="cold"}`: 2 * segmentBytes,
		`kontiki_remote_upload_lag_segments{topic="cold"}`: 2, "kontiki_remote_failing_partitions": 1,
	}, 1)
	rig.Eventually(t, "a failed upload", func() error {
		if s.scrape(1)[`kontiki_remote_errors_total{operation="upload"}`] == 0 {
			return errors.New("none is counted")
		}
		return nil
	})
}

func TestReadinessSaysWhyNot(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, rig.Options{Brokers: 1, Controllers: 2, Properties: map[string]string{"kontiki.shutdown.timeout.ms": "600000"}})}
	for _, id := range []int32{1, 101} {
		squatter, err := net.Listen("tcp", s.httpAddress(id))
		s.must(err)
		wantRefusedStart(t, s.Node(id), []string{s.httpSetting(id)}, config.HTTPListenerOf(s.Node(id).Role).Name, s.httpAddress(id), "in use")
		s.must(squatter.Close())
	}
	s.startWatched(1, 101)
	s.awaitHTTP(1, "/readyz", http.StatusServiceUnavailable, "not registered")
	s.awaitHTTP(101, "/readyz", http.StatusServiceUnavailable, "no leader")
	s.awaitHTTP(1, "/healthz", http.StatusOK, "alive")
	s.awaitSamples(samples{"kontiki_ready": 0, "kontiki_raft_leader_id": -1}, 1, 101)

	s.startWatched(102)
	s.awaitHTTP(1, "/readyz", http.StatusOK, "ready")
	s.awaitHTTP(101, "/readyz", http.StatusOK, "ready")

	s.Kill(102)
	s.awaitHTTP(101, "/readyz", http.StatusServiceUnavailable, "no leader")
	s.awaitHTTP(1, "/readyz", http.StatusOK, "ready")
	s.must(s.Process(1).Signal(os.Interrupt)) // Without a quorum, its handover lasts.
	s.awaitHTTP(1, "/readyz", http.StatusServiceUnavailable, "shutting down")
}
