// Package tier keeps the older segments of partitions in a remote store (KIP-405), and reads them back.
// docs/formats/remote.md describes the objects.
//
// A leader works in passes (pass.go). One uploads the segments that are final, drops those that have
// expired, stores a new catalog, and has the controller commit it (commit.go). It then deletes what that
// catalog does not list (collect.go). After a restore of the metadata, the first pass instead finds the
// newest catalog in the store (discover.go).
//
// A read goes from the catalog to a segment's index to a block of batches, each through the cache.
// A fetch never waits for those (read.go); a search by time or by epoch does (lookup.go).
//
// # Invariants
//
//   - Only a leader uploads, and only what is final: closed, committed, and without an open transaction.
//   - No object is written twice, and its name has the leader epoch of its writer.
//   - An object counts once a catalog lists it, and a catalog once the controller has put its name in the
//     partition's metadata.Remote. That is fenced by the leader epoch, and is all that lets a replica delete.
//   - What has counted is the partition's history for good. A leader whose log differs gives that up.
//   - A leader deletes only objects of its own epoch or earlier ones that its catalog does not list, and
//     only while it knows the outcome of all its commits. No later catalog can list those.
//   - No byte is served that has not matched a checksum made from verified batches.
//   - Nothing that a produce or a local read needs ever waits for the store.
//
// # Locks
//
// Partition.working is held across calls of the store and the controller. Partition.mu, Service.mu,
// queue.mu and cache.mu are leaves, and may be taken under a replica's locks.
//
// # Goroutines
//
// With a store there are the uploaders, the workers for upkeep, a ticker, the sweeper of deleted
// topics, the check of the store until it passes, and one for each download. An idle partition has none.
// Close waits for them, but not for one that is stuck in a mounted file system.
package tier
