package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// leastTrust is longer than two of the observer's long polls.
	leastTrust = 2500 * time.Millisecond
	// leastSureness is longer than one, so that a broker is sure at least now and then.
	leastSureness = 1500 * time.Millisecond
	// A follower's word is good for as long as vouchedPolls idle fetches take, and leastVouch at least.
	vouchedPolls = 3
	leastVouch   = 1500 * time.Millisecond
)

// trustIn is how long an image is believed: no broker is fenced sooner after its last news.
func trustIn(cfg *config.Config, least time.Duration) time.Duration {
	return max(config.BrokerSessionTimeout.Get(cfg)-config.BrokerHeartbeatInterval.Get(cfg), least)
}

// Informed says that the published image held all that had been decided by a time.
// Once that is long ago, this broker may have been replaced as a leader without knowing.
func (m *Manager) Informed(asOf time.Time) {
	m.informed.Store(int64(m.clockAt(asOf)))
	if m.inDoubt(time.Now()) {
		return
	}
	for id, hosted := range m.doubted.Range {
		m.doubted.CompareAndDelete(id, hosted)
		p := hosted.(*partition)
		p.locked(func(w *wakeups) {
			if p.leader != nil {
				p.releaseWaiters(w)
			}
		})
	}
}

// imageAge is zero if nobody calls Informed.
func (m *Manager) imageAge(now time.Time) time.Duration {
	if informed := time.Duration(m.informed.Load()); informed != 0 {
		return max(m.clockAt(now)-informed, 0)
	}
	return 0
}

func (m *Manager) inDoubt(now time.Time) bool { return m.imageAge(now) > m.trust }

// standsBy reports whether a write with acks=1 may be acknowledged. A leader that has been replaced would
// drop it. One follower is proof enough, since without a controller a dead one stays in the ISR. It needs the lock.
func (p *partition) standsBy(write *pendingWrite) bool {
	return !write.request.doubted || p.leader.FollowedTo(write.next) || !p.m.inDoubt(time.Now())
}

// doubt refuses to speak of the end of a log that another leader may have carried further.
// Without a controller, the followers' fetches are the proof that none has. It needs the lock.
func (p *partition) doubt(now time.Time) error {
	if p.leader == nil || !p.m.inDoubt(now) {
		return nil
	}
	window := max(vouchedPolls*config.ReplicaFetchWaitMax.Get(p.m.config), leastVouch)
	follows := func(id metadata.BrokerID) bool {
		return slices.ContainsFunc(p.watchers, func(a *watch) bool { return a.session.replica == id && a.session.vouches(now, window) })
	}
	if !p.leader.MayBeOutrun(follows) {
		return nil
	}
	return wire.Errorf(kerr.NotLeaderForPartition, "broker %d hears from neither a controller nor its followers, and may no longer lead %v", p.m.self, p)
}

// doubtLoss refuses to tell a client that this log lacks what the client knows of, if a successor may have
// it. The client would give records up for lost, and the followers' word is too old for that. It needs the lock.
func (p *partition) doubtLoss(now time.Time) error {
	nobody := func(metadata.BrokerID) bool { return false }
	if p.leader == nil || p.m.imageAge(now) <= p.m.sureness || !p.leader.MayBeOutrun(nobody) {
		return nil
	}
	return wire.Errorf(kerr.NotLeaderForPartition, "broker %d is behind this client, has old metadata, and may no longer lead %v", p.m.self, p)
}

// vouches reports whether the reader has lately asked for the session's partitions. A fetch may have lain in a
// socket while this process was frozen, so all that is sure is that it was sent after the one before it had arrived.
func (s *session) vouches(now time.Time, window time.Duration) bool {
	sentAfter := time.Duration(s.sentAfter.Load())
	return sentAfter != 0 && s.m.clockAt(now)-sentAfter <= window
}
