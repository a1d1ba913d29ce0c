package metrics

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	// MaxSeries is how many series of one metric a scrape holds.
	MaxSeries = 10_000
	// maxLabelBytes has room for any topic's name.
	maxLabelBytes = 255
)

// A Source adds what one part of a node knows to a scrape.
type Source func(*Scrape)

// Scrape is one reading of a node's counters and gauges.
type Scrape struct {
	ctx      context.Context
	out      chan<- prometheus.Metric
	families map[*Metric]*family
}

type family struct {
	desc           *prometheus.Desc
	added, omitted int
}

// Context ends when the node stops serving metrics.
func (s *Scrape) Context() context.Context { return s.ctx }

func (s *Scrape) family(m *Metric) *family {
	if s.families[m] == nil {
		s.families[m] = &family{desc: prometheus.NewDesc(m.Name, m.Help, m.Labels, nil)}
	}
	return s.families[m]
}

// Add gives one series of a counter or a gauge its value. The labels may hold any bytes.
func (s *Scrape) Add(m *Metric, value float64, labels ...string) {
	f := s.family(m)
	if f.added == MaxSeries {
		f.omitted++
		return
	}
	f.added++
	kind := prometheus.GaugeValue
	if m.Kind == Counter {
		kind = prometheus.CounterValue
	}
	texts := make([]string, len(labels))
	for i, label := range labels {
		texts[i] = labelText(label)
	}
	s.out <- prometheus.MustNewConstMetric(f.desc, kind, value, texts...)
}

// AddFlag is Add with 1 for true and 0 for false.
func (s *Scrape) AddFlag(m *Metric, set bool, labels ...string) {
	if set {
		s.Add(m, 1, labels...)
	} else {
		s.Add(m, 0, labels...)
	}
}

// Omit notes a series whose value cannot be known now.
func (s *Scrape) Omit(m *Metric) { s.family(m).omitted++ }

func (s *Scrape) finish() {
	for _, m := range catalog {
		if f := s.families[m]; f != nil && f.omitted > 0 {
			s.Add(OmittedSeries, float64(f.omitted), m.Name)
		}
	}
}

// labelText leaves ordinary text as it is, and quotes the rest. Different texts must
// stay different, as two series with the same labels would spoil the scrape.
func labelText(text string) string {
	switch {
	case len(text) > maxLabelBytes:
		sum := sha256.Sum256([]byte(text))
		return fmt.Sprintf("%q...%x", text[:maxLabelBytes/2], sum[:8])
	case text == "", text[0] == '"', !utf8.ValidString(text), strings.ContainsFunc(text, unicode.IsControl):
		return strconv.Quote(text)
	}
	return text
}

func (s *Scrape) addDisk(dir string) {
	disk, err := vfs.OS.Space(dir)
	if err != nil {
		s.Omit(DiskSize)
		s.Omit(DiskUsable)
		return
	}
	s.Add(DiskSize, float64(disk.TotalBytes), dir)
	s.Add(DiskUsable, float64(disk.UsableBytes), dir)
}

// collector is the Endpoint as the registry sees it.
type collector Endpoint

// Describe names nothing, which lets the set of series differ from scrape to scrape.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	s := &Scrape{ctx: c.ctx, out: out, families: map[*Metric]*family{}}
	o, n := c.options, c.node.Load()
	s.Add(NodeInfo, 1, o.ClusterID, strconv.Itoa(int(o.Config.NodeID)), string(o.Role))
	s.AddFlag(Ready, n.ready() == nil)
	dirs := o.Config.LogDirs
	if o.Role == config.RoleController {
		dirs = []string{o.Config.MetadataLogDir}
	}
	for _, dir := range dirs {
		s.addDisk(dir)
	}
	for _, source := range n.sources {
		source(s)
	}
	s.finish()
}
