package console

import (
	"cmp"
	"slices"
)

type loadPage struct {
	Request           request
	Load              reading[*load]
	ByBroker, ByTopic chart
	Bytes             bytesPanel
	Map               *partitionMap
	Pager             pager
}

// bytesPanel is the plots of bytes, or why there are none.
type bytesPanel struct {
	Traffic reading[*traffic]
	Charts  []chart
}

func brokerLabel(id string) (name, url string)   { return "Broker " + id, "" }
func topicLabel(topic string) (name, url string) { return topic, topicURL(topic) }

func (c *console) topicPlot(title string) plot {
	return plot{title, &c.topicRates, inRecords, topicLabel}
}

func (c *console) loadView(r request) (view, error) {
	p := loadPage{Request: r, Load: c.load.read()}
	if !p.Load.OK() {
		return absence("Load", p.Load), nil
	}
	p.ByBroker = plot{"Records a second, by leading broker", &c.brokerRates, inRecords, brokerLabel}.ofLargest(r.Window)
	p.ByTopic = c.topicPlot("Records a second, by topic").ofLargest(r.Window)
	p.Bytes = bytesPanel{c.traffic.read(), []chart{
		plot{"Bytes produced a second, by broker", &c.brokerFlows.in, inBytes, brokerLabel}.ofLargest(r.Window),
		plot{"Bytes produced a second, by topic", &c.topicFlows.in, inBytes, topicLabel}.ofLargest(r.Window),
		plot{"Bytes consumed a second, by broker", &c.brokerFlows.out, inBytes, brokerLabel}.ofLargest(r.Window),
		plot{"Bytes consumed a second, by topic", &c.topicFlows.out, inBytes, topicLabel}.ofLargest(r.Window),
	}}

	// Rates are left out of the order, so that rows stay where they are.
	topics := matching(r, p.Load.Value.Topics, func(t *topicLoad) string { return t.Name })
	slices.SortStableFunc(topics, func(a, b *topicLoad) int {
		return cmp.Or(cmp.Compare(b.Offline, a.Offline), cmp.Compare(b.Missing, a.Missing), cmp.Compare(len(b.Partitions), len(a.Partitions)))
	})
	all := make([][]Partition, len(topics))
	for i, t := range topics {
		all[i] = t.Partitions
	}
	p.Map = newPartitionMap("Topic", p.Load.Value, c.health.read())
	p.Map.Total, p.Map.WithRates = p.Map.row(count(len(topics), "topic"), "", all...), len(topics) == len(p.Load.Value.Topics)
	shown, pager, err := paginate(r, topics)
	for _, t := range shown {
		p.Map.Rows = append(p.Map.Rows, p.Map.row(t.Name, topicURL(t.Name), t.Partitions))
	}
	p.Pager = pager
	return view{title: "Load", template: "load", data: p}, err
}
