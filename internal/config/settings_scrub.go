package config

// The background scrub.
var (
	ScrubInterval = declare(brokers, "kontiki.scrub.interval.ms", "604800000", millisFrom(0),
		"How often the broker reads and checks all of its logs, to find damage that no consumer has met. 0 turns that off.").live()
	ScrubRate = declare(brokers, "kontiki.scrub.bytes.per.second", "33554432", longFrom(0),
		"How fast the scrub reads, over all log directories. 0 means no limit.").live()
)
