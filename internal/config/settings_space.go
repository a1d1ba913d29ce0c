package config

// DiskReserveBytes is where a filling disk stops.
var DiskReserveBytes = declare(brokers, "kontiki.disk.reserve.bytes", "-1", longFrom(-1),
	"Producers are refused while the disk of a log directory has less than this left, and followers at half of it. "+
		"-1 means 5% of the disk, but at most 128 MiB.").live()
