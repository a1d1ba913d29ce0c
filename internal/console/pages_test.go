package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/html"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// clusterNamed has one text in every place that a user or a node can fill.
func clusterNamed(name string) *fakeCluster {
	f := newFakeCluster(evenTopic(name, 2))
	space := health.Report{Space: []health.Space{{Path: name, TotalBytes: 10, UsableBytes: 5}}, Status: wire.VoterState{Role: name}}
	f.health.ClusterID, f.health.VoterLag = name, map[int32]int64{101: 1234}
	f.health.Census.Brokers = []*metadata.Broker{{ID: 1, Rack: name, OfflineDirs: []string{name}}}
	f.health.Voters, f.health.Brokers = []health.Contact{{ID: 101, Address: name, Report: space}}, []health.Contact{{ID: 1, Address: name, Report: space}}
	f.health.Findings = []health.Finding{{Severity: health.Problem, What: name, Remedy: "`" + name + "`", Examples: []string{name}}}
	f.nodes = Nodes{
		wire.Nodes{Nodes: []wire.NodeState{{ID: 1, Lease: &wire.LeaseState{Kind: name, Operator: name, Awaits: name}}}, Roll: &wire.RollState{Operator: name, Halted: true}},
		map[int32]wire.StopCheck{1: {Risks: []string{name}, Warnings: []string{name}}, 101: {}},
	}
	f.moves = Moves{&Plan{Name: "rebalance", Operator: name, Progress: name, Done: 1, Total: 2}, []Move{{name, 0, []int32{1, 2}, []int32{1, 3}}}}
	f.changes = []history.Event{{Cause: name, Changes: []history.Change{{Text: name}, {}, {}, {Text: name}}}}
	f.groups = Groups{Incomplete: errors.New(name), Undated: errors.New(name), List: []Group{{
		Name: name, Type: name, State: name, Protocol: name, Members: []Member{{name, name, name, name, name}},
		Partitions: []Position{{name, 0, new(int64(0)), new(int64(7)), new(int64(7)), name, new(90 * time.Second)}},
	}}}
	f.settings = []Setting{{Name: name, Value: &name}, {Name: "hidden", IsDefault: true}}
	data := []byte(name)
	f.logs = map[int32][]batch.Batch{0: {batchOf(
		batch.Record{Key: data, Value: data, Headers: []batch.Header{{Key: data, Value: data}}},
		batch.Record{Offset: 1, Value: append([]byte{0}, data...)},
	)}}
	return f
}

func pagesOf(name string) []string {
	return []string{"/", "/load", link("/load", "filter", name), "/groups", groupURL(name), "/topics", topicURL(name), recordsURL(name),
		link("/records", "topic", name, "from", name), link("/records", "topic", name, "partition", 0, "from", 0, "single", 1)}
}

func TestEveryTextStaysText(t *testing.T) {
	const hostile = "../\"'></bdi></title></pre><marquee onstart=alert(1)>&amp;\u202e\x1b{{.}}#?%zz and some more"
	c := sampled(t, clusterNamed(hostile))
	c.sampleAll(t.Context())
	for _, url := range pagesOf(hostile) {
		page := c.get(t, url, http.StatusOK)
		page.want(`<marquee onstart=alert(1)>&amp;\u202e\x1b{{.}}`)
		page.wantNo("\u202e", "\x1b")
		for n := range page.root.Descendants() {
			if n.Type == html.ElementNode && (n.Data == "marquee" || n.Data == "style" || n.Data == "script" && n.FirstChild != nil) {
				t.Errorf("%s has an element %s", url, n.Data)
			}
			for _, a := range n.Attr {
				isLink := a.Key == "href" || a.Key == "src"
				if strings.HasPrefix(a.Key, "on") && a.Key != "open" || a.Key == "style" || isLink && a.Val != "#view" && (a.Val[0] != '/' || strings.HasPrefix(a.Val, "//")) {
					t.Errorf("%s has %s=%q", url, a.Key, a.Val)
				}
			}
		}
	}
	c.get(t, c.get(t, "/groups", http.StatusOK).link(plain(hostile)), http.StatusOK).want("Members")
	c.get(t, topicURL("other"+hostile), http.StatusNotFound).want("There is no topic", "<marquee")
}

func TestHealthShowsEachOfItsParts(t *testing.T) {
	c := sampled(t, clusterNamed("x"))
	c.get(t, "/", http.StatusOK).want("1 problem", "Rack x", "5 B free", "failed", "Not safe to stop", "Safe to stop", "1,234",
		"Roll halted", "0 of 1 node done", "rebalance", "1 partition moving", "1, 2 → 1, 3", "Its stop lease waits for x", "1 min 30 s")
}

func TestAnUnreachableClusterShowsNoFigures(t *testing.T) {
	f := clusterNamed("orders")
	c := sampled(t, f)
	f.errs["Health"] = fmt.Errorf("b1:9092 refuses: %w", ErrUnreachable)
	c.health.sample(t.Context()) // The other probes still hold their last readings.
	for _, url := range pagesOf("orders") {
		page := c.get(t, url, http.StatusOK)
		page.want("The cluster is unreachable", "b1:9092 refuses")
		page.wantNo("orders")
	}
	delete(f.errs, "Health")
	c.sampleAll(t.Context())
	c.get(t, "/topics", http.StatusOK).want("orders")
}

func TestEachPanelSaysWhatIsDenied(t *testing.T) {
	for call, url := range map[string]string{
		"Health": "/", "Nodes": "/", "Moves": "/", "Changes": "/", "Layout": "/load", "Traffic": "/load",
		"Groups": topicURL("t"), "Settings": topicURL("t"), "Fetch": recordsURL("t"),
	} {
		f := clusterNamed("t")
		f.errs[call] = fmt.Errorf("no right to %s: %w", call, ErrDenied)
		c := sampled(t, f)
		c.get(t, url, http.StatusOK).want("Denied no right to " + call)
		for _, other := range pagesOf("t") {
			c.get(t, other, http.StatusOK).wantNo("unreachable")
		}
	}
}

