package machine

import (
	"cmp"
	"slices"

	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	// A broker that is further behind than either bound takes a snapshot.
	maxRecentEntries = 4096
	maxRecentBytes   = 2 << 20
	// A large cluster keeps about as many bytes as its snapshot has. One failure there can write
	// megabytes, and must not send every broker that is a moment behind for the whole image.
	recentBytesPerPartition = 12
	// maxReplyBytes bounds a reply, except that it holds at least one entry.
	maxReplyBytes = 1 << 20
)

// recent holds every applied entry from the offset start on.
type recent struct {
	start   int64
	entries []wire.MetadataEntry
	bytes   int
}

func (r *recent) add(offset int64, data []byte, partitions int) {
	maxBytes := max(maxRecentBytes, recentBytesPerPartition*partitions)
	// Trimming first keeps even a huge entry until the next one arrives.
	for len(r.entries) >= maxRecentEntries || r.bytes > maxBytes {
		oldest := r.entries[0]
		r.entries[0] = wire.MetadataEntry{}
		r.start, r.entries, r.bytes = oldest.Offset+1, r.entries[1:], r.bytes-len(oldest.Data)
	}
	r.entries = append(r.entries, wire.MetadataEntry{Offset: offset, Data: data})
	r.bytes += len(data)
}

// Read returns applied entries from offset on.
func (m *Machine) Read(offset int64) wire.MetadataEntries {
	m.mu.Lock()
	defer m.mu.Unlock()
	if offset < m.recent.start {
		return wire.MetadataEntries{NextOffset: offset, NeedSnapshot: true}
	}
	first, _ := slices.BinarySearchFunc(m.recent.entries, offset, func(e wire.MetadataEntry, offset int64) int {
		return cmp.Compare(e.Offset, offset)
	})
	reply := wire.MetadataEntries{NextOffset: max(offset, m.Image().Offset())}
	size := 0
	for _, entry := range m.recent.entries[first:] {
		if size += len(entry.Data); size > maxReplyBytes && len(reply.Entries) > 0 {
			reply.NextOffset, reply.More = entry.Offset, true
			break
		}
		reply.Entries = append(reply.Entries, entry)
	}
	return reply
}
