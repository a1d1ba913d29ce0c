// Package logging gives each part of a node a logger whose level can be changed
// while the node runs.
//
// A part follows the root's level until it is given one of its own. Writing a
// line takes no lock of this package.
package logging

import (
	"sync"

	"github.com/hashicorp/go-hclog"
)

// Root is the name of the logger that all parts follow.
const Root = "root"

// Tree is the root logger of a node. The loggers that its Named returns are its parts.
type Tree struct {
	hclog.Logger
	newPart func(name string) hclog.Logger

	mu    sync.Mutex
	parts map[string]*part
}

type part struct {
	hclog.Logger
	hasOwnLevel bool
}

// New returns a Tree whose loggers all write as o says.
func New(o hclog.LoggerOptions) *Tree {
	// Each part is a root to hclog. Its ways to give a sublogger a level either do not
	// reach the loggers that With has already derived, or are not safe for concurrent use.
	o.Mutex = new(sync.Mutex)
	newPart := func(name string) hclog.Logger { return newLogger(&o).Named(name) }
	return &Tree{Logger: newLogger(&o), newPart: newPart, parts: map[string]*part{}}
}

// Adopt returns log if it is a Tree. Any other logger decides for itself whether
// its subloggers have levels of their own.
func Adopt(log hclog.Logger) *Tree {
	if t, ok := log.(*Tree); ok {
		return t
	}
	return &Tree{Logger: log, newPart: log.Named, parts: map[string]*part{}}
}

// Named returns the logger of a part, which is the same for the same name.
func (t *Tree) Named(name string) hclog.Logger {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.parts[name] == nil {
		t.parts[name] = &part{Logger: t.newPart(name)}
		t.parts[name].SetLevel(t.GetLevel())
	}
	return t.parts[name].Logger
}

// Levels returns the level of Root and of every part.
func (t *Tree) Levels() map[string]hclog.Level {
	t.mu.Lock()
	defer t.mu.Unlock()
	levels := map[string]hclog.Level{Root: t.GetLevel()}
	for name, p := range t.parts {
		levels[name] = p.GetLevel()
	}
	return levels
}

// Change sets the levels of loggers that Levels lists. hclog.NoLevel lets a part follow Root again.
func (t *Tree) Change(levels map[string]hclog.Level) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if level := levels[Root]; level != hclog.NoLevel {
		t.SetLevel(level)
	}
	for name, p := range t.parts {
		if level, ok := levels[name]; ok {
			if p.hasOwnLevel = level != hclog.NoLevel; p.hasOwnLevel {
				p.SetLevel(level)
			}
		}
		if !p.hasOwnLevel {
			p.SetLevel(t.GetLevel())
		}
	}
}
