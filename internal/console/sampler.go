package console

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/history"
)

// What the probes may ask of a cluster in a second, on average.
const (
	partitionsListed   = 5_000
	partitionsSurveyed = 100_000 // The controller only passes over these.
	groupsDescribed    = 50
	bytesFetched       = 1 << 20
)

const (
	// storedRest is long because sizes change slowly, and every replica is listed for them.
	storedRest   = 30 * time.Second
	shownChanges = 12
)

// sampler is the probes, and the past that the plots show.
type sampler struct {
	health  *probe[Health]
	nodes   *probe[Nodes]
	moves   *probe[Moves]
	changes *probe[[]history.Event]
	load    *probe[*load]
	traffic *probe[*traffic]
	stored  *probe[map[string]int64]
	lags    *probe[*lags]

	totalRate, brokerRates, topicRates, lagRecords, lagSeconds past
	brokerFlows, topicFlows                                    flowPast
}

type flowPast struct{ in, out past }

func (p *flowPast) add(at time.Time, flows map[string]flow) {
	in, out := make(map[string]float64, len(flows)), make(map[string]float64, len(flows))
	for name, f := range flows {
		in[name], out[name] = f.In, f.Out
	}
	p.in.add(at, in)
	p.out.add(at, out)
}

const totalSeries = "All topics"

func newSampler(c Cluster) *sampler {
	s := &sampler{}
	s.health = newProbe(func(ctx context.Context) (Health, time.Duration, error) {
		h, err := c.Health(ctx)
		if err != nil {
			return h, 0, err
		}
		return h, spread(h.Census.Partitions, partitionsSurveyed), nil
	})
	s.nodes = newProbe(func(ctx context.Context) (Nodes, time.Duration, error) {
		nodes, err := c.Nodes(ctx)
		return nodes, spread(s.partitions()*len(nodes.Stops), partitionsSurveyed), err
	})
	s.moves = newProbe(func(ctx context.Context) (Moves, time.Duration, error) {
		moves, err := c.Moves(ctx)
		return moves, spread(s.partitions(), partitionsSurveyed) + spread(len(moves.Running), partitionsListed), err
	})
	s.changes = newProbe(func(ctx context.Context) ([]history.Event, time.Duration, error) {
		events, err := c.Changes(ctx, shownChanges)
		return events, spread(s.partitions(), partitionsSurveyed), err
	})
	s.stored = newProbe(func(ctx context.Context) (map[string]int64, time.Duration, error) {
		sizes, err := c.Stored(ctx)
		if err != nil {
			return nil, 0, err
		}
		return sizes, storedRest + 6*spread(s.partitions(), partitionsListed), nil
	})
	s.load = newProbe(func(ctx context.Context) (*load, time.Duration, error) { return s.takeLoad(ctx, c) })
	s.traffic = newProbe(func(ctx context.Context) (*traffic, time.Duration, error) { return s.takeTraffic(ctx, c) })
	s.lags = newProbe(func(ctx context.Context) (*lags, time.Duration, error) { return s.takeLags(ctx, c) })
	return s
}

func (s *sampler) partitions() int {
	if r := s.load.read(); r.OK() {
		return r.Value.Partitions
	}
	return 0
}

// takeLoad leaves a gap in the plots if it fails.
func (s *sampler) takeLoad(ctx context.Context, c Cluster) (*load, time.Duration, error) {
	layout, err := c.Layout(ctx)
	l := measure(s.load.read().Value, layout)
	brokers, topics, total := map[string]float64{}, map[string]float64{}, map[string]float64{}
	if err == nil {
		total[totalSeries] = l.Rate
		for id, rate := range l.brokerRates {
			brokers[strconv.Itoa(int(id))] = rate
		}
		for _, t := range l.Topics {
			topics[t.Name] = t.Rate
		}
	}
	now := wallTime()
	s.totalRate.add(now, total)
	s.brokerRates.add(now, brokers)
	s.topicRates.add(now, topics)
	return l, spread(l.Partitions, partitionsListed), err
}

// takeTraffic leaves a gap in the plots if it fails.
func (s *sampler) takeTraffic(ctx context.Context, c Cluster) (*traffic, time.Duration, error) {
	counts, err := c.Traffic(ctx)
	t := &traffic{}
	if err == nil {
		var topics []*topicLoad
		if l := s.load.read(); l.OK() {
			topics = l.Value.Topics
		}
		t = measureTraffic(cmp.Or(s.traffic.read().Value, t).counts, counts, topics)
	}
	brokers := map[string]flow{}
	for id, f := range t.brokers {
		brokers[strconv.Itoa(int(id))] = f
	}
	now := wallTime()
	s.brokerFlows.add(now, brokers)
	s.topicFlows.add(now, t.topics)
	return t, spread(s.partitions(), partitionsListed), err
}

func (s *sampler) takeLags(ctx context.Context, c Cluster) (*lags, time.Duration, error) {
	groups, err := c.Groups(ctx)
	l := sumLags(groups)
	records, seconds := map[string]float64{}, map[string]float64{}
	for _, g := range l.Groups {
		records[g.Name], seconds[g.Name] = g.plotted()
	}
	now := wallTime()
	s.lagRecords.add(now, records)
	s.lagSeconds.add(now, seconds)
	return l, spread(len(l.Groups), groupsDescribed) + spread(s.partitionsFor(l), partitionsListed) + spread(groups.BytesRead, bytesFetched), err
}

// partitionsFor counts the groups' offsets, and the partitions of their topics, whose ends are all asked for.
func (s *sampler) partitionsFor(l *lags) (n int) {
	sampled, counted := s.load.read(), map[string]bool{}
	for _, g := range l.Groups {
		n += len(g.Partitions)
		for _, name := range g.Topics {
			if sampled.OK() && sampled.Value.byName[name] != nil && !counted[name] {
				n, counted[name] = n+len(sampled.Value.byName[name].Partitions), true
			}
		}
	}
	return n
}

type anyProbe interface {
	watch()
	sample(context.Context) time.Duration
	run(context.Context, time.Duration)
}

func (s *sampler) probes() []anyProbe {
	return []anyProbe{s.health, s.nodes, s.moves, s.changes, s.load, s.traffic, s.stored, s.lags}
}

func (s *sampler) run(ctx context.Context, interval time.Duration) {
	var running sync.WaitGroup
	for _, p := range s.probes() {
		running.Go(func() { p.run(ctx, interval) })
	}
	running.Wait()
}
