// Package faults draws a schedule from a seed, and inflicts it on a cluster.
//
// A run is a series of rounds. In each, faults overlap for a while; then all are healed, and the cluster
// must become whole again. A round stays within what docs/guarantees.md promises, so that no acknowledged
// record may ever be lost:
//
//   - Only its victim, one broker, may lose or garble what it has synced, and only one controller.
//   - Only the victim may lose what it has not synced, unless the round is flushed. Then every log
//     has flush.messages=1, and all that was written before is on disk.
//
// The seed decides the kinds, times and aims. Which node leads when a fault strikes is up to the cluster.
// Each step of a round has a goroutine.
package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

type kind struct {
	name    string
	weight  int
	inflict func(*step) error
	// once allows one in a round.
	once bool
	// early makes it start a round, so that other faults strike while it lasts.
	early bool
	// ofStore marks a fault of the remote store.
	ofStore bool
}

var kinds = []kind{
	{name: "kill", weight: 6, inflict: (*step).kill},
	{name: "pause", weight: 5, inflict: (*step).pause},
	{name: "restart", weight: 2, inflict: (*step).restart},
	{name: "kill-all", weight: 1, inflict: (*step).killAll, once: true},
	{name: "power-loss", weight: 5, inflict: (*step).powerLoss},
	{name: blackout, weight: 2, inflict: (*step).blackout, once: true},
	{name: "isolate", weight: 3, inflict: (*step).isolate},
	{name: "split", weight: 2, inflict: (*step).split},
	{name: "cut-pair", weight: 2, inflict: (*step).cutPair},
	{name: "one-way", weight: 3, inflict: (*step).oneWay},
	{name: "cut-followers", weight: 3, inflict: (*step).cutFollowers},
	{name: "cut-controllers", weight: 2, inflict: (*step).cutControllers},
	{name: "cut-clients", weight: 2, inflict: (*step).cutClients},
	{name: "slow", weight: 3, inflict: (*step).slow},
	{name: "wipe", weight: 2, inflict: (*step).wipe},
	{name: "wipe-controller", weight: 1, inflict: (*step).wipeController, once: true},
	{name: "hang-disk", weight: 3, inflict: (*step).hangDisk},
	{name: "flip-bit", weight: 3, inflict: (*step).flipBit},
	{name: "move", weight: 4, inflict: (*step).move},
	{name: "move-disk", weight: 2, inflict: (*step).moveDisk},
	{name: "drain", weight: 1, inflict: (*step).drain, once: true, early: true},
	{name: "roll", weight: 2, inflict: (*step).roll, once: true, early: true},
}

const blackout = "blackout"

// Names lists the kinds of fault.
func Names() (names []string) {
	for _, k := range slices.Concat(kinds, storeKinds) {
		names = append(names, k.name)
	}
	return names
}

const (
	// roundTime is how long the steps of a round take to begin.
	roundTime     = 20 * time.Second
	stepsPerRound = 9
)

// plan is one round.
type plan struct {
	steps   []planned
	flushed bool
	// victim and focus are reduced to a broker and a partition.
	victim, focus int
}

type planned struct {
	kind       *kind
	at, length time.Duration
	seed       uint64
}

// Schedule deals faults from a shuffled deck, in which every kind comes once before any comes twice.
type Schedule struct {
	rng    *rand.Rand
	chosen []*kind
	deck   []*kind
}

// NewSchedule uses the kinds that are named, or all if none is. Those of the store need a tiered cluster.
func NewSchedule(seed uint64, names []string, tiered bool) (*Schedule, error) {
	s := &Schedule{rng: rand.New(rand.NewPCG(seed, 0))}
	for _, name := range names {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("unknown fault %q: choose from %s", name, strings.Join(Names(), ","))
		}
	}
	for i, k := range kinds {
		if len(names) == 0 || slices.Contains(names, k.name) {
			s.chosen = append(s.chosen, &kinds[i])
		}
	}
	for i, k := range storeKinds {
		switch named := slices.Contains(names, k.name); {
		case named && !tiered:
			return nil, fmt.Errorf("the fault %q needs a remote store: add --tiered", k.name)
		case named, tiered && len(names) == 0:
			s.chosen = append(s.chosen, &storeKinds[i])
		}
	}
	s.refill(func(*kind) int { return 1 })
	return s, nil
}

func (s *Schedule) refill(copies func(*kind) int) {
	for _, k := range s.chosen {
		s.deck = append(s.deck, slices.Repeat([]*kind{k}, copies(k))...)
	}
	s.rng.Shuffle(len(s.deck), func(i, j int) { s.deck[i], s.deck[j] = s.deck[j], s.deck[i] })
}

func (s *Schedule) next() plan {
	p := plan{flushed: s.rng.IntN(6) == 0, victim: s.rng.IntN(1 << 20), focus: s.rng.IntN(1 << 20)}
	for range stepsPerRound {
		if len(s.deck) == 0 {
			s.refill(func(k *kind) int { return k.weight })
		}
		k := s.deck[0]
		s.deck = s.deck[1:]
		if k.once && slices.ContainsFunc(p.steps, func(other planned) bool { return other.kind == k }) {
			continue
		}
		p.flushed = p.flushed || k.name == blackout
		p.steps = append(p.steps, planned{kind: k, at: s.moment(k, p.steps), length: s.length(), seed: s.rng.Uint64()})
	}
	return p
}

// moment often falls just after another step begins or ends, when the cluster is changing its leaders.
func (s *Schedule) moment(k *kind, others []planned) time.Duration {
	if k.early {
		return between(s.rng, 0, time.Second)
	}
	if len(others) > 0 && s.rng.IntN(5) < 2 {
		other := others[s.rng.IntN(len(others))]
		if at := other.at + other.length*time.Duration(s.rng.IntN(2)) + between(s.rng, 0, time.Second); at < roundTime {
			return at
		}
	}
	return between(s.rng, 0, roundTime)
}

// length falls short of the cluster's timeouts, near them, or well past them.
func (s *Schedule) length() time.Duration {
	bounds := []time.Duration{0, time.Second, 3 * time.Second, 5 * time.Second, 9 * time.Second}
	i := s.rng.IntN(len(bounds) - 1)
	return between(s.rng, bounds[i], bounds[i+1])
}

func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}
