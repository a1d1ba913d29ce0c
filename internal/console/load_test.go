package console

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestRatesAreNeverMadeUp(t *testing.T) {
	at := func(second int64, leader int32, end int64) Partition {
		return Partition{Leader: leader, End: end, ReadAt: time.Unix(second, 0)}
	}
	layout := func(id string, partitions ...Partition) Layout {
		return Layout{Live: map[int32]bool{1: true, 2: true}, Topics: []Topic{{"t", id, partitions}}}
	}
	steady, offline := layout("a", at(1, 1, 100)), layout("a", Partition{Leader: NoLeader})
	for name, test := range map[string]struct {
		before, after Layout
		want          string // Of the topic, and of brokers 1 and 2.
	}{
		"writes":                  {steady, layout("a", at(3, 1, 300)), "100 100 0"},
		"none":                    {steady, layout("a", at(3, 1, 100)), "0 0 0"},
		"a long pause":            {steady, layout("a", at(101, 1, 300)), "2 2 0"},
		"a new leader":            {steady, layout("a", at(3, 2, 300)), "100 NaN NaN"},
		"a new leader, no writes": {steady, layout("a", at(3, 2, 100)), "0 0 0"},
		"a silent leader":         {steady, layout("a", Partition{Leader: 1}), "NaN NaN 0"},
		"it answers again":        {layout("a", Partition{Leader: 1}), steady, "NaN NaN 0"},
		"it goes offline":         {steady, offline, "NaN NaN 0"},
		"it stays offline":        {offline, offline, "0 0 0"},
		"it returns":              {offline, steady, "NaN NaN 0"},
		"truncation":              {steady, layout("a", at(3, 1, 50)), "NaN NaN 0"},
		"first sight":             {Layout{}, steady, "NaN NaN 0"},
		"a namesake":              {steady, layout("b", at(3, 1, 9000)), "NaN NaN 0"},
		"a new, empty partition":  {steady, layout("a", at(3, 1, 300), at(3, 2, 0)), "100 100 0"},
		"beyond 2^53":             {layout("a", at(1, 1, 1<<62)), layout("a", at(2, 1, 1<<62+1)), "1 1 0"},
	} {
		l := measure(measure(nil, test.before), test.after)
		if got := fmt.Sprint(l.Topics[0].Rate, l.brokerRates[1], l.brokerRates[2]); got != test.want {
			t.Errorf("%s: rates of %s, want %s", name, got, test.want)
		}
	}
}

func TestAnOutageBreaksTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFakeCluster()
		s := newSampler(f)
		for i := range int64(20) {
			f.layout.Topics = []Topic{{"t", "id", []Partition{{Leader: 1, End: 1000 + 20*i, ReadAt: time.Now()}}}}
			if f.errs["Layout"] = nil; i/3 == 3 {
				f.errs["Layout"] = errors.New("down")
			}
			s.load.sample(t.Context())
			time.Sleep(interval)
		}
		c := plot{"", &s.topicRates, inRecords, func(name string) (string, string) { return name, "" }}.ofLargest(window{length: time.Hour, now: time.Now()})
		if l := c.Lines[0]; strings.Count(l.Path, "M") != 2 || l.Now != "10" || l.Mean != "10" || l.Peak != "10" {
			t.Errorf("want two pieces of a level line at 10, got %+v", l)
		}
	})
}

func TestThePastIsBoundedAndKeepsTheLargest(t *testing.T) {
	var p past
	values := map[string]float64{}
	for i := range 2 * keptSeries {
		values[fmt.Sprint("steady ", i)] = 10
	}
	p.add(time.Unix(0, 0), values)
	values["newcomer"], values["equal"] = 1000, 11
	p.add(time.Unix(1, 0), values)
	if names, of := p.largest(1, time.Time{}); names[0] != "newcomer" || of != keptSeries || p.series["equal"] != nil {
		t.Errorf("the largest is %q of %d", names, of)
	}
	for i := range int64(keptSamples + 5) {
		p.add(time.Unix(2+i, 0), map[string]float64{"newcomer": 1})
	}
	if points := p.trace("newcomer", time.Time{}).points; len(points) != keptSamples || points[0].at.Unix() != 7 || len(p.series) != 1 {
		t.Errorf("%d series are left, and %d points from %v", len(p.series), len(points), points[0].at)
	}
}

func TestLagSaysWhatIsNotKnown(t *testing.T) {
	zero := new(int64)
	dated, undated := Position{Committed: zero, Lag: new(int64(5)), Age: new(time.Minute)}, Position{Committed: zero, Lag: new(int64(7))}
	silent, level := Position{Committed: zero}, Position{Committed: zero, Lag: zero}
	for want, partitions := range map[string][]Position{
		"5, 1 min, 5 60":            {dated, level, {}},
		"12, ≥ 1 min, 12 60":        {dated, undated},
		"7, unknown, 7 NaN":         {undated, level},
		"≥ 5, ≥ 1 min, NaN NaN":     {dated, silent},
		"unknown, unknown, NaN NaN": {level, silent},
		"0, 0 s, 0 0":               {level},
		"–, –, NaN NaN":             {{}},
	} {
		g := sumLags(Groups{List: []Group{{Partitions: partitions}}}).Groups[0]
		if got := g.RecordsText() + ", " + g.SecondsText() + ", " + fmt.Sprint(g.plotted()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestFormats(t *testing.T) {
	for want, got := range map[string]string{
		"9,223,372,036,854,775,807": number(int64(1<<63 - 1)), "-123": number(-123), "999": compact(999.4), "1k": compact(999.6), "12.3k": compact(12345),
		"0.25": compact(0.25), "0.4 s": span(0.44), "59 s": span(59.4), "1 min": span(59.6), "1 h 1 min": span(3690), "400 d 1 h": span(400*day + hour),
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
