package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

const (
	profiledBroker = 1
	profilePort    = "21404"
	// A broker must be told how long to sample, so a workload is covered by windows. pprof adds up the files that it is given.
	profileWindow = 2 * time.Second
)

// profileAddress is the broker's HTTP listener: the one that it was given, or else the one that -profile gives it.
func profileAddress(broker devcluster.Node) string {
	if given := broker.Properties[config.HTTPListener.Name]; given != "" {
		return given
	}
	host, _, _ := net.SplitHostPort(broker.Address)
	return net.JoinHostPort(host, profilePort)
}

// profiled makes work save its profiles, if -profile asks for them. A later trial replaces those of an earlier one.
func (r *runner) profiled(w *workload, work func(context.Context) error) func(context.Context) error {
	if r.opts.profileDir == "" || r.system.name != report.Kontiki || r.cluster == nil {
		return work
	}
	p := profiler{dir: filepath.Join(r.opts.profileDir, r.shape.name+"-"+w.name), address: profileAddress(r.cluster.brokers[0].Node)}
	return func(ctx context.Context) error { return p.during(ctx, work) }
}

type profiler struct{ dir, address string }

func (p profiler) during(ctx context.Context, work func(context.Context) error) error {
	if err := p.prepare(); err != nil {
		return err
	}
	client, err := os.Create(filepath.Join(p.dir, "client.pprof"))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := pprof.StartCPUProfile(client); err != nil {
		return err
	}
	working, finish := context.WithCancel(ctx)
	var samplers errgroup.Group
	for name, path := range map[string]string{"cpu": "profile", "mutex": "mutex", "block": "block"} {
		samplers.Go(func() error { return p.sample(ctx, working, name, path) })
	}
	err = work(ctx)
	finish()
	pprof.StopCPUProfile()
	if err := errors.Join(err, samplers.Wait()); err != nil {
		return err
	}
	heap, err := p.fetch(ctx, "heap")
	if err != nil {
		return fmt.Errorf("profiling: %w", err)
	}
	return os.WriteFile(filepath.Join(p.dir, "heap.pprof"), heap, 0o644)
}

// prepare removes earlier windows, which would be added to these.
func (p profiler) prepare() error {
	if err := os.MkdirAll(p.dir, 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(p.dir)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".pprof" {
			err = errors.Join(err, os.Remove(filepath.Join(p.dir, entry.Name())))
		}
	}
	return err
}

// sample saves one window after another until working ends. It passes over those in which the broker was down.
func (p profiler) sample(ctx, working context.Context, name, path string) error {
	for window := 1; working.Err() == nil; {
		profile, err := p.fetch(ctx, fmt.Sprintf("%s?seconds=%.0f", path, profileWindow.Seconds()))
		if err != nil {
			_ = sleep(working, retryInterval)
			continue
		}
		if err := os.WriteFile(filepath.Join(p.dir, fmt.Sprintf("%s-%03d.pprof", name, window)), profile, 0o644); err != nil {
			return err
		}
		window++
	}
	return nil
}

// profileClient goes straight to the broker, whatever proxy the environment names, and keeps no connection.
var profileClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func (p profiler) fetch(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+p.address+"/debug/pprof/"+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := profileClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", request.URL, response.Status)
	}
	return io.ReadAll(response.Body)
}
