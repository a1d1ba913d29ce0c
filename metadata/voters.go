package metadata

import (
	"cmp"
	"slices"
)

// Voter is a controller that votes.
type Voter struct {
	ID BrokerID `cbor:"1,keyasint"`
	// Directory is zero for one of the first voters that no leader has met yet.
	Directory UUID   `cbor:"2,keyasint"`
	Address   string `cbor:"3,keyasint,omitempty"`
}

// Voters lists the voters by ID, read-only. It trails raft's own list by one entry.
func (img *Image) Voters() []Voter { return img.voters }

func (img *Image) findVoter(id BrokerID) (int, bool) {
	return slices.BinarySearchFunc(img.voters, id, func(v Voter, id BrokerID) int { return cmp.Compare(v.ID, id) })
}

// SetVoter adds a voter, or replaces the one with its ID.
type SetVoter Voter

func (SetVoter) kind() kind { return kindSetVoter }

func (r SetVoter) applyTo(b *builder) error {
	i, found := b.findVoter(r.ID)
	rest := b.voters[i:]
	if found {
		rest = rest[1:]
	}
	b.voters = slices.Concat(b.voters[:i], []Voter{Voter(r)}, rest)
	return nil
}

// RemoveVoter takes a controller off the list of voters, if it is there.
type RemoveVoter struct {
	ID BrokerID `cbor:"1,keyasint"`
}

func (RemoveVoter) kind() kind { return kindRemoveVoter }

func (r RemoveVoter) applyTo(b *builder) error {
	if i, found := b.findVoter(r.ID); found {
		b.voters = slices.Concat(b.voters[:i], b.voters[i+1:])
	}
	return nil
}
