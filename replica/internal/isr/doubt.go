package isr

import (
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// MayBeOutrun reports whether another leader may have committed records that this one lacks,
// given who is known to follow it still. That takes a replica that could be elected, and enough for the minimum ISR.
func (l *Leader) MayBeOutrun(follows func(metadata.BrokerID) bool) bool {
	absent, electable := 0, false
	for i := range l.followers {
		if f := &l.followers[i]; !follows(f.id) {
			absent++
			electable = electable || f.electable()
		}
	}
	return electable && absent >= l.minISR
}

// FollowedTo reports whether a follower has copied all below end, or none could have taken the lead.
func (l *Leader) FollowedTo(end logstore.Offset) bool {
	rivals := false
	for i := range l.followers {
		f := &l.followers[i]
		if f.end >= end {
			return true
		}
		rivals = rivals || f.electable()
	}
	return !rivals
}
