package sessions

import (
	"context"
	"time"
)

func (t *Table) broke(s *session, connection <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sessions[s.broker.ID] == s && s.connection == connection {
		s.connection = nil
		t.probe(s, probesAfterBreak)
	}
}

// probe starts to look for evidence that s's broker is gone. The caller holds mu.
func (t *Table) probe(s *session, attempts int) {
	s.probing = true
	t.tasks.Go(func() {
		refused := t.refusesWithin(s, attempts)
		t.mu.Lock()
		defer t.mu.Unlock()
		s.probing = false
		// A heartbeat in the meantime outweighs the refusal.
		if refused && t.sessions[s.broker.ID] == s && s.connection == nil {
			t.lose(s, "it is not connected and its port refuses connections")
		}
	})
}

func (t *Table) refusesWithin(s *session, attempts int) bool {
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	for attempt := 0; !t.Refused(ctx, s.broker); attempt++ {
		if attempt+1 == attempts {
			return false
		}
		select {
		case <-time.After(time.Millisecond << attempt):
		case <-ctx.Done():
			return false
		}
	}
	return true
}
