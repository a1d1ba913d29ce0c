package metadata

import "fmt"

// SetClusterID names the cluster, once.
type SetClusterID struct {
	ID string `cbor:"1,keyasint"`
}

func (SetClusterID) kind() kind { return kindSetClusterID }

func (r SetClusterID) applyTo(b *builder) error {
	if b.clusterID != "" {
		return fmt.Errorf("cluster %q cannot be renamed %q", b.clusterID, r.ID)
	}
	b.clusterID = r.ID
	return nil
}

// ReserveProducerIDs gives away the producer IDs below Next that were still free.
type ReserveProducerIDs struct {
	Next int64 `cbor:"1,keyasint"`
}

func (ReserveProducerIDs) kind() kind { return kindReserveProducerIDs }

func (r ReserveProducerIDs) applyTo(b *builder) error {
	if r.Next < b.nextProducerID {
		return fmt.Errorf("the next producer ID goes back from %d to %d", b.nextProducerID, r.Next)
	}
	b.nextProducerID = r.Next
	return nil
}
