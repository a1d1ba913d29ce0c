package accessapi

import (
	"cmp"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// changeSet is the outcome of a request in which each subject may appear once.
type changeSet[K comparable] struct {
	list   []change[K] // In the order of the request.
	places map[K]int
}

type change[K comparable] struct {
	subject K
	records []metadata.Record
	err     error
}

// add calls decide, unless the request is refused as a whole. A subject that comes again keeps its
// first error, or else fails with duplicate. It reports whether the subject is new.
func (s *changeSet[K]) add(subject K, refusal, duplicate error, decide func() ([]metadata.Record, error)) bool {
	if i, seen := s.places[subject]; seen {
		s.list[i].err = cmp.Or(s.list[i].err, duplicate)
		return false
	}
	if s.places == nil {
		s.places = map[K]int{}
	}
	c := change[K]{subject: subject, err: refusal}
	if refusal == nil {
		c.records, c.err = decide()
	}
	s.places[subject], s.list = len(s.list), append(s.list, c)
	return true
}

// records is those of the changes that succeeded.
func (s *changeSet[K]) records() (records []metadata.Record) {
	for _, c := range s.list {
		if c.err == nil {
			records = append(records, c.records...)
		}
	}
	return records
}

// outcome is the code and message of a reply's entry. Far down a request that is too long, the code must do.
func outcome(index int, err error) (int16, *string) {
	if index >= maxChanges {
		return wire.Code(err), nil
	}
	return wire.Code(err), wire.Message(err)
}