func TestNothingIsSafeToStopWithoutAQuorum(t *testing.T) {
	f := clusterNamed("t")
	f.health.Leader = metadata.NoBroker
	page := sampled(t, f).get(t, "/", http.StatusOK)
	page.want("no leader")
	page.wantNo("Safe to stop")
}

func TestControllersThatRefuseTheCredentialsAreNotShownAsDown(t *testing.T) {
	f := clusterNamed("t")
	f.health.Leader = metadata.NoBroker
	for i := range f.health.Voters {
		f.health.Voters[i].Failure, f.health.Voters[i].Rebuffed = "it closed the connection", true
	}
	page := sampled(t, f).get(t, "/", http.StatusOK)
	page.want("leader unknown")
	page.want("Refuses")
	page.wantNo("no leader")
}

func TestPagesBeforeTheFirstReading(t *testing.T) {
	c := newConsole(t.Context(), newFakeCluster())
	for _, url := range pagesOf("t") {
		c.get(t, url, http.StatusOK).want("Asking the cluster")
	}
}

func TestBadAddressesAreExplained(t *testing.T) {
	c := sampled(t, clusterNamed("t"))
	for url, want := range map[string]string{
		"/load?window=2m": "must be 5m, 15m or 1h", "/groups?page=-1": "must be a number", "/topics?order=x": "must be name",
		"/topic?name=t&first=1&last=9": "they run from 0 to 1", "/topics?filter=%zz": "malformed",
	} {
		c.get(t, url, http.StatusBadRequest).want(want)
	}
	c.get(t, "/web/frame.html", http.StatusNotFound).want("no such page")
	for query, want := range map[string]string{
		"from=1": "belongs to one partition", "partition=2": "no partition 2", "from=yesterday": "is not an offset", "at=0:x": "PARTITION:OFFSET",
		"partition=0&from=9223372036854775808": "is not an offset", "partition=0&from=9": "starts at 0 and ends at 2", "single=1": "needs a partition",
	} {
		c.get(t, "/records?topic=t&"+query, http.StatusOK).want(want)
	}
}

func TestPagesStaySmallAtFiftyThousandPartitions(t *testing.T) {
	for _, topics := range []int{1, 500, 50_000} {
		f := newFakeCluster()
		for i := range topics {
			f.layout.Topics = append(f.layout.Topics, evenTopic(fmt.Sprintf("t%05d", i), 50_000/topics))
		}
		last := f.layout.Topics[topics-1]
		hurt := &last.Partitions[len(last.Partitions)-1]
		hurt.Leader, hurt.ISR = 1, []int32{1, 2}
		c := sampled(t, f)
		if cost := c.load.sample(t.Context()); cost != 10*time.Second {
			t.Errorf("the probe rests %v more", cost)
		}
		for _, url := range []string{"/load", "/topics", topicURL(last.Name), recordsURL(last.Name)} {
			if size := len(c.get(t, url, http.StatusOK).source); size > 150<<10 {
				t.Errorf("%s of %d topics has %d bytes", url, topics, size)
			}
		}
		// The one missing replica is found by following the marks.
		page := c.get(t, "/load", http.StatusOK)
		page.want("50,000", "✕ 1")
		if page = c.get(t, page.link(last.Name), http.StatusOK); topics == 1 {
			for _, rows := range []string{"48000–49999", "49900–49999", "49995–49999"} {
				page.want("✕ 1")
				page = c.get(t, page.link(rows), http.StatusOK)
			}
			page.want("not 3")
		}
	}
}

func TestTheMapMarksSkew(t *testing.T) {
	even, skewed := evenTopic("even", 31), evenTopic("skewed", 30)
	for i := range 15 {
		skewed.Partitions[i].Leader = 2
	}
	c := sampled(t, newFakeCluster(even, skewed))
	c.get(t, "/load?filter=SKEWED", http.StatusOK).want("20 / 30▲ 100%")
	c.get(t, "/load?filter=even", http.StatusOK).wantNo("%")
}

// stalled is a cluster whose groups never answer.
type stalled struct{ *fakeCluster }

func (stalled) Groups(ctx context.Context) (Groups, error) {
	<-ctx.Done()
	return Groups{}, ctx.Err()
}

func TestTheCostDoesNotGrowWithPages(t *testing.T) {
	for _, test := range []struct{ pages, least, most int32 }{{0, 3, 4}, {1, 28, 31}, {20, 28, 31}} {
		synctest.Test(t, func(t *testing.T) {
			f := clusterNamed("t")
			c := newConsole(t.Context(), stalled{f})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var open sync.WaitGroup
			for range test.pages {
				open.Go(func() {
					for time.Sleep(time.Second); ctx.Err() == nil; time.Sleep(interval) {
						c.get(t, recordsURL("t"), http.StatusOK).want("Live")
					}
				})
			}
			c.run(ctx, interval)
			open.Wait()
			if layouts, fetches := f.layouts.Load(), f.fetches.Load(); layouts < test.least || layouts > test.most || fetches > test.most {
				t.Errorf("%d pages cost %d layouts and %d fetches in a minute", test.pages, layouts, fetches)
			}
		})
	}
}

func TestALateReadingSaysItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := sampled(t, clusterNamed("t"))
		c.get(t, "/groups", http.StatusOK).wantNo("as of")
		time.Sleep(time.Minute)
		c.get(t, "/groups", http.StatusOK).want("as of 1 min ago")
	})
}
