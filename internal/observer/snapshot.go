package observer

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func (f *follower) restore(ctx context.Context) error {
	source := &snapshotReader{ctx: ctx, follower: f}
	err := f.Loader.Restore(source)
	switch {
	case errors.Is(source.err, kerr.SnapshotNotFound):
		return nil // Another controller is active now. Start over with that one.
	case source.err != nil:
		return source.err
	case err != nil:
		return fmt.Errorf("%w: %w", errUnreadable, err)
	}
	f.Loader.Publish()
	f.next = max(f.next, f.Loader.Image().Offset())
	f.Logger.Info("loaded a snapshot of the metadata", "offset", f.next)
	return nil
}

// snapshotReader fetches a snapshot as it is read, one chunk at a time.
type snapshotReader struct {
	ctx      context.Context
	follower *follower
	chunk    wire.SnapshotChunk // Data is what has not been read yet.
	fetched  int64
	// err tells a failed fetch, which is retried, from a snapshot that is unreadable.
	err error
}

func (r *snapshotReader) Read(p []byte) (int, error) {
	if len(r.chunk.Data) == 0 && r.err == nil {
		if r.fetched > 0 && r.fetched >= r.chunk.Size {
			return 0, io.EOF
		}
		r.err = r.fetch()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.chunk.Data)
	r.chunk.Data = r.chunk.Data[n:]
	return n, nil
}

func (r *snapshotReader) fetch() (err error) {
	r.chunk, err = ask(r.ctx, r.follower.Quorum, wire.FetchMetadataSnapshot,
		wire.SnapshotPosition{ClusterID: r.follower.ClusterID, ID: r.chunk.ID, Position: r.fetched})
	if err == nil && len(r.chunk.Data) == 0 {
		return fmt.Errorf("the controller sent nothing from position %d of its snapshot", r.fetched)
	}
	r.fetched += int64(len(r.chunk.Data))
	return err
}
