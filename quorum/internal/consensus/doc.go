// Package consensus runs one raft voter: its store, its transport, and the
// habits that make elections quick.
//
// Raft's timeouts are long, so that a loaded machine causes no election. They are
// for silence alone. A voter that has evidence that nobody leads (it has just
// started, or the leader's connection broke and its port refuses) surveys the
// others, and the one best placed stands at once. A wrong guess costs a term and
// nothing else: the votes are raft's own.
//
// A Node owns the goroutine that does this. Its mutex is a leaf.
package consensus
