package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/crowd"
	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	crowdBrokers    = 200
	crowdPartitions = 1_000_000
	// The cluster is filled with topics of crowdTopicSize partitions, crowdTopicsAtOnce to a request.
	crowdTopicSize    = 50
	crowdTopicsAtOnce = 200
	timedCreations    = 200
	controlTrials     = 3
	// At the default, the whole run would write too little log for more than one snapshot.
	snapshotEveryBytes = 1 << 20
	memorySampling     = 20 * time.Millisecond
)

var (
	emptyCreation     = report.Figure{Name: "create a topic, when empty", Unit: "ms"}
	fullCreation      = report.Figure{Name: "create a topic, when full", Unit: "ms"}
	creationGrowth    = report.Figure{Name: "time to create a topic, full over empty", Unit: "times", Limit: 2}
	emptyCreationCPU  = report.Figure{Name: "controllers' CPU a topic, when empty", Unit: "ms"}
	fullCreationCPU   = report.Figure{Name: "controllers' CPU a topic, when full", Unit: "ms"}
	creationCPUGrowth = report.Figure{Name: "controllers' CPU a topic, full over empty", Unit: "times", Limit: 2}
	crowdFilling      = report.Figure{Name: "create them all", Unit: "s"}
	movedAfterCrash   = report.Figure{Name: "a crashed broker's leaders move", Unit: "s", Limit: 1}
	movedAtShutdown   = report.Figure{Name: "a stopping broker's leaders move", Unit: "s", Limit: 1}
	crowdFailover     = report.Figure{Name: "controller failover", Unit: "s", Limit: 2}
	crowdCatchUp      = report.Figure{Name: "a restarted controller catches up", Unit: "s"}
	crowdReload       = report.Figure{Name: "all brokers load the metadata at once", Unit: "s"}
	controllerPeak    = report.Figure{Name: "a controller's anonymous memory, peak", Unit: "MiB", Limit: 1024}

	controlWorkload = &workload{
		name: "control", title: "a million partitions on 200 simulated brokers",
		figures: []report.Figure{
			crowdFilling, emptyCreation, fullCreation, creationGrowth, emptyCreationCPU, fullCreationCPU, creationCPUGrowth,
			movedAfterCrash, movedAtShutdown, crowdFailover, crowdCatchUp, crowdReload, controllerPeak,
		},
		run: runControlPlane, needs: absent, alone: true, replicated: true,
	}
)

// controlPlane is a trial whose cluster runs only its controllers.
type controlPlane struct {
	*trial
	crowd      *crowd.Crowd
	partitions int
	victims    int
	peakBytes  []atomic.Int64 // by controller
	samplers   sync.WaitGroup
}

func runControlPlane(ctx context.Context, t *trial) error {
	kontiki, err := installKontiki(ctx, t.opts)
	if err != nil {
		return err
	}
	properties := map[string]string{config.MetadataLogMaxRecordBytesBetweenSnapshots.Name: fmt.Sprint(scaled(t.opts, snapshotEveryBytes))}
	maps.Copy(properties, t.opts.properties)
	if t.cluster, err = formatCluster(ctx, filepath.Join(t.dir, "cluster"), kontiki, shapes[0], properties); err != nil {
		return err
	}
	p := &controlPlane{trial: t, peakBytes: make([]atomic.Int64, len(t.controllers))}
	defer p.samplers.Wait()
	defer t.discard(t.opts.keep)
	for _, controller := range t.controllers {
		if err := p.startController(controller); err != nil {
			return err
		}
	}
	p.crowd = crowd.New(crowd.Options{ClusterID: clusterID, Controllers: t.layout.BootstrapControllers(), Host: t.layout.Host, Brokers: crowdBrokers})
	defer p.crowd.Close()
	return t.supervise(ctx, t.opts.timeout, p.run)
}

func (p *controlPlane) run(ctx context.Context) error {
	steps := []func(context.Context) error{p.crowd.StartAll, p.compareCreations, p.reloadBrokers}
	for range controlTrials {
		steps = append(steps, p.crashBroker, p.stopBroker, p.killController)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
		if err := crowd.CheckWhole(p.crowd.Image(), p.partitions); err != nil {
			return err
		}
	}
	var peak int64
	for i := range p.peakBytes {
		peak = max(peak, p.peakBytes[i].Load())
	}
	if peak == 0 {
		return errors.New("the controllers' memory cannot be read")
	}
	p.record(controllerPeak, float64(peak)/(1<<20))
	return nil
}

// startController also samples the process's memory for as long as it lives, since Linux keeps no peak of the anonymous part.
func (p *controlPlane) startController(controller *node) error {
	if err := p.start(controller); err != nil {
		return err
	}
	process, peak := controller.process, &p.peakBytes[slices.Index(p.controllers, controller)]
	p.samplers.Go(func() {
		for tick := time.Tick(memorySampling); ; {
			if bytes, err := host.AnonymousBytes(process.Pid()); err == nil {
				peak.Store(max(peak.Load(), bytes))
			}
			select {
			case <-tick:
			case <-process.Done():
				return
			}
		}
	})
	return nil
}

