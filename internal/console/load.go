package console

import (
	"math"
	"slices"
	"time"
)

// unknown is a rate or a lag that could not be measured. It spreads to every sum that it is part of.
var unknown = math.NaN()

// load is a Layout with what has been written since the one before. Rates are in records a second.
type load struct {
	Topics     []*topicLoad
	Partitions int
	Rate       float64

	live        map[int32]bool
	byName      map[string]*topicLoad
	brokerRates map[int32]float64
}

type topicLoad struct {
	Topic
	Rate float64
	// Missing counts replicas outside the ISR, and Offline partitions without a leader.
	Missing, Offline int
	activity         []activity // For each partition.
}

type activity struct {
	rate float64
	grew time.Time
}

// measure takes rates from the growth of high watermarks, which retention and compaction do not move. Before may be nil.
func measure(before *load, layout Layout) *load {
	l := &load{live: layout.Live, byName: make(map[string]*topicLoad, len(layout.Topics)), brokerRates: map[int32]float64{}}
	for id := range layout.Live {
		l.brokerRates[id] = 0
	}
	for _, topic := range layout.Topics {
		was := &topicLoad{}
		if before != nil && before.byName[topic.Name] != nil && before.byName[topic.Name].ID == topic.ID {
			was = before.byName[topic.Name]
		}
		t := l.measureTopic(was, topic)
		l.Topics, l.byName[t.Name] = append(l.Topics, t), t
		l.Partitions += len(t.Partitions)
		l.Rate += t.Rate
	}
	return l
}

func (l *load) measureTopic(was *topicLoad, topic Topic) *topicLoad {
	t := &topicLoad{Topic: topic, activity: make([]activity, len(topic.Partitions))}
	for i, p := range topic.Partitions {
		old := Partition{Leader: p.Leader}
		if i < len(was.Partitions) {
			old, t.activity[i].grew = was.Partitions[i], was.activity[i].grew
		}
		rate := rateOf(old, p)
		if t.activity[i].rate = rate; rate > 0 {
			t.activity[i].grew = p.ReadAt
		}
		t.Rate += rate
		if old.Leader != p.Leader && rate != 0 { // Nothing says how much each of the two took.
			rate = unknown
			l.credit(old.Leader, rate)
		}
		l.credit(p.Leader, rate)
		t.Missing += len(p.missing())
		if p.Leader == NoLeader {
			t.Offline++
		}
	}
	return t
}

func (l *load) credit(broker int32, rate float64) {
	if broker != NoLeader {
		l.brokerRates[broker] += rate
	}
}

func rateOf(old, p Partition) float64 {
	switch {
	case p.Leader == NoLeader && old.Leader == NoLeader, !p.ReadAt.IsZero() && p.End == 0:
		return 0
	case old.ReadAt.IsZero() || !p.ReadAt.After(old.ReadAt) || p.End < old.End:
		return unknown
	}
	return float64(p.End-old.End) / p.ReadAt.Sub(old.ReadAt).Seconds()
}

func (p Partition) missing() (replicas []int32) {
	for _, id := range p.Replicas {
		if !slices.Contains(p.ISR, id) {
			replicas = append(replicas, id)
		}
	}
	return replicas
}
