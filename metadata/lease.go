package metadata

import (
	"iter"
	"maps"
	"slices"
)

// Lease is the controller's leave to stop a node. While it stands, the node
// counts as down. It covers both roles of a node ID, and it never expires.
type Lease struct {
	Node BrokerID `cbor:"1,keyasint"`
	// Maintenance keeps leaders off the node, and the lease standing through restarts.
	Maintenance bool `cbor:"2,keyasint,omitempty"`
	// ForRoll says that the lease belongs to the cluster's Roll.
	ForRoll bool `cbor:"3,keyasint,omitempty"`
	// Broker and Controller are the incarnations that must be replaced before the
	// node counts as back. Zero lets any incarnation count.
	Broker     UUID `cbor:"4,keyasint"`
	Controller UUID `cbor:"5,keyasint"`
	// Operator tells people who asked for it.
	Operator    string `cbor:"6,keyasint,omitempty"`
	SinceMillis int64  `cbor:"7,keyasint"`
}

// Roll is a restart of every node that has begun and not finished.
type Roll struct {
	// Runner names the one process that may take the next step. It is zero while the roll is halted.
	Runner UUID `cbor:"1,keyasint"`
	// Operator tells people who runs it, or last did.
	Operator    string `cbor:"2,keyasint,omitempty"`
	SinceMillis int64  `cbor:"3,keyasint"`
	// Done lists the nodes that have restarted and come back.
	Done []BrokerID `cbor:"4,keyasint,omitempty"`
}

// Lease returns the lease on a node, or nil.
func (img *Image) Lease(id BrokerID) *Lease { return img.leases[id] }

// Leases yields every lease, by node.
func (img *Image) Leases() iter.Seq[*Lease] {
	return func(yield func(*Lease) bool) {
		for _, id := range slices.Sorted(maps.Keys(img.leases)) {
			if !yield(img.leases[id]) {
				return
			}
		}
	}
}

// Roll returns the unfinished roll, or nil.
func (img *Image) Roll() *Roll { return img.roll }

// SetLease grants a lease, or replaces the one on its node.
type SetLease struct {
	Lease Lease `cbor:"1,keyasint"`
}

func (SetLease) kind() kind { return kindSetLease }

func (r SetLease) applyTo(b *builder) error {
	b.leases = withEntry(b.leases, r.Lease.Node, &r.Lease, true)
	return nil
}

// EndLease removes the lease on a node.
type EndLease struct {
	Node BrokerID `cbor:"1,keyasint"`
}

func (EndLease) kind() kind { return kindEndLease }

func (r EndLease) applyTo(b *builder) error {
	b.leases = withEntry(b.leases, r.Node, nil, false)
	return nil
}

// SetRoll gives the whole state of the roll. A nil Roll removes it.
type SetRoll struct {
	Roll *Roll `cbor:"1,keyasint"`
}

func (SetRoll) kind() kind { return kindSetRoll }

func (r SetRoll) applyTo(b *builder) error {
	b.roll = r.Roll
	return nil
}

func (img *Image) leaseRecords() (records []Record) {
	for lease := range img.Leases() {
		records = append(records, SetLease{*lease})
	}
	if img.roll != nil {
		records = append(records, SetRoll{img.roll})
	}
	return records
}
