package consensus

import (
	"testing"

	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

type statuses = map[int32]transport.Status

func at(term, index uint64, changes ...func(*transport.Status)) transport.Status {
	s := transport.Status{LastTerm: term, LastIndex: index, Leader: NoLeader}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func led(s *transport.Status)      { s.Leader = 3 }
func mine(s *transport.Status)     { s.Leader = 2 }
func standing(s *transport.Status) { s.Candidate = true }
func beaten(s *transport.Status)   { s.Beaten = true }
func leaving(s *transport.Status)  { s.Leaving = true }

func TestWhoStandsFirst(t *testing.T) {
	const never = -1
	for name, test := range map[string]struct {
		others statuses
		want   int
	}{
		"alone":                               {statuses{}, never},
		"lowest ID of equals":                 {statuses{3: at(2, 9)}, 0},
		"higher ID of equals":                 {statuses{1: at(2, 9)}, 1},
		"longest log":                         {statuses{1: at(2, 8), 3: at(1, 50)}, 0},
		"cannot win":                          {statuses{3: at(2, 10)}, never},
		"can win, but another is better":      {statuses{1: at(2, 8), 3: at(3, 1)}, 1},
		"another still has a leader":          {statuses{1: at(2, 8, led)}, never},
		"the lower ID still follows this one": {statuses{1: at(2, 9, mine)}, 0},
		"another is standing":                 {statuses{3: at(2, 9, standing)}, 1},
		"the lower ID cannot stand again":     {statuses{1: at(2, 9, beaten)}, 0},
		"the only other is about to go away":  {statuses{3: at(2, 9, leaving)}, never},
	} {
		place, ok := survey{statuses: test.others}.placeInLine(2, at(2, 9), 3)
		if !ok {
			place = never
		}
		if place != test.want {
			t.Errorf("%s: place %d, want %d", name, place, test.want)
		}
	}
}

func TestSuccessorIsTheFollowerWithTheMostCompleteLog(t *testing.T) {
	for name, test := range map[string]struct {
		others statuses
		want   int32
	}{
		"one is behind":                    {statuses{1: at(2, 8), 3: at(2, 9)}, 3},
		"one lost the last election":       {statuses{1: at(2, 8), 3: at(2, 9, beaten)}, 1},
		"one has yet to hear that it lost": {statuses{1: at(2, 9, standing), 3: at(2, 8)}, 3},
		"one is down":                      {statuses{3: at(2, 9)}, NoLeader},
		"one is leaving":                   {statuses{1: at(2, 9), 3: at(2, 9, leaving)}, NoLeader},
	} {
		if got := (survey{statuses: test.others}).successor(3); got != test.want {
			t.Errorf("%s: successor %d, want %d", name, got, test.want)
		}
	}
}
