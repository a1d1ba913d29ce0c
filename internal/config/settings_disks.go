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

// The background scrub.
var (
	ScrubInterval = declare(brokers, "kontiki.scrub.interval.ms", "604800000", millisFrom(0),
		"How often the broker reads and checks all of its logs, to find damage that no consumer has met. 0 turns that off.").live()
	ScrubRate = declare(brokers, "kontiki.scrub.bytes.per.second", "33554432", longFrom(0),
		"How fast the scrub reads, over all log directories. 0 means no limit.").live()
)

// DiskReserveBytes is where a filling disk stops.
var DiskReserveBytes = declare(brokers, "kontiki.disk.reserve.bytes", "-1", longFrom(-1),
	"Producers are refused while the disk of a log directory has less than this left, and followers at half of it. "+
		"-1 means 5% of the disk, but at most 128 MiB.").live()

// DiskReserve is what a value of DiskReserveBytes keeps free on a disk. The automatic
// one is a share of it, up to a size that a crowded laptop can spare.
func DiskReserve(setting, diskBytes int64) int64 {
	if setting < 0 {
		return min(diskBytes/20, 128<<20)
	}
	return setting
}
