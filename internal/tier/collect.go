package tier

import (
	"slices"
	"time"
)

// collectInterval is how often a leader looks for what a deposed one may have uploaded late.
// It also looks when its epoch begins, and after any failure.
const collectInterval = 6 * time.Hour

// suspectOrphans has the next tidy list the folder, since there may be objects that litter does not name. It needs working.
func (p *Partition) suspectOrphans() { p.collectAt = time.Time{} }

// tidy deletes what the catalog in force does not list. It needs working, and that every commit is settled.
func (p *Partition) tidy() error {
	litter := p.litter
	p.litter = nil
	if time.Now().Before(p.collectAt) {
		err := p.discard(litter)
		if err != nil {
			p.suspectOrphans()
		}
		return err
	}
	state := p.state.Load()
	if !state.enabled && state.Version == 0 && p.s.image.Load().Generation().Number > 0 {
		return nil // What lies there may be from before the restore, and is found if the topic is tiered again.
	}
	orphans, err := p.orphans(state)
	if err == nil {
		err = p.discard(orphans)
	}
	if err == nil {
		p.collectAt = time.Now().Add(collectInterval)
	}
	return err
}

func (p *Partition) orphans(state *State) ([]string, error) {
	if state.undiscovered {
		return nil, nil
	}
	c, err := p.catalog(state)
	if err != nil {
		return nil, err
	}
	expected := len(segmentSuffixes) * len(c.Segments)
	if state.Segments == 0 && state.Version > 0 { // All that it had may be waiting to go.
		expected = manyNames
	}
	names, err := p.s.store.list(p.ctx, p.folder, expected)
	listed := make(map[stem]bool, len(c.Segments)+1)
	listed[catalogStem(state.Remote)] = true
	for i := range c.Segments {
		listed[c.Segments[i].stem()] = true
	}
	return slices.DeleteFunc(names, func(name string) bool {
		s, _, ours := parseName(name)
		return !ours || listed[s] || s.epoch > p.epoch
	}), err
}

// discard takes catalogs first, so that one which is found after a restore has its segments.
func (p *Partition) discard(names []string) error {
	var catalogs, rest []string
	for _, name := range names {
		if _, suffix, _ := parseName(name); suffix == catalogSuffix {
			catalogs = append(catalogs, name)
		} else {
			rest = append(rest, name)
		}
	}
	if err := p.s.store.remove(p.ctx, catalogs); err != nil {
		return err
	}
	return p.s.store.remove(p.ctx, rest)
}
