package console

import (
	"fmt"
	"maps"
	"slices"
)

const (
	// mapRanges is the most rows into which a topic's map cuts its partitions.
	mapRanges = 25
	// skewFrom is the percentage of leaders above an even share from which a broker is marked.
	skewFrom = 20
)

// partitionMap counts replicas on each broker, for rows that each stand for some partitions.
// Its size depends on the rows that are asked for, and not on the partitions.
type partitionMap struct {
	// Heading says what the rows are.
	Heading string
	Brokers []mapBroker
	Total   mapRow
	Rows    []mapRow
	// WithRates is for a map of all topics, since the brokers' rates are of all.
	WithRates bool

	columns map[int32]int
	up      int
}

type mapBroker struct {
	ID   int32
	Rack string
	Up   bool
	Rate float64
}

type mapRow struct {
	Name, URL           string
	Partitions, Offline int
	Cells               []mapCell
}

type mapCell struct {
	Leads, Holds, Missing int
	// Excess is the percentage by which Leads is above an even share, if that counts as skew.
	Excess int
	// The bar's parts end at these percentages of the row's fullest cell: leaders, followers in sync, and the missing.
	LeadsTo, InSyncTo, HoldsTo float64
}

func newPartitionMap(heading string, l *load, h reading[Health]) *partitionMap {
	m := &partitionMap{Heading: heading, columns: map[int32]int{}}
	for i, id := range slices.Sorted(maps.Keys(l.live)) {
		m.columns[id], m.Brokers = i, append(m.Brokers, mapBroker{ID: id, Up: l.live[id], Rate: l.brokerRates[id]})
		if l.live[id] {
			m.up++
		}
	}
	if h.OK() {
		for _, b := range h.Value.Census.Brokers {
			if i, ok := m.columns[int32(b.ID)]; ok {
				m.Brokers[i].Rack = b.Rack
			}
		}
	}
	return m
}

func (m *partitionMap) row(name, url string, sets ...[]Partition) mapRow {
	row := mapRow{Name: name, URL: url, Cells: make([]mapCell, len(m.Brokers))}
	for _, partitions := range sets {
		for _, p := range partitions {
			m.place(&row, p)
		}
	}
	fullest := 0
	for _, cell := range row.Cells {
		fullest = max(fullest, cell.Holds)
	}
	share := (row.Partitions - row.Offline + m.up - 1) / max(m.up, 1)
	for i := range row.Cells {
		c := &row.Cells[i]
		c.LeadsTo, c.InSyncTo, c.HoldsTo = percent(c.Leads, fullest), percent(c.Holds-c.Missing, fullest), percent(c.Holds, fullest)
		// One leader too many is as even as some layouts can be.
		if excess := int(percent(c.Leads-share, share)); excess >= skewFrom && c.Leads > share+1 {
			c.Excess = excess
		}
	}
	return row
}

func (m *partitionMap) place(row *mapRow, p Partition) {
	if row.Partitions++; p.Leader == NoLeader {
		row.Offline++
	}
	for _, id := range p.Replicas {
		i, registered := m.columns[id]
		if !registered {
			continue
		}
		cell := &row.Cells[i]
		if cell.Holds++; id == p.Leader {
			cell.Leads++
		} else if !slices.Contains(p.ISR, id) {
			cell.Missing++
		}
	}
}

// addRanges cuts consecutive partitions into rows of a round size, each of which leads to a closer map.
func (m *partitionMap) addRanges(r request, partitions []Partition) {
	for some := range slices.Chunk(partitions, int(decimalStep(float64(len(partitions))/mapRanges))) {
		first, last := some[0].Index, some[len(some)-1].Index
		if first == last {
			m.Rows = append(m.Rows, m.row(fmt.Sprint(first), "", some))
		} else {
			m.Rows = append(m.Rows, m.row(fmt.Sprintf("%d–%d", first, last), r.With("first", first, "last", last, "page", ""), some))
		}
	}
}
