package logstore

import "time"

const defaultProducerIDExpiration = 24 * time.Hour

// Settings are those of a Store that can change while it runs.
type Settings struct {
	// ProducerIDExpiration replaces that of Options, from retention's next pass on.
	ProducerIDExpiration time.Duration
	// ReserveBytes replaces that of Options, from the next append on.
	ReserveBytes int64
	// MoveBytesPerSecond bounds what is copied between directories.
	MoveBytesPerSecond int64
	// Scrub is for the background check of all segments.
	Scrub ScrubOptions
	// Cleaner is for compaction. A change abandons the copies that are being written.
	Cleaner CleanerOptions
}

// Configure replaces all the settings, and waits for no background work. Nothing is
// moved, scrubbed or compacted before the first call.
func (s *Store) Configure(c Settings) {
	s.setMoveRate(c.MoveBytesPerSecond)
	s.producerLifetime.Store(int64(positiveOr(c.ProducerIDExpiration, defaultProducerIDExpiration)))
	s.setReserve(c.ReserveBytes)
	s.setScrub(c.Scrub)
	s.setCleaner(c.Cleaner)
}
