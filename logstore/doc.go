// Package logstore keeps partitions on disk, in Kafka's formats: segments,
// indexes, leader epochs, producer state, transactions, checkpoints, recovery,
// retention and compaction. It knows nothing of the network. docs/formats/
// describes every file.
//
// A Store has a directory for each of log.dirs, and each of those has Logs. The package is exported for
// Kontiki's own programs and tests: many signatures name types under internal/, which another module cannot import.
//
// # Where to read
//
//   - The types: store.go, directory.go, log.go. Logs come and go in folders.go.
//   - Writing: append.go for a leader and append_replicated.go for a follower, then roll.go. truncate.go undoes it.
//   - Reading: read.go finds recent batches in tail.go, and others through inspect.go. aborts.go serves read_committed.
//   - Durability: sync.go, flush.go, checkpoint.go, witness.go.
//   - Starting: load*.go for a directory, recover*.go for one log, replay.go for its producers.
//   - Background work: retention.go, clean*.go, move*.go, scrub*.go, space*.go.
//   - Damage: holes.go, repair*.go, unseen.go, lost_end.go; verify*.go for a stopped broker.
//
// # Words
//
// A sync makes a log's batches durable. A flush also syncs its indexes and small files, and so
// moves its recovery point, below which recovery checks nothing. A checkpoint is one file for
// a directory, which records every log's recovery point, start and high watermark.
//
// A log's history is a counter that a truncation raises, as does anything else that changes what a
// reader may have seen. Work done without Log.mu notes it first, and is void if it has moved.
//
// A witness is an empty file whose name repeats a batch's offset and leader epoch, which the batch's CRC does not cover.
//
// # Invariants
//
// Start <= LastStable <= HighWatermark <= End. Offsets and leader epochs never fall
// along a log; offsets may have gaps. Everything below a log's recovery point is synced,
// with its indexes and directory entries. What a truncation removes is durably
// gone before anything takes its place, even if a kill comes between. After a failed write or sync, a
// directory is offline until the next Open; running out of descriptors only
// fails the call that met it. So does a write that finds no room, which is undone
// and makes the directory full; a sync that finds none has failed like any other.
//
// Compaction touches only closed segments that are synced and below the last stable
// offset. It keeps a batch, emptied if need be, at the end of each segment, at the
// start of each leader epoch and for each retry that may come. So every segment still
// begins where the one before it ends, and a replica that copies the log learns the
// same epochs and sequences. A marker stays while any batch or snapshot would open
// its transaction, and an abort is indexed while its marker stays. A cleaning that
// fails while it copies changes no record and fails no directory.
//
// Only record batches and checksummed files are believed. Anything else is
// checked against them, and rebuilt if it disagrees. The checkpoint holds the
// checksum of each abort index; a read that cannot have one fails. A batch that begins
// an epoch or follows a gap has a witness, which is made before it and synced with it.
//
// Damage is a hole in a segment: its bytes stay, as do the batches after it. One checker,
// segment.Check, finds holes for recovery, the scrub, a read that trips and Verify. Nothing
// passes over a hole at or after Start but the rebuilding of indexes and of producer state,
// and what that has missed is noted as unseen until a repair lets it be rebuilt again. A change
// to a log's holes voids the work in flight, as a truncation does.
//
// A log that moves to another directory stays the same Log. Its folder is copied
// beside its users, with compaction held off; it waits only for the last of the copy
// and two renames. A crash leaves the original, the copy, or both alike. A disk that
// fails there leaves a folder that is marked, and is never served in place of the other.
//
// # Locks
//
// In order: Store.mu or cleaner.pickMu, directory.flushMu, Log.upkeepMu,
// directory.checkpointMu, Log.syncMu, Log.indexMu, Log.mu, directory.mu or
// cleaner.mu. An append takes only the last two, and space.mu, under which no
// other is taken, when it has used up the bytes allowed by the last statfs.
// Log.mu is never held while a segment is read. It is held across a sync only
// at a roll before the log's first flush, to leap a
// billion offsets, and to undo a write that found no room.
// The cleaner copies with no lock, and holds Log.upkeepMu to swap. A reader holds
// that to load or rebuild an abort index. The end of a move is the exception: it
// reads and syncs under Store.mu, the old directory's flushMu and all of the log's
// locks. No lock is taken under mover.mu or scrubber.mu. A repair holds Log.upkeepMu
// throughout; the scrub takes it only to open a segment and to change something.
//
// # Goroutines
//
// Each directory has one, for write-back, flushes, checkpoints, retention, space and
// deletion. The cleaner has one that starts and stops its threads; Close waits
// for them all. A log has none, and a timer only while flush.ms or
// file.delete.delay.ms is counting down, or the scrubber is to try it again.
// The mover has one. The scrubber has one for its passes and one for suspects and
// Options.OnDamage, beside the two that start and stop them.
// Options.OnDirFailure runs on a goroutine of its own, so it may call Close.
package logstore
