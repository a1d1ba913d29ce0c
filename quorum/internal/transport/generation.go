package transport

import "github.com/kontiki-log/kontiki/metadata"

// Lineage keeps the generation that a voter belongs to.
type Lineage interface {
	Generation() metadata.Generation
	Join(metadata.Generation) error
}

func (s *streams) generation() int64 { return s.Lineage.Generation().Number }

// blank reports whether the voter has nothing but, at most, its first list of voters.
func (g *greeting) blank() bool { return g.Generation == 0 && g.Status.LastIndex <= 1 }

// matchGeneration keeps apart the voters from before and after a restore: a
// survivor has the longer log, and would win any election. It comes before other
// checks, whose records mean nothing across generations. A blank voter, as a newly
// added one is, joins its peer's.
func (s *streams) matchGeneration(own, peer *greeting) error {
	switch {
	case peer.ClusterID != own.ClusterID, peer.Generation == own.Generation, peer.blank():
		return nil
	case own.blank():
		if err := s.Lineage.Join(metadata.Generation{Number: peer.Generation}); err != nil {
			s.Owner.Disowned(err)
			return err
		}
		if s.generation() == peer.Generation {
			return nil
		}
	}
	return refusalf("node %d is of generation %d and this node of %d: every controller of a restored quorum needs an empty directory, "+
		"and `kctl metadata restore` with the same --generation", peer.Self.ID(), peer.Generation, s.generation())
}
