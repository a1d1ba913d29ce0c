package transport

import (
	"testing"

	"github.com/kontiki-log/kontiki/metadata"
)

type lineageInMemory struct{ joined metadata.Generation }

func (l *lineageInMemory) Generation() metadata.Generation { return l.joined }

func (l *lineageInMemory) Join(g metadata.Generation) error {
	if g.Number > l.joined.Number {
		l.joined = g
	}
	return nil
}

func TestOnlyABlankVoterCrossesGenerations(t *testing.T) {
	voter := func(generation int64, lastIndex uint64) *greeting {
		return &greeting{ClusterID: "c", Self: Member{Name: FounderName(1)}, Generation: generation, Status: Status{LastIndex: lastIndex}}
	}
	for name, c := range map[string]struct {
		own, peer *greeting
		admitted  bool
		joined    int64
	}{
		"one generation":              {voter(5, 9), voter(5, 1), true, 5},
		"a survivor calls":            {voter(5, 1), voter(0, 900), false, 5},
		"a survivor is called":        {voter(0, 900), voter(5, 1), false, 0},
		"restored with other numbers": {voter(5, 1), voter(6, 1), false, 5},
		"a blank voter calls":         {voter(5, 9), voter(0, 0), true, 5},
		"a blank voter is called":     {voter(0, 1), voter(5, 9), true, 5},
	} {
		s := &streams{Options: Options{Lineage: &lineageInMemory{metadata.Generation{Number: c.own.Generation}}}}
		if err := s.matchGeneration(c.own, c.peer); (err == nil) != c.admitted || s.generation() != c.joined {
			t.Errorf("%s: got %v and generation %d, want admitted %t and %d", name, err, s.generation(), c.admitted, c.joined)
		}
	}
}
