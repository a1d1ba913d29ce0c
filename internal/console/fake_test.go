package console

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/metadata"
)

// fakeCluster answers from its fields, and fails the calls that errs names.
type fakeCluster struct {
	health   Health
	nodes    Nodes
	moves    Moves
	changes  []history.Event
	layout   Layout
	traffic  Traffic
	groups   Groups
	settings []Setting
	// logs are those of every topic, by partition.
	logs map[int32][]batch.Batch
	errs map[string]error
	// cold makes fetches come back empty.
	cold bool

	layouts, fetches atomic.Int32
}

func newFakeCluster(topics ...Topic) *fakeCluster {
	return &fakeCluster{
		health: Health{ClusterID: "id", Facts: health.Facts{Leader: 101, Census: &health.Census{Brokers: []*metadata.Broker{{ID: 1}}}}},
		layout: Layout{Live: map[int32]bool{1: true, 2: true, 3: true}, Topics: topics},
		errs:   map[string]error{},
	}
}

// evenTopic has three replicas in sync, and leaders in turn.
func evenTopic(name string, partitions int) Topic {
	t := Topic{Name: name, ID: "id of " + name}
	for i := range int32(partitions) {
		all := []int32{1, 2, 3}
		t.Partitions = append(t.Partitions, Partition{Index: i, Leader: all[i%3], Replicas: all, ISR: all, ReadAt: time.Unix(1, 0)})
	}
	return t
}

func (f *fakeCluster) Health(context.Context) (Health, error) { return f.health, f.errs["Health"] }
func (f *fakeCluster) Nodes(context.Context) (Nodes, error)   { return f.nodes, f.errs["Nodes"] }
func (f *fakeCluster) Moves(context.Context) (Moves, error)   { return f.moves, f.errs["Moves"] }
func (f *fakeCluster) Groups(context.Context) (Groups, error) { return f.groups, f.errs["Groups"] }

func (f *fakeCluster) Changes(context.Context, int) ([]history.Event, error) {
	return f.changes, f.errs["Changes"]
}

func (f *fakeCluster) Layout(context.Context) (Layout, error) {
	f.layouts.Add(1)
	return f.layout, f.errs["Layout"]
}

func (f *fakeCluster) Traffic(context.Context) (Traffic, error) { return f.traffic, f.errs["Traffic"] }

func (f *fakeCluster) Stored(context.Context) (map[string]int64, error) { return nil, f.errs["Stored"] }

func (f *fakeCluster) Settings(context.Context, string) ([]Setting, error) {
	return f.settings, f.errs["Settings"]
}

func (f *fakeCluster) Moment(text string) (time.Time, error) { return time.Parse(time.RFC3339, text) }

func (f *fakeCluster) Offsets(_ context.Context, t Topic, timestamp int64) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	for _, p := range t.Partitions {
		switch log := f.logs[p.Index]; {
		case p.Leader == NoLeader:
		case len(log) == 0:
			offsets[p.Index] = 0
		case timestamp == Latest:
			offsets[p.Index] = log[len(log)-1].NextOffset()
		default:
			offsets[p.Index] = -1
			for _, b := range log {
				if r, found, _ := b.FirstAtOrAfter(timestamp, 0, maxExpandedBytes); found {
					offsets[p.Index] = r.Offset
					break
				}
			}
		}
	}
	return offsets, nil
}

// Fetch cuts the last batch short, as a broker does.
func (f *fakeCluster) Fetch(_ context.Context, _ Topic, p Partition, offset int64, maxBytes int32) (data []byte, err error) {
	f.fetches.Add(1)
	if f.cold {
		return nil, nil
	}
	limit := int(maxBytes)
	for _, b := range f.logs[p.Index] {
		if b.LastOffset() >= offset && len(data) < limit {
			if data == nil {
				limit = max(limit, len(b))
			}
			data = append(data, b...)
		}
	}
	return data[:min(len(data), limit)], f.errs["Fetch"]
}

func batchOf(records ...batch.Record) batch.Batch {
	return batch.Build(batch.BuildOptions{KeepOffsets: true}, records...)
}

// sampled is a console that has taken one reading of each kind, and takes more only when it is told to.
func sampled(t *testing.T, cluster Cluster) *console {
	c := newConsole(t.Context(), cluster)
	c.sampleAll(t.Context())
	return c
}

func (s *sampler) sampleAll(ctx context.Context) {
	for _, p := range s.probes() {
		p.sample(ctx)
	}
}

// shown is a page as a browser would parse it.
type shown struct {
	*testing.T
	url, source string
	root        *html.Node
}

func (c *console) get(t *testing.T, url string, wantStatus int) shown {
	t.Helper()
	answer := httptest.NewRecorder()
	c.routes().ServeHTTP(answer, httptest.NewRequest(http.MethodGet, url, nil))
	root, err := html.Parse(strings.NewReader(answer.Body.String()))
	if err != nil || answer.Code != wantStatus {
		t.Fatalf("%s: status %d, want %d (%v):\n%s", url, answer.Code, wantStatus, err, answer.Body)
	}
	return shown{t, url, answer.Body.String(), root}
}

func textOf(root *html.Node) string {
	var text strings.Builder
	for n := range root.Descendants() {
		if n.Type == html.TextNode {
			text.WriteString(n.Data)
		}
	}
	return text.String()
}

func (s shown) want(texts ...string) {
	s.Helper()
	for _, text := range texts {
		if !strings.Contains(textOf(s.root), text) {
			s.Errorf("%s lacks %q:\n%s", s.url, text, strings.Join(strings.Fields(textOf(s.root)), " "))
		}
	}
}

func (s shown) wantNo(texts ...string) {
	s.Helper()
	for _, text := range texts {
		if strings.Contains(textOf(s.root), text) {
			s.Errorf("%s shows %q", s.url, text)
		}
	}
}

// link is empty if the page has none with that text.
func (s shown) link(text string) string {
	for n := range s.root.Descendants() {
		for _, a := range n.Attr {
			if a.Key == "href" && textOf(n) == text {
				return a.Val
			}
		}
	}
	return ""
}
