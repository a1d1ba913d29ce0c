package metrics

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kontiki-log/kontiki/internal/config"
)

const (
	readTimeout  = 10 * time.Second
	writeTimeout = time.Minute
	// idleTimeout lets a scraper keep its connection between scrapes.
	idleTimeout    = 2 * time.Minute
	closeGrace     = time.Second
	maxHeaderBytes = 16 << 10
	// maxScrapes bounds what scrapers can take from clients, and what a hung disk can hold up.
	maxScrapes = 4
)

// Options describe the node that an Endpoint speaks for.
type Options struct {
	Config    *config.Config
	Role      config.Role
	ClusterID string
	Logger    hclog.Logger
}

// Endpoint is a node's HTTP listener. Watch and Close do nothing on a nil one.
type Endpoint struct {
	options  Options
	registry *prometheus.Registry
	server   *http.Server
	node     atomic.Pointer[node]
	ctx      context.Context
	cancel   context.CancelFunc
	serving  sync.WaitGroup
}

type node struct {
	ready   func() error
	sources []Source
}

var errStarting = errors.New("starting: the logs are being opened, and recovered if the last run crashed")

// Listen starts to serve at once, so that a node is seen to be alive during a long
// recovery. It returns nil if the role has no HTTP listener.
func Listen(o Options) (*Endpoint, error) {
	setting := config.HTTPListenerOf(o.Role)
	address := setting.Get(o.Config)
	if address == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		if op, ok := errors.AsType[*net.OpError](err); ok {
			err = op.Err
		}
		return nil, fmt.Errorf("%s cannot listen on %s: %w; choose a free port on one of this machine's addresses", setting.Name, address, err)
	}
	e := &Endpoint{options: o, registry: prometheus.NewRegistry()}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.Watch(func() error { return errStarting })
	e.registry.MustRegister((*collector)(e), collectors.NewGoCollector(), collectors.NewBuildInfoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	e.server = &http.Server{
		Handler:     e.routes(),
		ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return e.ctx },
		ErrorLog:    o.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	e.serving.Go(func() {
		if err := e.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			o.Logger.Error("the HTTP listener has failed", "error", err)
		}
	})
	return e, nil
}

// scrapeLog leaves out a scraper that has hung up, which the handler reports once for each metric that was left to send.
type scrapeLog struct{ log hclog.Logger }

func (l scrapeLog) Println(parts ...any) {
	for _, part := range parts {
		if err, ok := part.(error); ok && errors.As(err, new(*net.OpError)) {
			return
		}
	}
	l.log.Warn(strings.TrimSpace(fmt.Sprintln(parts...)))
}

func (e *Endpoint) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{
		ErrorLog:            scrapeLog{e.options.Logger},
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := e.node.Load().ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	// Not the whole of pprof: it would show the command line, and so any --override.
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.Handle("GET /debug/pprof/heap", pprof.Handler("heap"))
	mux.Handle("GET /debug/pprof/goroutine", pprof.Handler("goroutine"))
	mux.Handle("GET /debug/pprof/mutex", mutexProfile)
	mux.Handle("GET /debug/pprof/block", blockProfile)
	return mux
}

// Watch gives the Endpoint a started node. ready returns why the node is not, or nil.
// Both it and the sources must stay safe to call until Close.
func (e *Endpoint) Watch(ready func() error, sources ...Source) {
	if e != nil {
		e.node.Store(&node{ready, sources})
	}
}

// Counters registers a counter that is raised as things happen.
func (e *Endpoint) Counters(m *Metric) *prometheus.CounterVec {
	counters := prometheus.NewCounterVec(prometheus.CounterOpts{Name: m.Name, Help: m.Help}, m.Labels)
	e.registry.MustRegister(counters)
	return counters
}

// Histograms registers a histogram of seconds.
func (e *Endpoint) Histograms(m *Metric) *prometheus.HistogramVec {
	histograms := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: m.Name, Help: m.Help, Buckets: bucketSeconds}, m.Labels)
	e.registry.MustRegister(histograms)
	return histograms
}

// Close frees the port, and gives the requests under way a moment to finish.
func (e *Endpoint) Close() {
	if e == nil {
		return
	}
	e.cancel()
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if e.server.Shutdown(ctx) != nil {
		_ = e.server.Close()
	}
	e.serving.Wait()
}
