package metadata

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Remote sums up what a partition has in the remote store. Its size does not depend on how much that is:
// the segments are listed in a catalog, which is an object there. The zero Remote is that of a partition
// that has never been tiered.
type Remote struct {
	// Version rises with each new catalog.
	Version int64 `cbor:"1,keyasint,omitempty"`
	// Catalog is zero if there is none. CatalogEpoch is that of the leader that wrote it.
	Catalog      UUID        `cbor:"2,keyasint"`
	CatalogEpoch LeaderEpoch `cbor:"3,keyasint,omitempty"`
	// Start never falls. The records before it are deleted, wherever they were.
	Start int64 `cbor:"4,keyasint,omitempty"`
	// End is the offset after the last segment.
	End int64 `cbor:"5,keyasint,omitempty"`
	// FirstEpoch is the leader epoch at Start, or NoLeaderEpoch until the catalog has caught up with a deletion.
	FirstEpoch LeaderEpoch `cbor:"6,keyasint,omitempty"`
	LastEpoch  LeaderEpoch `cbor:"7,keyasint,omitempty"`
	// Segments, Bytes and MaxTimestamp are of the catalog, which may still list deleted records.
	Segments     int32 `cbor:"8,keyasint,omitempty"`
	Bytes        int64 `cbor:"9,keyasint,omitempty"`
	MaxTimestamp int64 `cbor:"10,keyasint,omitempty"`
}

// Holds reports whether the store has any record that is not deleted.
func (r Remote) Holds() bool { return r.Start < r.End }

// Next is the first offset that is neither deleted nor in the store.
func (r Remote) Next() int64 { return max(r.Start, r.End) }

// Remote returns what a partition has in the remote store. It does not allocate.
func (img *Image) Remote(id PartitionID) Remote {
	var room [len(UUID{}) + 4]byte
	if r, ok := img.remotes.Get(appendRemoteKey(room[:0], id)); ok {
		return *r
	}
	return Remote{}
}

func appendRemoteKey(key []byte, id PartitionID) []byte {
	return binary.BigEndian.AppendUint32(append(key, id.Topic[:]...), uint32(id.Index))
}

// SetRemote replaces a partition's Remote. The Delta lists the partition.
type SetRemote struct {
	Topic  UUID   `cbor:"1,keyasint"`
	Index  int32  `cbor:"2,keyasint"`
	Remote Remote `cbor:"3,keyasint"`
}

func (SetRemote) kind() kind { return kindSetRemote }

func (r SetRemote) applyTo(b *builder) error {
	t, err := b.edit(r.Topic)
	if err != nil {
		return err
	}
	if t.Partition(r.Index) == nil {
		return fmt.Errorf("topic %q has no partition %d", t.Name, r.Index)
	}
	old, replaced := b.remoteEdits.edit(b.remotes).Insert(appendRemoteKey(nil, PartitionID{r.Topic, r.Index}), &r.Remote)
	if replaced && (r.Remote.Start < old.Start || r.Remote.Version < old.Version) {
		return fmt.Errorf("partition %d of topic %q: remote start %d and version %d go back from %d and %d",
			r.Index, t.Name, r.Remote.Start, r.Remote.Version, old.Start, old.Version)
	}
	t.touched = append(t.touched, r.Index)
	return nil
}

func (b *builder) forgetRemotes(topic UUID) {
	if b.remotes.Len() == 0 && b.remoteEdits.txn == nil {
		return
	}
	all := b.remoteEdits.edit(b.remotes)
	var keys [][]byte
	all.Root().WalkPrefix(topic[:], func(key []byte, _ *Remote) bool {
		keys = append(keys, slices.Clone(key))
		return false
	})
	for _, key := range keys {
		all.Delete(key)
	}
}

// eachRemote calls f with the record of each partition of a topic that has a Remote.
func (img *Image) eachRemote(topic UUID, f func(SetRemote)) {
	img.remotes.Root().WalkPrefix(topic[:], func(key []byte, r *Remote) bool {
		f(SetRemote{topic, int32(binary.BigEndian.Uint32(key[len(topic):])), *r})
		return false
	})
}
