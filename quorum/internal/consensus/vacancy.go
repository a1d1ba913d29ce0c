package consensus

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

const (
	surveyTimeout    = 250 * time.Millisecond
	firstSurveyDelay = time.Millisecond
	maxSurveyDelay   = 16 * time.Millisecond
	// A dying process closes its sockets one by one, so a leader that still answers
	// after its connection broke is asked a few times.
	leaderChecks = 5
)

// survey is what the other voters said, or how they failed to.
type survey struct {
	statuses map[int32]transport.Status
	refused  map[int32]bool
	voters   []Member
}

func (n *Node) survey(ctx context.Context) survey { return n.surveyWithin(ctx, surveyTimeout) }

func (n *Node) surveyWithin(ctx context.Context, limit time.Duration) survey {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	s := survey{statuses: map[int32]transport.Status{}, refused: map[int32]bool{}, voters: n.VotingMembers()}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, m := range s.voters {
		id := m.ID()
		if m.Name == n.self.Name {
			continue
		}
		calls.Go(func() {
			status, err := n.transport.Survey(ctx, m)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				s.statuses[id] = status
			}
			s.refused[id] = errors.Is(err, syscall.ECONNREFUSED)
		})
	}
	calls.Wait()
	return s
}

// vacated reports whether leader is gone, or has restarted and leads no more.
func (s survey) vacated(leader int32) bool {
	status, answered := s.statuses[leader]
	return s.refused[leader] || answered && status.Leader != leader
}

// placeInLine says how many voters should stand before id. It is false if id
// should not stand at all: somebody follows another leader, or id cannot win.
func (s survey) placeInLine(id int32, own transport.Status, voters int) (int, bool) {
	ahead, supporters := 0, 1
	for otherID, other := range s.statuses {
		if other.Leader != NoLeader && other.Leader != id {
			return 0, false
		}
		if other.Leaving {
			continue
		}
		order := compareLogs(other, own)
		if order <= 0 {
			supporters++
		}
		mayStand := !other.Beaten && other.Leader == NoLeader
		if mayStand && (order > 0 || order == 0 && (other.Candidate || otherID < id)) {
			ahead++
		}
	}
	return ahead, supporters > voters/2
}

func compareLogs(a, b transport.Status) int {
	return cmp.Or(cmp.Compare(a.LastTerm, b.LastTerm), cmp.Compare(a.LastIndex, b.LastIndex))
}

// vacancy is the finding that a term's leader is gone.
type vacancy struct {
	term  uint64
	found time.Time
}

func (n *Node) noteVacancy(view transport.Status) {
	if last := n.vacancy.Swap(&vacancy{term: view.Term, found: time.Now()}); last == nil || last.term != view.Term {
		n.options.Logger.Info("the active controller is gone", "voter", view.Leader)
	}
}

// suspect starts a search for a vacancy.
func (n *Node) suspect() { n.suspicion.Raise() }

func (n *Node) watchForVacancy(ctx context.Context) {
	for {
		n.fillVacancy(ctx)
		select {
		case <-n.suspicion:
		case <-ctx.Done():
			return
		}
	}
}

// fillVacancy works until there is a leader, or raft's timeouts have taken over.
func (n *Node) fillVacancy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*n.options.Silence)
	defer cancel()
	// A voter waits this long for each one that is better placed to stand.
	turn := n.options.Silence / 3
	var line waitingLine
	checks := 0
	for delay := firstSurveyDelay; ; delay = min(2*delay, maxSurveyDelay) {
		before := owner{n}.Status()
		if before.Leader == n.options.NodeID || before.Leaving || checks == leaderChecks || !n.IsVoter() {
			return
		}
		s := n.survey(ctx)
		if before.Leader != NoLeader && s.vacated(before.Leader) {
			n.noteVacancy(before)
		}
		switch own := (owner{n}).Status(); {
		case own.Leader != NoLeader:
			checks++
		case own.Term == before.Term && n.Raft.State() == raft.Follower:
			checks = 0
			place, ok := s.placeInLine(n.options.NodeID, own, len(s.voters))
			if ok && n.IsVoter() && line.waited(own.Term) >= time.Duration(place)*turn {
				n.transport.Campaign()
			}
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
	}
}

// waitingLine times a vacancy. A new term means that somebody has stood, and gets
// a full turn to win.
type waitingLine struct {
	term  uint64
	since time.Time
}

func (w *waitingLine) waited(term uint64) time.Duration {
	if w.since.IsZero() || w.term != term {
		w.term, w.since = term, time.Now()
	}
	return time.Since(w.since)
}
