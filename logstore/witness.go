package logstore

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// Past the recovery point, no neighbour shows that rot has raised the epoch or base offset
// of a log's last batch. Such a log would pass for the most complete, and others would be cut
// to match it. So a batch that begins an epoch or follows a gap is preceded by a witness.
type witnesses []segment.Witness

func witnessesAmong(files []fs.DirEntry) (found witnesses) {
	for _, file := range files {
		if w, ok := segment.ParseWitness(file.Name()); ok {
			found = append(found, w)
		}
	}
	return found
}

// begun reports whether a batch's epoch had begun by its offset. Rot cannot raise an epoch to 0.
func (ws witnesses) begun(b segment.Witness) bool {
	return b.Epoch <= 0 || slices.ContainsFunc(ws, func(w segment.Witness) bool { return w.Epoch == b.Epoch && w.Offset <= b.Offset })
}

// reached reports whether a batch's epoch got as far as its offset.
func (ws witnesses) reached(b segment.Witness) bool {
	return slices.ContainsFunc(ws, func(w segment.Witness) bool { return w.Epoch == b.Epoch && w.Offset >= b.Offset })
}

// withGap adds a batch that follows a gap. The last of an epoch speaks for the others.
func (ws witnesses) withGap(b segment.Witness) witnesses {
	if n := len(ws); n > 0 && ws[n-1].Epoch == b.Epoch {
		ws = ws[:n-1]
	}
	return append(ws, b)
}

// witnessRun makes the witnesses for batches that are about to be written. It needs mu.
func (l *Log) witnessRun(run []byte) error {
	var gaps witnesses
	next, epoch := l.end.Load(), int32(l.epochs.last())
	for b := batch.Batch(run); len(b) > 0; b = b[b.Size():] {
		w := segment.Witness{Offset: b.BaseOffset(), Epoch: b.LeaderEpoch(), After: epoch}
		if !l.witnesses.begun(w) {
			if err := l.addWitnesses(w); err != nil {
				return l.dir.check(err)
			}
		}
		if w.Offset > next && !l.witnesses.reached(w) {
			gaps = gaps.withGap(w)
		}
		next, epoch = b.NextOffset(), w.Epoch
	}
	return l.dir.check(l.addWitnesses(gaps...))
}

// addWitnesses leaves them for the next sync of the log to make durable. It needs mu.
func (l *Log) addWitnesses(ws ...segment.Witness) error {
	for _, w := range ws {
		if slices.Contains(l.witnesses, w) {
			continue
		}
		if err := vfs.WriteFile(l.dir.disk, l.pathAt(w.Offset, w.Suffix()), nil); err != nil {
			return err
		}
		l.witnesses, l.folderUnsynced = append(l.witnesses, w), true
	}
	return nil
}

// unlistSpentWitnesses keeps those that the last flushed batch or a later one may need,
// since the checkpoint may be older than the flush, or lost. A repair may need them all. It needs mu.
func (l *Log) unlistSpentWitnesses() (spent witnesses) {
	if l.unseen != nil && l.unseen.Epochs {
		return nil
	}
	epoch, all := int32(l.epochs.at(l.recovery.offset-1)), l.witnesses
	l.witnesses = nil
	for _, w := range all {
		before, after := w, w
		before.Offset, after.Offset = w.Offset-1, w.Offset+1
		if w.Epoch < epoch || w.Epoch == epoch && all.begun(before) && all.reached(after) {
			spent = append(spent, w)
		} else {
			l.witnesses = append(l.witnesses, w)
		}
	}
	return spent
}

// dropCutWitnesses removes those of the epochs that a durable cut has taken, and reports whether there were any.
func (l *Log) dropCutWitnesses() (bool, error) {
	var cut witnesses
	l.mu.Lock()
	l.witnesses = slices.DeleteFunc(l.witnesses, func(w segment.Witness) bool {
		gone := w.Epoch > int32(l.epochs.last())
		if gone {
			cut = append(cut, w)
		}
		return gone
	})
	l.mu.Unlock()
	return len(cut) > 0, l.removeWitnesses(cut)
}

func (l *Log) removeWitnesses(spent witnesses) error {
	for _, w := range spent {
		if err := l.removeFiles(w.Offset, w.Suffix()); err != nil {
			return err
		}
	}
	return nil
}

// unwitnessed is what recovery has met past the recovery point that no witness bears out.
type unwitnessed struct {
	epochs, gaps witnesses
	// last is set if that is true of the latest good batch.
	last *doubt
}

type doubt struct {
	segment.Witness
	segment  int
	position int64
	newEpoch bool
}

// noteBatch is called before the i'th segment's index and the epochs hear of a good batch.
func (r *recovery) noteBatch(i int, b batch.Batch, position int64) {
	u := &r.unwitnessed
	if u.last = nil; b.BaseOffset() < r.saved.RecoveryPoint {
		return
	}
	w := segment.Witness{Offset: b.BaseOffset(), Epoch: b.LeaderEpoch(), After: -1}
	switch {
	case w.Epoch > int32(r.epochs.last()) && !r.witnesses.begun(w):
		u.epochs, u.last = append(u.epochs, w), &doubt{w, i, position, true}
	case w.Offset > r.segments[i].index.Next && !r.witnesses.reached(w):
		u.gaps = u.gaps.withGap(w)
		if i+1 == len(r.segments) || r.segments[i+1].base != b.NextOffset() {
			u.last = &doubt{w, i, position, false}
		}
	}
}

// cutUnwitnessed cuts off the last batch if nothing bears it out, and reports whether it did.
// Either it has rotted or it was never synced, so as after a torn tail MayLackEnd does not hold.
func (r *recovery) cutUnwitnessed() (bool, error) {
	d := r.unwitnessed.last
	if d == nil {
		return false, nil
	}
	// A log that was flushed and has no checkpoint may have been written by Kafka, which makes no witnesses.
	flushed, _ := vfs.ReadFile(r.dir.disk, r.path(checkpoint.EpochFile)) // If it cannot be read, it bears out nothing.
	if d.newEpoch && bytes.Contains(flushed, fmt.Appendf(nil, "\n%d %d\n", d.Epoch, d.Offset)) ||
		!d.newEpoch && len(flushed) > 0 && len(r.saved.Segments) == 0 {
		return false, nil
	}
	s := r.segments[d.segment]
	if err := s.file.Pin(); err != nil {
		return false, err
	}
	defer s.file.Unpin()
	r.dir.logger.Warn("setting aside a last batch whose offset or leader epoch nothing confirms",
		"file", s.file.Path(), "position", d.position, "offset", d.Offset, "epoch", d.Epoch, "kept", r.path("*"+cutSuffix))
	if err := r.keepBytes(s, d.position, nil); err != nil {
		return false, err
	}
	return true, r.endAt(d.segment, d.position)
}

// settleWitnesses drops those of lost epochs, and serves the batches that were
// kept without one, since a truncation can make any of them the last.
func (r *recovery) settleWitnesses() error {
	dropped, err := r.dropCutWitnesses()
	if dropped && err == nil {
		err = vfs.Sync(r.dir.disk, r.folder())
	}
	if err != nil {
		return err
	}
	if err := r.addWitnesses(slices.Concat(r.unwitnessed.epochs, r.unwitnessed.gaps)...); !vfs.NoSpace(err) {
		return err
	}
	return nil
}
