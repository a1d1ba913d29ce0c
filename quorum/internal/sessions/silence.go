package sessions

import (
	"slices"
	"time"
)

// firstPatience is how long a broker may go unheard before it is listed as silent: by default, two heartbeats and a bit.
func (t *Table) firstPatience() time.Duration { return t.Timeout * 2 / 5 }

// Silent lists, in order, the brokers whose heartbeats are overdue, until they are heard or have been reported lost.
func (t *Table) Silent() []int32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	var ids []int32
	for s := range t.silent {
		ids = append(ids, int32(s.broker.ID))
	}
	slices.Sort(ids)
	return ids
}

// hear renews the wait for s's next heartbeat. A broker that was only slow, or is set to
// beat seldom, earns more patience, so that it is not listed again and again. The caller holds mu.
func (t *Table) hear(s *session, now time.Time) {
	if t.silent[s] {
		s.patience = now.Sub(s.heard) * 3 / 2
	}
	t.setSilent(s, false)
	s.heard, s.patience = now, max(s.patience, t.firstPatience())
	s.overdue = now.Add(s.patience)
}

// setSilent needs mu.
func (t *Table) setSilent(s *session, silent bool) {
	if t.silent[s] == silent {
		return
	}
	if silent {
		t.silent[s], s.overdue = true, time.Time{}
	} else {
		delete(t.silent, s)
	}
	t.SilenceChanged()
}
