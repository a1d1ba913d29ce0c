// Package coordinator runs a state machine for each partition of an internal topic
// that this broker leads. Groups and transactions are such machines.
//
// A machine's memory is always the result of its partition's whole log, committed
// or not. It changes only in a Step, which writes the records of that change as
// one batch, unless it calls Flush. What keeps clients from acting on state that a failover could undo is
// that replies are held until the high watermark covers what they saw. A wait that
// times out changes nothing; an append that fails drops the machine, and another
// is loaded from the log.
//
// The log may refuse a transaction's records or its marker. So those are appended at
// once, and the machine changes its memory only afterwards: a refusal drops nothing.
//
// Nothing outlives a leader epoch: not a machine, its timers, or a reply it owes.
//
// Lock order: shard.mu, then either the partition's lock or outbox.mu. Steps run one at a
// time under shard.mu, and so may replies, which must not call the Runtime. Each
// shard has a goroutine only while it loads, and Close waits for those.
package coordinator
