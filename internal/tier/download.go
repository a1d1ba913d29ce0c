package tier

import (
	"errors"
	"fmt"
	"io"
)

// Decoded, an index or a catalog takes about this many times its stored size, or this much for a segment.
const (
	decodedGrowth       = 2
	catalogSegmentBytes = 96
)

// cachedCatalog, cachedIndex and cachedBlock need cache.mu. For what has yet to arrive they
// return nil, start its download if there is room, and have the waiter woken.

func (p *Partition) cachedCatalog(state *State, w Waiter) (*catalog, error) {
	c := p.s.cache
	e, isNew := c.findOrReserve(key{state.Catalog, catalogPart}, int64(state.Segments)*catalogSegmentBytes, false)
	if isNew {
		c.download(func() {
			found, err := p.readCatalog(p.ctx, catalogStem(state.Remote))
			if err == nil {
				p.remember(found)
			}
			p.finish(e, contents{catalog: found}, state.End, err)
		})
	}
	arrived, err := c.take(e, w)
	if arrived == nil {
		return nil, err
	}
	return arrived.catalog, nil
}

// cachedIndex reads ahead if there is no waiter.
func (p *Partition) cachedIndex(s *segment, w Waiter) (*index, error) {
	c := p.s.cache
	e, isNew := c.findOrReserve(key{s.ID, indexPart}, s.IndexBytes*decodedGrowth, w == nil)
	if isNew {
		c.download(func() {
			x, err := load(p.ctx, p.s.store, p.name(s.stem(), indexSuffix), s.IndexBytes, func(data []byte) (*index, error) { return decodeIndex(data, s) })
			p.finish(e, contents{index: x}, s.End, err)
		})
	}
	arrived, err := c.take(e, w)
	if arrived == nil {
		return nil, err
	}
	return arrived.index, nil
}

// cachedBlock pins what it returns.
func (p *Partition) cachedBlock(s *segment, x *index, i int, w Waiter) (*entry, error) {
	c, k := p.s.cache, key{s.ID, i}
	if c.find(k) == nil {
		p.downloadRun(s, x, i, i+1, false)
	}
	e, err := c.take(c.entries[k], w)
	if e != nil {
		e.pins++
	}
	return e, err
}

// downloadRun fetches with one request the blocks from one place and before another, up to the first that is there already or has no room.
func (p *Partition) downloadRun(s *segment, x *index, from, to int, ahead bool) {
	c := p.s.cache
	var run []*entry
	for i := from; i < to && c.mayDownload(ahead) && c.find(key{s.ID, i}) == nil; i++ {
		e := c.reserve(key{s.ID, i}, max(x.Blocks[i].Size, blockBytes), ahead)
		if e == nil {
			break
		}
		run = append(run, e)
	}
	if len(run) > 0 {
		c.download(func() { p.stream(p.name(s.stem(), logSuffix), x.Blocks[from:from+len(run)], run) })
	}
}

// stream hands each block to its readers as soon as it is whole. It holds no lock.
func (p *Partition) stream(name string, blocks []block, run []*entry) {
	first, last := blocks[0], blocks[len(blocks)-1]
	done := 0
	err := p.s.store.get(p.ctx, name, first.Position, last.Position+last.Size-first.Position, func(r io.Reader) error {
		for ; done < len(run); done++ {
			b := &blocks[done]
			data := newBlockBuffer(b.Size)
			// A download that breaks off has the store's own words around its error.
			if _, err := io.ReadFull(r, data); errors.Unwrap(err) == nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
				return fmt.Errorf("%w: it ends before byte %d", errCorrupt, b.Position+b.Size)
			} else if err != nil {
				return err
			}
			p.finish(run[done], contents{data: data}, b.End, readError(name, b.check(data)))
		}
		return nil
	})
	for ; done < len(run); done++ {
		p.finish(run[done], contents{}, blocks[done].End, err)
	}
}

func newBlockBuffer(size int64) []byte {
	if size > blockBytes {
		return make([]byte, size)
	}
	return blockBuffers.Get().(*[blockBytes]byte)[:size]
}

// finish ends the download of something that serves offsets below end.
func (p *Partition) finish(e *entry, got contents, end int64, err error) {
	state := p.state.Load()
	// What has expired or been replaced meanwhile may well be missing.
	matters := p.ctx.Err() == nil && state.needs(end) && (e.key.part != catalogPart || e.key.id == state.Catalog)
	if err != nil && matters {
		p.s.readErrors.Add(1)
		p.s.readWarnings.Do(func() { p.s.log.Warn("cannot read from the remote store", "partition", p.log.ID(), "error", err) })
	}
	p.mu.Lock()
	if matters && !e.ahead && isLoss(err) {
		p.loss = loss{err, e.key, end}
	} else if err == nil && p.loss.key == e.key {
		p.loss = loss{}
	}
	p.mu.Unlock()
	e.finish(got, err)
}
