package config

// Failed log directories, and moves between directories.
var (
	LogDirFailureTimeout = declare(brokers, "log.dir.failure.timeout.ms", "30000", millisFrom(1),
		"How long a broker tries to tell the controller of a failed log directory before it stops.")
	DiskTimeout = declare(both, "kontiki.disk.timeout.ms", "30000", intMillisFrom(1),
		"How long a read, write or sync may take before the node stops, since its disk hangs. A large sync gets up to ten times as long.")
	AlterLogDirsRate = declare(brokers, "replica.alter.log.dirs.io.max.bytes.per.second", unlimited, longFrom(0),
		"The bytes of batches a second that a broker copies between its log directories.").live().hidden()
)
