package config

import "time"

// The defaults of topics.
var (
	MinInsyncReplicas = declare(both, "min.insync.replicas", "1", intFrom(1),
		"How many replicas must be in sync for a write with acks=all to be taken and for new records to become visible.").
		topic("min.insync.replicas")
	UncleanLeaderElectionEnable = declare(controllers, "unclean.leader.election.enable", "false", boolean(),
		"Whether a replica that may lack acknowledged records is elected when no other can be.").
		topic("unclean.leader.election.enable").decided()

	compression = declare(brokers, "compression.type", "producer", oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"),
		"How batches are stored: as the producer compressed them, or with this codec.").topic("compression.type")
	compressionGzipLevel = declare(brokers, "compression.gzip.level", "-1", gzipLevel(),
		"The level at which the broker compresses with gzip.").topic("compression.gzip.level")
	compressionLZ4Level = declare(brokers, "compression.lz4.level", "9", between(1, 17),
		"The level at which the broker compresses with lz4.").topic("compression.lz4.level")
	compressionZstdLevel = declare(brokers, "compression.zstd.level", "3", between(-131072, 22),
		"The level at which the broker compresses with zstd.").topic("compression.zstd.level")
	maxDecompressedMessageBytes = declare(brokers, "max.decompressed.message.bytes", "2147483639", between(1, 2147483639),
		"The size of the largest record in a compressed batch, after decompression.").topic("max.decompressed.message.bytes")
	messageMaxBytes = declare(brokers, "message.max.bytes", "1048588", intFrom(0),
		"The size of the largest batch, after compression.").topic("max.message.bytes")

	segmentBytes = declare(brokers, "log.segment.bytes", "1073741824", intFrom(1<<20),
		"The size at which a new segment is started.").topic("segment.bytes")
	rollMillis = declare(brokers, "log.roll.ms", "", millisFrom(1),
		"The age at which a new segment is started.").or(rollHours).topic("segment.ms")
	rollHours = declare(brokers, "log.roll.hours", "168", duration(intFrom(1).syntax, time.Hour),
		"The same as log.roll.ms, in hours.")
	rollJitterMillis = declare(brokers, "log.roll.jitter.ms", "", millisFrom(0),
		"The most that is taken at random off a segment's age limit, so that partitions do not roll together.").
		or(rollJitterHours).topic("segment.jitter.ms")
	rollJitterHours = declare(brokers, "log.roll.jitter.hours", "0", duration(intFrom(0).syntax, time.Hour),
		"The same as log.roll.jitter.ms, in hours.")
	indexMaxBytes = declare(brokers, "log.index.size.max.bytes", "10485760", intFrom(4),
		"The size of an index at which a new segment is started.").topic("segment.index.bytes")
	indexIntervalBytes = declare(brokers, "log.index.interval.bytes", "4096", intFrom(0),
		"How many bytes of batches lie between two entries of an index.").topic("index.interval.bytes")
	preallocate = declare(brokers, "log.preallocate", "false", boolean(),
		"Whether the disk space of a whole segment is reserved when it is started.").topic("preallocate")
	fileDeleteDelay = declare(brokers, "log.segment.delete.delay.ms", "60000", millisFrom(0),
		"How long the files of a deleted segment stay on disk.").topic("file.delete.delay.ms")

	flushMessages = declare(brokers, "log.flush.interval.messages", unlimited, longFrom(1),
		"How many records are appended between two fsyncs. With 1, every write is on disk before it is acknowledged.").
		topic("flush.messages")
	flushMillis = declare(brokers, "log.flush.interval.ms", "", millisFrom(0),
		"How long a record may stay without an fsync.").or(flushSchedulerMillis).topic("flush.ms")
	flushSchedulerMillis = declare(brokers, "log.flush.scheduler.interval.ms", unlimited, millisFrom(0),
		"Stands in for log.flush.interval.ms.")

	cleanupPolicy = declare(brokers, "log.cleanup.policy", "delete", listOf("compact", "delete").orEmpty("to keep every record"),
		"What happens to old records: delete drops whole segments past the retention limits, and compact keeps the latest record of each key.").
		topic("cleanup.policy")
	deleteRetention = declare(brokers, "log.cleaner.delete.retention.ms", "86400000", millisFrom(0),
		"How long compaction keeps a tombstone after it has first seen it.").topic("delete.retention.ms")
	minCompactionLag = declare(brokers, "log.cleaner.min.compaction.lag.ms", "0", millisFrom(0),
		"How long a record is safe from compaction.").topic("min.compaction.lag.ms")
	maxCompactionLag = declare(brokers, "log.cleaner.max.compaction.lag.ms", unlimited, millisFrom(1),
		"The age of a record at which its partition is compacted, however little of it is dirty.").topic("max.compaction.lag.ms")
	minCleanableRatio = declare(brokers, "log.cleaner.min.cleanable.ratio", "0.5",
		fraction("a number from 0 to 1", func(n float64) bool { return 0 <= n && n <= 1 }),
		"The share of a partition that must be new since its last compaction for another to start.").topic("min.cleanable.dirty.ratio")

	retentionBytes = declare(brokers, "log.retention.bytes", "-1", longFrom(-1),
		"The size of a partition beyond which its oldest segments are deleted; -1 is no limit.").topic("retention.bytes")
	retentionMillis = declare(brokers, "log.retention.ms", "", millisFrom(-1),
		"The age at which a segment is deleted; -1 is never.").or(retentionMinutes).topic("retention.ms")
	retentionMinutes = declare(brokers, "log.retention.minutes", "", duration(intFrom(-1).syntax, time.Minute),
		"The same as log.retention.ms, in minutes.").or(retentionHours)
	retentionHours = declare(brokers, "log.retention.hours", "168", duration(intFrom(-1).syntax, time.Hour),
		"The same as log.retention.ms, in hours.")

	timestampType = declare(brokers, "log.message.timestamp.type", "CreateTime", oneOf("CreateTime", logAppendTime),
		"Whether a record keeps its producer's timestamp or gets the leader's.").topic("message.timestamp.type")
	timestampBeforeMax = declare(brokers, "log.message.timestamp.before.max.ms", unlimited, millisFrom(0),
		"How far a record's timestamp may lie before the leader's clock.").topic("message.timestamp.before.max.ms")
	timestampAfterMax = declare(brokers, "log.message.timestamp.after.max.ms", "3600000", millisFrom(0),
		"How far a record's timestamp may lie after the leader's clock.").topic("message.timestamp.after.max.ms")
)
