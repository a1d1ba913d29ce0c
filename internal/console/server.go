package console

import (
	"context"
	"embed"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
)

const (
	// interval is the least time between two readings of one kind, and between two updates of a page.
	interval = 2 * time.Second

	mostConnections = 256
	mostRequests    = 32
	mostHeaderBytes = 128 << 10 // A group's name may have 32 KiB, and a URL triples it.
	readTimeout     = 10 * time.Second
	// pageTimeout is for the questions that one page asks of the cluster. It has as long again to be sent.
	pageTimeout = 30 * time.Second
)

//go:embed web/*.html web/console.css web/console.js web/icon.svg
var web embed.FS

// Options say who may use a console.
type Options struct {
	// Password, unless it is empty, is asked for by HTTP's Basic scheme.
	Password string
	// Hosts are the names that it answers to, besides localhost and addresses.
	Hosts []string
}

type console struct {
	*sampler
	cluster Cluster
	answers *answers
}

// Serve samples the cluster and answers on the listener, until ctx ends.
func (o Options) Serve(ctx context.Context, listener net.Listener, cluster Cluster) error {
	tasks, ctx := errgroup.WithContext(ctx)
	c := newConsole(ctx, cluster)
	server := &http.Server{
		Handler: newGuard(o, c.routes()), BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: readTimeout, WriteTimeout: 2 * pageTimeout, IdleTimeout: pageTimeout, MaxHeaderBytes: mostHeaderBytes,
	}
	tasks.Go(func() error { return server.Serve(netutil.LimitListener(listener, mostConnections)) })
	tasks.Go(func() error {
		c.run(ctx, interval)
		return server.Close()
	})
	if err := tasks.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func newConsole(life context.Context, cluster Cluster) *console {
	return &console{sampler: newSampler(cluster), cluster: cluster, answers: newAnswers(life)}
}

func (c *console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/{$}", c.page("Health", c.healthView))
	mux.Handle("/load", c.page("Load", c.loadView))
	mux.Handle("/groups", c.page("Groups", c.groupsView))
	mux.Handle("/group", c.page("Groups", c.groupView))
	mux.Handle("/topics", c.page("Topics", c.topicsView))
	mux.Handle("/topic", c.page("Topics", c.topicView))
	mux.Handle("/records", c.page("Topics", c.recordsView))
	mux.Handle(statusPath, c.page("", func(request) (view, error) { return view{}, nil }))
	mux.Handle("/", c.page("", func(request) (view, error) { return view{}, notFound("The console has no such page.") }))
	for _, name := range []string{"console.css", "console.js", "icon.svg"} {
		mux.HandleFunc("/"+name, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, web, "web/"+name) })
	}
	return limited(mux, mostRequests)
}

func limited(next http.Handler, most int) http.Handler {
	places := make(chan struct{}, most)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
			next.ServeHTTP(w, r)
		default:
			http.Error(w, "The console is serving too many pages. Try again.", http.StatusServiceUnavailable)
		}
	})
}
