// Package logstore keeps partitions on disk, in Kafka's formats: segments,
// indexes, leader epochs, producer state, checkpoints, recovery and retention.
// It knows nothing of the network. docs/formats/ describes every file.
//
// # Invariants
//
// Start <= HighWatermark <= End. Offsets and leader epochs never fall along a
// log; offsets may have gaps. Everything below a log's recovery point is synced,
// with its indexes and directory entries. What a truncation removes is durably
// gone before anything takes its place. After a failed write or sync, a
// directory is offline until the next Open; running out of descriptors only
// fails the call that met it.
//
// Only record batches and checksummed files are believed. Anything else is
// checked against them, and rebuilt if it disagrees.
//
// # Locks
//
// In order: Store.mu, directory.flushMu, Log.upkeepMu, directory.checkpointMu,
// Log.syncMu, Log.indexMu, Log.mu, directory.mu. An append takes only the last
// two. Log.mu is never held while a segment is read. It is held across a sync
// only to make room for a descriptor, at a roll before the log's first flush, and
// to leap a billion offsets.
//
// # Goroutines
//
// Each directory has one, for write-back, flushes, checkpoints, retention and
// deletion. A log has none, and a timer only while flush.ms is counting down.
// Options.OnDirFailure runs on a goroutine of its own, so it may call Close.
package logstore
