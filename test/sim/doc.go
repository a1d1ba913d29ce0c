// Package sim runs a whole cluster from one seed: real brokers on disks in memory, and real
// controllers over a model of raft, joined by a model of TCP. It disturbs them, checks safety after
// every message, and checks progress once the faults stop. docs/simulation.md says how to run it.
//
// A world lives in a synctest bubble, on a runtime that package overlay has made repeatable. There a
// goroutine runs until it blocks, so nothing here takes a lock. The files carry the build tag sim,
// since they are wrong on any other runtime.
//
// Whatever decides the course of a run draws from world.rand or from the bubble. Nothing may
// outlive a world, or depend on whether its trace is kept.
package sim
