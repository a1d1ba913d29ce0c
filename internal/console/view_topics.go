package console

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const shownReaders = 12

type topicsPage struct {
	Request request
	Load    reading[*load]
	Stored  reading[map[string]int64]
	Traffic reading[*traffic]
	Order   string
	Rows    []topicRow
	Pager   pager
}

type topicRow struct {
	*topicLoad
	Spark string
	Flow  flow
	// Stored is nil if it is not known.
	Stored *int64
}

// Replicas is those of the first partition, as in `kctl topic list`.
func (t *topicLoad) Replicas() int {
	if len(t.Partitions) == 0 {
		return 0
	}
	return len(t.Partitions[0].Replicas)
}

// internalLast orders names only by whether they begin as those of Kafka's own topics do.
func internalLast(a, b string) int {
	prefix := func(name string) int { return len(name) - len(strings.TrimPrefix(name, "__")) }
	return cmp.Compare(prefix(a), prefix(b))
}

func lookUp[K comparable, V any](values map[K]V, key K) *V {
	if value, ok := values[key]; ok {
		return &value
	}
	return nil
}

func (c *console) topicsView(r request) (view, error) {
	p := topicsPage{Request: r, Load: c.load.read(), Stored: c.stored.read(), Traffic: c.traffic.read(), Order: cmp.Or(r.Get("order"), "name")}
	if !p.Load.OK() {
		return absence("Topics", p.Load), nil
	}
	stored, flowOf := p.Stored.Value, p.Traffic.Value.ofTopic
	order, ok := map[string]func(a, b *topicLoad) int{
		"name":       func(a, b *topicLoad) int { return internalLast(a.Name, b.Name) },
		"rate":       func(a, b *topicLoad) int { return cmp.Compare(b.Rate, a.Rate) },
		"in":         func(a, b *topicLoad) int { return cmp.Compare(flowOf(b.Name).In, flowOf(a.Name).In) },
		"out":        func(a, b *topicLoad) int { return cmp.Compare(flowOf(b.Name).Out, flowOf(a.Name).Out) },
		"size":       func(a, b *topicLoad) int { return cmp.Compare(stored[b.Name], stored[a.Name]) },
		"partitions": func(a, b *topicLoad) int { return cmp.Compare(len(b.Partitions), len(a.Partitions)) },
	}[p.Order]
	if !ok {
		return view{}, badRequest("The order is %q, but must be name, rate, in, out, size or partitions.", p.Order)
	}
	topics := matching(r, p.Load.Value.Topics, func(t *topicLoad) string { return t.Name })
	slices.SortStableFunc(topics, order)
	shown, pager, err := paginate(r, topics)
	for _, t := range shown {
		p.Rows = append(p.Rows, topicRow{t, sparkline(&c.topicRates, t.Name, r.Window), flowOf(t.Name), lookUp(stored, t.Name)})
	}
	p.Pager = pager
	return view{title: "Topics", template: "topics", data: p}, err
}

type topicPage struct {
	Request  request
	Load     reading[*load]
	Lags     reading[*lags]
	Stored   reading[map[string]int64]
	Topic    topicRow
	Chart    chart
	Bytes    bytesPanel
	Readers  []*groupLag
	Settings reading[topicSettings]
	// Map is nil if the partitions are few enough to list on one page.
	Map   *partitionMap
	Rows  []partitionRow
	Pager pager
}

type topicSettings struct{ Chosen, Defaults []Setting }

type partitionRow struct {
	Partition
	Start, End *int64
	Missing    []int32
	Rate       float64
}

// find looks only among the sampled topics, so no name from a URL is ever sent to the cluster.
func (l *load) find(name string) (*topicLoad, error) {
	if t := l.byName[name]; t != nil {
		return t, nil
	}
	return nil, notFound("There is no topic %q, or these credentials may not describe it.", name)
}

