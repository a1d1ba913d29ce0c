package metrics

import (
	"net/http"
	"net/http/pprof"
	"runtime"
	"sync"
	"time"
)

// blockSampling is the time spent blocked for each sample. Taking a stack at every wait would slow a busy broker.
const blockSampling = 100 * time.Microsecond

// The runtime's sampling rates belong to the process, so every Endpoint shares these.
var (
	mutexProfile = &contentionProfile{report: pprof.Handler("mutex"), rate: 1, setRate: func(rate int) { runtime.SetMutexProfileFraction(rate) }}
	blockProfile = &contentionProfile{report: pprof.Handler("block"), rate: int(blockSampling), setRate: runtime.SetBlockProfileRate}
)

// A contentionProfile is sampled only while a request waits for it, and so costs nothing otherwise.
type contentionProfile struct {
	report  http.Handler
	rate    int
	setRate func(int)

	mu       sync.Mutex
	requests int
}

func (p *contentionProfile) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if query := r.URL.Query(); query.Get("seconds") == "" {
		query.Set("seconds", "30") // as for the CPU profile
		r = r.Clone(r.Context())
		r.URL.RawQuery = query.Encode()
	}
	p.addRequests(1)
	defer p.addRequests(-1)
	p.report.ServeHTTP(w, r)
}

func (p *contentionProfile) addRequests(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests += n
	p.setRate(min(p.requests, 1) * p.rate)
}
