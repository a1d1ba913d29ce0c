// Package consensus runs one raft member: its store, its transport, and the
// habits that make elections quick.
//
// Raft's timeouts are long, so that a loaded machine causes no election. They are
// for silence alone. A voter that has evidence that nobody leads (it has just
// started, or the leader's connection broke and its port refuses) surveys the
// others, and the one best placed stands at once. A wrong guess costs a term and
// nothing else: the votes are raft's own.
//
// Raft's configuration is the one record of who votes. An observer is a raft
// non-voter, which a leader adds when it knocks.
//
// A Node owns a goroutine that surveys and one that knocks. Its mutex is a leaf.
package consensus
