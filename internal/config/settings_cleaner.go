package config

// The log cleaner, which compacts topics.
var (
	LogCleanerEnable = declare(brokers, "log.cleaner.enable", "true", boolean(),
		"Whether topics are compacted. Without it, committed offsets fill the disk.")
	LogCleanerThreads = declare(brokers, "log.cleaner.threads", "1", between(0, maxThreads),
		"How many partitions are compacted at a time.").live()
	LogCleanerDedupeBufferSize = declare(brokers, "log.cleaner.dedupe.buffer.size", "134217728", longFrom(1),
		"The most memory that compaction uses for keys, over all its threads. A partition with more keys takes several passes.").live()
	LogCleanerIOMaxBytesPerSecond = declare(brokers, "log.cleaner.io.max.bytes.per.second", unlimitedRate,
		fraction("a number above 0", func(n float64) bool { return n > 0 }),
		"The most that compaction reads and writes in a second.").live()
	LogCleanerBackoff = declare(brokers, "log.cleaner.backoff.ms", "15000", millisFrom(0),
		"How long the cleaner rests when no partition needs compaction.").live()
)

// unlimitedRate is the largest float64, as Java prints it.
const unlimitedRate = "1.7976931348623157E308"
