package replica

import "time"

// noteAppend tells the leader's state of the log's end, and starts a sync if the
// topic's flush settings ask for one.
func (p *partition) noteAppend(w *wakeups, now time.Time) {
	p.carryOut(w, p.leader.Appended(now, p.log.End(), p.log.SyncDue()))
	p.startSync()
}

func (p *partition) startSync() {
	if leader := p.leader; leader.AwaitsSync() && !leader.syncing {
		leader.syncing = true
		p.m.workers.Go(func() { p.syncFor(leader) })
	}
}

// syncFor syncs until no append waits. All that arrive during one sync share the next.
func (p *partition) syncFor(leader *leadership) {
	for again := true; again; {
		synced, err := p.log.Sync()
		p.locked(func(w *wakeups) {
			if again = false; p.leader != leader {
				return
			}
			if err != nil {
				for _, write := range leader.waiters {
					w.finish(write, translate(err))
				}
				leader.waiters = nil
			} else {
				p.carryOut(w, leader.Synced(time.Now(), synced))
				again = leader.AwaitsSync()
			}
			leader.syncing = again
		})
	}
}
