package logstore

// preallocate reserves a whole segment's space for an empty one that is pinned.
// The file keeps its size, so recovery and readers see no difference. It is only
// a hint: near the reserve, or where the call fails, the file grows as it is written.
// It needs mu.
func (l *Log) preallocate(s *logSegment, bytes int64) error {
	if !l.dir.canSpare(bytes) {
		return nil
	}
	if s.file.Allocate(bytes) != nil {
		return l.dir.check(s.file.Truncate(0)) // A failed call may have taken the last of the disk.
	}
	l.preallocated = true
	l.dir.measure()
	return nil
}

// releaseUnused gives back what was reserved past the end of a segment that is closing. It needs mu.
func (l *Log) releaseUnused(s *logSegment) error {
	// An earlier process may have reserved it.
	if !l.preallocated && !l.config.Value().Preallocate {
		return nil
	}
	if err := s.file.Pin(); err != nil {
		return l.dir.check(err)
	}
	defer s.file.Unpin()
	l.preallocated = false
	return l.dir.check(s.file.Truncate(s.size))
}