func (c *console) topicView(r request) (view, error) {
	name := r.Get("name")
	p := topicPage{Request: r, Load: c.load.read(), Lags: c.lags.read(), Stored: c.stored.read()}
	if !p.Load.OK() {
		return absence(name, p.Load), nil
	}
	t, err := p.Load.Value.find(name)
	if err != nil {
		return view{}, err
	}
	chosen, err := chosenRange(r, t.Partitions)
	if err != nil {
		return view{}, err
	}
	shown, pager, err := paginate(r, chosen)
	if err != nil {
		return view{}, err
	}
	p.Topic, p.Pager = topicRow{topicLoad: t, Stored: lookUp(p.Stored.Value, name)}, pager
	p.Chart = c.topicPlot("Records a second").of(r.Window, name)
	p.Bytes = bytesPanel{c.traffic.read(), []chart{
		plot{"Bytes produced a second", &c.topicFlows.in, inBytes, topicLabel}.of(r.Window, name),
		plot{"Bytes consumed a second", &c.topicFlows.out, inBytes, topicLabel}.of(r.Window, name),
	}}
	if p.Lags.OK() {
		p.Readers = p.Lags.Value.readersOf(name)
	}
	if len(chosen) > len(shown) {
		p.Map = newPartitionMap("Partitions", p.Load.Value, c.health.read())
		p.Map.Total = p.Map.row("All", "", chosen)
		p.Map.addRanges(r, chosen)
	}
	p.Settings = ask(c.answers, "settings of "+name, func(ctx context.Context) (topicSettings, error) { return c.settings(ctx, name) })
	p.Rows = c.partitionRows(t, shown)
	return view{title: name, template: "topic", data: p}, nil
}

func chosenRange(r request, partitions []Partition) ([]Partition, error) {
	first, firstErr := r.number("first", 0)
	last, lastErr := r.number("last", len(partitions)-1)
	if err := cmp.Or(firstErr, lastErr); err != nil {
		return nil, err
	}
	if first > last || last >= len(partitions) {
		return nil, badRequest("The topic has no partitions from %d to %d: they run from 0 to %d.", first, last, len(partitions)-1)
	}
	return partitions[first : last+1], nil
}

// readersOf sums up the groups for one topic alone.
func (l *lags) readersOf(topic string) (readers []*groupLag) {
	for _, g := range l.Groups {
		if !slices.Contains(g.Topics, topic) || len(readers) == shownReaders {
			continue
		}
		reader := &groupLag{Group: g.Group}
		for _, p := range g.Partitions {
			if p.Topic == topic {
				reader.add(p)
			}
		}
		readers = append(readers, reader)
	}
	return readers
}

func (c *console) settings(ctx context.Context, topic string) (sorted topicSettings, err error) {
	settings, err := c.cluster.Settings(ctx, topic)
	for _, s := range settings {
		if s.IsDefault {
			sorted.Defaults = append(sorted.Defaults, s)
		} else {
			sorted.Chosen = append(sorted.Chosen, s)
		}
	}
	return sorted, err
}

func (c *console) partitionRows(t *topicLoad, shown []Partition) (rows []partitionRow) {
	question := fmt.Sprint("bounds of ", t.ID, " ", shown[0].Index, " ", len(shown))
	known := ask(c.answers, question, func(ctx context.Context) (bounds, error) { return c.bounds(ctx, Topic{t.Name, t.ID, shown}) }).Value
	for _, p := range shown {
		rows = append(rows, partitionRow{p, lookUp(known.starts, p.Index), lookUp(known.ends, p.Index), p.missing(), t.activity[p.Index].rate})
	}
	return rows
}

// bounds has the partitions whose leaders answered.
type bounds struct{ starts, ends map[int32]int64 }

func (c *console) bounds(ctx context.Context, t Topic) (b bounds, err error) {
	var both errgroup.Group
	both.Go(func() (err error) {
		b.starts, err = c.cluster.Offsets(ctx, t, Earliest)
		return err
	})
	both.Go(func() (err error) {
		b.ends, err = c.cluster.Offsets(ctx, t, Latest)
		return err
	})
	err = both.Wait()
	return b, err
}