func (p *controlPlane) timed(figure report.Figure, work func() error) error {
	began := time.Now()
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", figure.Name, err)
	}
	p.record(figure, time.Since(began).Seconds())
	return nil
}

func (p *controlPlane) compareCreations(ctx context.Context) error {
	emptyTime, emptyCPU, err := p.timeCreations(ctx, emptyCreation, emptyCreationCPU)
	if err != nil {
		return err
	}
	if err := p.timed(crowdFilling, func() error { return p.fill(ctx) }); err != nil {
		return err
	}
	fullTime, fullCPU, err := p.timeCreations(ctx, fullCreation, fullCreationCPU)
	if err != nil {
		return err
	}
	p.record(creationGrowth, fullTime/emptyTime)
	p.record(creationCPUGrowth, fullCPU/emptyCPU)
	return nil
}

// timeCreations records the median time and the mean CPU of creating a small topic.
func (p *controlPlane) timeCreations(ctx context.Context, timeFigure, cpuFigure report.Figure) (millis, cpuMillis float64, err error) {
	const partitions = 3
	var times []float64
	used, err := cpuDuring(p.controllers, func() error {
		for range max(scaled(p.opts, timedCreations), timedCreations/4) {
			began := time.Now()
			if err := p.crowd.CreateTopics(ctx, 1, partitions); err != nil {
				return err
			}
			times, p.partitions = append(times, time.Since(began).Seconds()*1000), p.partitions+partitions
		}
		return nil
	})
	if err != nil {
		return 0, 0, err
	}
	millis, cpuMillis = stats.Median(times), used.Seconds()*1000/float64(len(times))
	p.record(timeFigure, millis)
	p.record(cpuFigure, cpuMillis)
	return millis, cpuMillis, p.crowd.AwaitTopics(ctx)
}

func (p *controlPlane) fill(ctx context.Context) error {
	for p.partitions < scaled(p.opts, crowdPartitions) {
		if err := p.crowd.CreateTopics(ctx, crowdTopicsAtOnce, crowdTopicSize); err != nil {
			return err
		}
		p.partitions += crowdTopicsAtOnce * crowdTopicSize
	}
	_, err := p.crowd.AwaitQuorum(ctx)
	return cmp.Or(err, p.crowd.AwaitTopics(ctx))
}

func (p *controlPlane) reloadBrokers(ctx context.Context) error {
	return p.timed(crowdReload, func() error { return p.crowd.ReloadAll(ctx) })
}

func (p *controlPlane) nextVictim() *crowd.Broker {
	p.victims++
	return p.crowd.Members[p.victims]
}

func (p *controlPlane) crashBroker(ctx context.Context) error {
	return p.loseBroker(ctx, movedAfterCrash, func(b *crowd.Broker) error { b.Crash(); return nil })
}

func (p *controlPlane) stopBroker(ctx context.Context) error {
	return p.loseBroker(ctx, movedAtShutdown, func(b *crowd.Broker) error { return b.ShutDown(ctx) })
}

// loseBroker times a broker's end until every other knows the new leaders, and then brings it back.
func (p *controlPlane) loseBroker(ctx context.Context, figure report.Figure, end func(*crowd.Broker) error) error {
	victim, before := p.nextVictim(), p.crowd.Image()
	var after *metadata.Image
	if err := p.timed(figure, func() error {
		if err := end(victim); err != nil {
			return err
		}
		return p.crowd.Await(ctx, "its fencing", func(img *metadata.Image) bool { after = img; return img.Broker(victim.ID).Fenced })
	}); err != nil {
		return err
	}
	if err := crowd.CheckMoved(before, after, victim.ID); err != nil {
		return err
	}
	return p.crowd.Rejoin(ctx, victim)
}

// killController times a failover until every broker knows of a new topic. While the
// controller is away a broker restarts, so that it comes back far behind.
func (p *controlPlane) killController(ctx context.Context) error {
	active, err := p.crowd.AwaitQuorum(ctx)
	if err != nil {
		return err
	}
	victim, err := p.node(active)
	if err != nil {
		return err
	}
	if err := p.timed(crowdFailover, func() error {
		if err := victim.end(ctx, syscall.SIGKILL); err != nil {
			return err
		}
		if err := p.crowd.CreateTopics(ctx, 1, 1); err != nil {
			return err
		}
		return p.crowd.AwaitTopics(ctx)
	}); err != nil {
		return err
	}
	if err := p.crashBroker(ctx); err != nil {
		return err
	}
	return p.timed(crowdCatchUp, func() error {
		if err := p.startController(victim); err != nil {
			return err
		}
		_, err := p.crowd.AwaitQuorum(ctx)
		return err
	})
}
