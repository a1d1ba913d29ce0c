package config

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
