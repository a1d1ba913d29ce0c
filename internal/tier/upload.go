package tier

import (
	"fmt"
	"io"
	"time"

	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// uploadSome adds to a draft the final segments that follow it. After an error it has those that were whole.
func (p *Partition) uploadSome(c *catalog) error {
	var bytes int64
	for n := 0; n < segmentsPerPass && bytes < bytesPerPass; n++ {
		final, ok, err := p.log.NextFinal(logstore.Offset(c.end()))
		if !ok {
			return err
		}
		if len(c.Segments) > 0 && int64(final.From) > c.end() {
			if p.state.Load().Start >= int64(final.From) {
				return nil // They have just been deleted.
			}
			// Going on would let the followers delete what may be the only copies.
			return fmt.Errorf("offsets %d to %d are neither in the store nor on the leader's disk; have a replica lead that has them, or trim the topic to offset %d",
				c.end(), final.From-1, final.From)
		}
		s, x, err := p.upload(&final)
		if err != nil {
			p.suspectOrphans()
			return err
		}
		c.add(s, x.Epochs)
		bytes += s.Bytes
	}
	return nil
}

func (p *Partition) upload(f *logstore.Final) (segment, *index, error) {
	s := segment{ID: metadata.NewUUID(), Epoch: p.epoch, Base: int64(f.From), End: int64(f.To), Bytes: f.Bytes, MaxTimestamp: noTimestamp}
	source := &blockReader{log: p.log, next: f.From, final: f, index: newIndex(s.ID, f)}
	if err := p.s.store.put(p.ctx, p.name(s.stem(), logSuffix), f.Bytes, source); err != nil {
		return s, nil, err
	}
	if err := source.checkWhole(); err != nil {
		return s, nil, err
	}
	sealed := seal(indexMagic, source.index)
	s.IndexBytes, s.UploadedMillis = int64(len(sealed)), time.Now().UnixMilli()
	for _, b := range source.index.Blocks {
		s.MaxTimestamp = max(s.MaxTimestamp, b.MaxTimestamp)
	}
	if err := p.s.store.putBytes(p.ctx, p.name(s.stem(), indexSuffix), sealed); err != nil {
		return s, nil, err
	}
	return s, source.index, p.s.store.putBytes(p.ctx, p.name(s.stem(), snapshotSuffix), f.Producers)
}

// A blockReader gives a segment's batches as it checks them, and indexes them. So rot on the disk is never uploaded.
type blockReader struct {
	log   *logstore.Log
	final *logstore.Final
	index *index

	next          logstore.Offset
	block, unread []byte
}

func (r *blockReader) Read(b []byte) (n int, err error) {
	if len(r.unread) == 0 {
		if r.index.bytes() >= r.final.Bytes {
			return 0, io.EOF
		}
		if r.block, r.next, err = r.log.ReadVerified(r.block[:0], r.next, r.final.To, blockBytes); err != nil {
			return 0, err
		}
		if len(r.block) == 0 {
			return 0, r.changed()
		}
		r.index.add(r.block)
		r.unread = r.block
	}
	n = copy(b, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// checkWhole notices a repair or a truncation during the upload, and a store that has not read to the end.
func (r *blockReader) checkWhole() error {
	rest, err := r.log.Read(min(r.next, r.final.To), r.final.To, 1, true)
	if rest.Release(); err != nil {
		return err
	}
	blocks := r.index.Blocks
	if rest.Length > 0 || len(r.unread) > 0 || r.index.bytes() != r.final.Bytes || len(blocks) > 0 && blocks[len(blocks)-1].End > int64(r.final.To) {
		return r.changed()
	}
	return nil
}

func (r *blockReader) changed() error {
	return fmt.Errorf("offsets %d to %d changed while they were being uploaded", r.final.From, r.final.To-1)
}
