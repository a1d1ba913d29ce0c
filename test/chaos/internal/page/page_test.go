package page

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/check"
	"github.com/kontiki-log/kontiki/test/chaos/internal/history"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

func TestAnHourIsSmallAndItsTextStaysText(t *testing.T) {
	const markup = `<script src="x">`
	rng := rand.New(rand.NewPCG(1, 2))
	h := &history.History{Length: time.Hour, Logs: []history.Log{{}}, Troubles: []string{markup}, Setbacks: map[string]int{markup: 1}}
	for at := time.Duration(0); at < h.Length; at += time.Second {
		h.Writes = append(h.Writes, history.Write{Call: history.Call{Sent: at, Done: at + time.Duration(rng.ExpFloat64()*1e7), Outcome: workload.Acknowledged}})
		h.Samples = append(h.Samples, history.Sample{At: at, Node: rng.Int32N(7), RSS: rng.Int64N(1 << 26), Heap: rng.Int64N(1 << 25), Goroutines: 50, Descriptors: 90})
		if at%(10*time.Second) == 0 {
			h.Faults = append(h.Faults, history.Fault{Kind: []string{"kill", markup}[rng.IntN(2)], Nodes: []int32{2, 101}, From: at, To: at + time.Second})
		}
	}
	var out strings.Builder
	if err := Write(&out, h, check.History(h)); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]int{"<h1>Found: ": 1, "<svg": 5, ": 2,101</title>": len(h.Faults), "<script": 0, "ZgotmplZ": 0, "NaN": 0, "://": 0} {
		if got := strings.Count(out.String(), text); got != want {
			t.Errorf("the page has %q %d times, want %d", text, got, want)
		}
	}
	if out.Len() > 400<<10 {
		t.Errorf("the page has %d bytes", out.Len())
	}
}
