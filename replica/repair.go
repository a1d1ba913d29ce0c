package replica

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// A round that mends nothing is repeated after a pause between these two, or when the metadata changes.
	shortestRepairPause = 100 * time.Millisecond
	longestRepairPause  = 10 * time.Second
	// damageReportInterval is how soon a new controller hears of damage.
	damageReportInterval = 5 * time.Second
)

// repairer knows which replicas are damaged. It has a goroutine only while some are.
type repairer struct {
	news     pause.Signal
	repaired atomic.Int64 // bytes

	mu      sync.Mutex
	running bool
	// damaged has, for each, the ranges that the last round could not get.
	damaged map[*partition][]shortfall
}

// A shortfall is the start of some damage, as far as no replica that answered has it.
type shortfall struct {
	from, to logstore.Offset
	silent   []int32 // the replicas that gave no answer, or none that could be used
	cause    error
}

// DamageFound has a log's damage repaired from the other replicas. It takes no partition's lock.
func (m *Manager) DamageFound(log *logstore.Log) {
	p, r := m.hostedAs(log.ID().Partition), &m.repairs
	if p == nil || len(log.Damage()) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	if !r.running {
		r.running, r.damaged = true, map[*partition][]shortfall{}
		m.workers.Go(m.repair)
	}
	if _, known := r.damaged[p]; !known {
		r.damaged[p] = nil
	}
	r.news.Raise()
}

// settle returns once no goroutine can be started any more. The Manager's context must have ended.
func (r *repairer) settle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.damaged = map[*partition][]shortfall{}
}

// outstanding forgets the replicas that are whole or gone, and lists the rest.
func (m *Manager) outstanding() []*partition {
	r := &m.repairs
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.damaged, func(p *partition, _ []shortfall) bool {
		return m.hostedAs(p.log.ID().Partition) != p || len(p.log.Damage()) == 0
	})
	return slices.SortedFunc(maps.Keys(r.damaged), func(a, b *partition) int { return cmp.Compare(a.String(), b.String()) })
}

// retire ends the goroutine's duty unless damage has been found meanwhile.
func (r *repairer) retire() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running = len(r.damaged) > 0
	return !r.running
}

func (r *repairer) shortfalls(p *partition) []shortfall {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.damaged[p]
}

func (r *repairer) setShortfalls(p *partition, shortfalls []shortfall) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.damaged[p] = shortfalls
}

func (m *Manager) repair() {
	var controller damageReporter
	for backoff := time.Duration(0); m.ctx.Err() == nil; {
		round := repairRound{Manager: m, img: m.image.Load(), donors: map[metadata.BrokerID]*peer.Client{}}
		for _, p := range m.outstanding() {
			round.mend(p)
		}
		round.close()
		left := m.outstanding()
		if told := controller.tell(m, left); told && len(left) == 0 && m.repairs.retire() {
			return
		}
		if round.progressed {
			backoff = 0
			continue
		}
		backoff = min(max(2*backoff, shortestRepairPause), longestRepairPause)
		m.pause(shortestRepairPause, nil)
		m.pause(backoff-shortestRepairPause, m.repairs.news)
	}
}

// checkSequencesKnown holds idempotent producers off while a repair may yet show what they wrote.
// The retry of a damaged batch would be stored again, and the batch after it refused as out of order.
func (p *partition) checkSequencesKnown() error {
	if !p.log.MissesSequences() {
		return nil
	}
	ranges := p.damagedRanges()
	if len(ranges) > 0 && !slices.ContainsFunc(ranges, func(r wire.DamagedRange) bool { return !r.Unavailable || len(r.Silent) > 0 }) {
		return nil
	}
	return fmt.Errorf("%w: the sequences of producers in %v are unknown until it is repaired", logstore.ErrDamaged, p)
}
