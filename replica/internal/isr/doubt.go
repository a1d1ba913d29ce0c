package isr

import "github.com/kontiki-log/kontiki/metadata"

// MayBeOutrun reports whether another leader may have committed records that this one lacks,
// given who is known to follow it still. That takes a replica that could be elected, and enough for the minimum ISR.
func (l *Leader) MayBeOutrun(follows func(metadata.BrokerID) bool) bool {
	absent, electable := 0, false
	for i := range l.followers {
		if f := &l.followers[i]; !follows(f.id) {
			absent++
			electable = electable || f.inSync || f.proposed || f.eligible
		}
	}
	return electable && absent >= l.minISR
}
