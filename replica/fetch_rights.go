package replica

// A GuardedReader is a Reader whose rights are limited. Any other may read all, and use any session.
type GuardedReader interface {
	Reader
	// Owner is the principal to whom the reader's sessions belong.
	Owner() string
	// MayRead returns the refusal, if any, for a consumer's partition.
	MayRead(TopicPartition) error
	// RightsVersion is comparable, and changes whenever the answers of MayRead can.
	RightsVersion() any
}

// sessionOf finds a session, unless it is another's than this reader's.
func (m *Manager) sessionOf(f *fetch, id int32, follower bool) *session {
	s := m.sessions.find(id)
	if s != nil && f.guarded != nil && (s.owner != f.guarded.Owner() || s.isFollower() != follower) {
		return nil
	}
	return s
}

// review looks again at every partition if the ACLs have changed, so that a consumer
// learns of a right that it has lost even where nothing is being written.
func (s *session) review(f *fetch) {
	if f.guarded == nil || s.isFollower() {
		return
	}
	if version := f.guarded.RightsVersion(); version != s.rightsVersion {
		s.rightsVersion = version
		for _, a := range s.watches {
			s.enqueue(a)
		}
	}
}

// check is asked before each look at a partition. A follower's right to all of them is checked for each request.
func (a *watch) check(f *fetch) error {
	if f.guarded == nil || a.session.isFollower() {
		return nil
	}
	return f.guarded.MayRead(a.name)
}
