// Package quota does the arithmetic of Kafka's client quotas: which quota applies to a
// client, who shares it, and how long a client that has overdrawn it must wait. It
// knows nothing of requests or connections.
//
// Each allowance is a token bucket, kept as one number: the time by which all that was
// charged to it will have been earned. It saves up to Windows × Window of its rate. A new or
// changed quota starts with neither savings nor debt, but one on mutations starts full (KIP-599).
//
// A Client finds its accounts once, and then charges them by compare-and-swap. Accounts
// are known by a keyed hash, so their size does not depend on a client's ID. An account that
// has saved all it can says nothing that a new one would not, and goes when another is
// opened. If there is no room all the same, a user's further client IDs share one account.
//
// The package has no goroutines and no timers. A shard's lock is taken only to find an
// account, and no other lock is taken under it.
package quota
