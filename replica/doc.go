// Package replica keeps the copies of a partition in step. A Manager learns from
// the metadata which partitions its broker leads and follows, serves writes and
// reads for them, and copies from the leaders of the rest.
//
// It is exported for Kontiki's own programs and tests: Options and many signatures name
// types under internal/, which another module cannot import.
//
// # Where to read
//
//   - Roles: publish.go applies each image, and role.go changes a partition's role. The leader's
//     decisions are in internal/isr, without I/O. A partition is the shell that carries them out.
//   - A write: produce.go appends it, and produce_wait.go settles it. transaction_*.go add to that.
//   - A read: fetch.go finds its session, fetch_serve.go answers or parks it, and for each partition
//     fetch_look.go finds the bounds and fetch_read.go the records. fetch_watch.go wakes a parked one.
//   - A follower: fetcher.go has the connection, fetcher_session.go builds the requests, and
//     replicate.go applies the replies.
//   - A coordinator's use of its partition: tenure.go.
//   - What the controller is told: proposer.go, leaderless.go, offline.go, links.go, repair_report.go.
//
// An event under a partition's lock sends no reply. It gathers what it has made possible in a
// wakeups, the w of many signatures, which is run once the lock is released.
//
// # Invariants
//
// Always: log start <= high watermark <= log end. A role and its leader epoch
// change only under the partition's lock, and every append and truncation checks
// them under that lock. What a follower's fetch says of its log, the end and the
// start alike, is its acknowledgement.
//
// A transaction's first batch on a partition is appended only if its coordinator
// has agreed, and neither a marker of that transaction nor another leader has come
// since the question was put. The coordinator is asked with no lock held.
//
// A leader whose image is old is in doubt, since it may have been replaced. It then acknowledges
// only what is replicated, and speaks of its log's end only while its followers still fetch.
//
// A follower appends only batches whose offsets and epoch something confirms, and asks
// the leader to check any other. A replica of any role has its damage repaired from any
// other that has the same epoch there; no record is given up but on an operator's request.
//
// A log's start is that of what is on the disk, and is what followers are told and follow. Consumers
// are told the partition's, which may lie in the remote store. Only a leader reads there.
//
// With an authorizer, a fetch session belongs to the principal that opened it, and a consumer's right
// to a partition is checked at each look, so no record is sent by a right that has been taken away.
//
// # Locks
//
// In order: Manager.mu, session.serving, partition.mu, then any of session.mu, fetcher.mu,
// proposer.mu, startSyncer.mu, throttle.mu, repairer.mu, tally.mu and sessionCache.mu. No
// partition's lock is held across a network call, a fetch's read of the disk or a reply.
// A follower does hold it while it truncates, which reads and syncs.
//
// # Goroutines
//
// An idle partition has no goroutine or timer. Close waits for all of these: one fetcher for each
// source broker and num.replica.fetchers, the proposer of ISR changes, the reporter of leaderless
// logs, that of offline replicas, that of unreachable leaders with its probes,
// the syncer of followers' starts, a ticker, the repairer while some log is damaged,
// and one for each leader whose log is being synced.
package replica
