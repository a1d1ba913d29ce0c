package machine

import (
	"bytes"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// chunkBytes fits a reply buffer that the reactor keeps, so that many readers make no garbage.
	chunkBytes = 128 << 10
	// exportIdleTime is how long an encoded image outlives its last reader.
	exportIdleTime = 10 * time.Second
)

// exports holds the encoded images that brokers are reading: the newest, which
// all newcomers share, and the one before it for those who have yet to finish.
type exports struct {
	mu       sync.Mutex // Taken before Machine.mu.
	newest   export
	previous export
	expiry   *time.Timer
}

type export struct {
	id     metadata.UUID
	offset int64
	data   []byte
}

// ReadSnapshot returns a chunk of an image from which Read can continue.
func (m *Machine) ReadSnapshot(id metadata.UUID, position int64) (wire.SnapshotChunk, error) {
	e := &m.exports
	e.mu.Lock()
	defer e.mu.Unlock()
	if position == 0 {
		if err := m.refreshExport(); err != nil {
			return wire.SnapshotChunk{}, err
		}
		id = e.newest.id
	}
	for _, held := range []export{e.newest, e.previous} {
		if held.data == nil || held.id != id {
			continue
		}
		size := int64(len(held.data))
		if position < 0 || position > size {
			return wire.SnapshotChunk{}, wire.Errorf(kerr.PositionOutOfRange, "position %d is outside a snapshot of %d bytes", position, size)
		}
		e.keepAlive()
		return wire.SnapshotChunk{ID: id, Size: size, Data: held.data[position:min(size, position+chunkBytes)]}, nil
	}
	return wire.SnapshotChunk{}, wire.Errorf(kerr.SnapshotNotFound, "this controller does not hold snapshot %v", id)
}

func (m *Machine) refreshExport() error {
	e := &m.exports
	m.mu.Lock()
	start, img := m.recent.start, m.Image()
	m.mu.Unlock()
	if e.newest.data != nil && e.newest.offset >= start {
		return nil
	}
	var encoded bytes.Buffer
	if err := img.WriteSnapshot(&encoded); err != nil {
		return err
	}
	e.previous, e.newest = e.newest, export{id: metadata.NewUUID(), offset: img.Offset(), data: encoded.Bytes()}
	return nil
}

func (e *exports) keepAlive() {
	if e.expiry != nil {
		e.expiry.Reset(exportIdleTime)
		return
	}
	e.expiry = time.AfterFunc(exportIdleTime, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.newest, e.previous = export{}, export{}
	})
}
