package replica

import "time"

// tick does the little that is periodic, twice in replica.lag.time.max.ms.
func (m *Manager) tick() {
	for m.pause(m.maxLag/2, nil) {
		leaders := m.restlessLeaders()
		now := time.Now()
		for _, p := range leaders {
			p.locked(func(w *wakeups) { p.tick(w, now) })
		}
		m.sessions.expire(now)
		m.retryUnopened()
	}
}

func (m *Manager) restlessLeaders() (leaders []*partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.led {
		if !p.atRest.Load() {
			leaders = append(leaders, p)
		}
	}
	return leaders
}

func (p *partition) tick(w *wakeups, now time.Time) {
	if p.leader == nil {
		return
	}
	p.carryOut(w, p.leader.Tick(now))
	p.startSync() // The last may have found no descriptor.
	p.leader.expireOpenings(now)
	p.atRest.Store(p.leader.AtRest() && len(p.leader.openings) == 0)
}

// stir has the next tick visit a leader. It needs the partition's lock.
func (p *partition) stir() {
	if p.atRest.Load() {
		p.atRest.Store(false)
	}
}
