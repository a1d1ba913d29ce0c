package metrics

import (
	"slices"
)

// Kind is a metric's type in Prometheus.
type Kind string

// The kinds of metric.
const (
	Counter   Kind = "counter"
	Gauge     Kind = "gauge"
	Histogram Kind = "histogram"
)

// Origin says which nodes serve a metric.
type Origin string

// The origins of metrics.
const (
	EveryNode        Origin = "Every node"
	Brokers          Origin = "Brokers"
	Controllers      Origin = "Controllers"
	ActiveController Origin = "The active controller"
)

// Metric is the declaration of one metric.
type Metric struct {
	Origin Origin
	Kind   Kind
	Name   string
	Labels []string
	Help   string
	// JMX names the nearest thing in Kafka, if there is one.
	JMX string
}

// catalog is filled while the package's variables are initialised.
var catalog []*Metric

func declare(origin Origin, kind Kind, name, help, jmx string, labels ...string) *Metric {
	m := &Metric{Origin: origin, Kind: kind, Name: name, Labels: labels, Help: help, JMX: jmx}
	catalog = append(catalog, m)
	return m
}

// All lists the metrics in the order of their declaration.
func All() []*Metric { return slices.Clone(catalog) }

// bucketSeconds reach from a request that is served in place to a client's default timeout.
var bucketSeconds = []float64{0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30}
