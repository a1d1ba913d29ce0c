package logstore

import (
	"sort"

	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// EpochStart is a leader epoch and the first offset written in it.
type EpochStart struct {
	Epoch  metadata.LeaderEpoch
	Offset Offset
}

var noEpoch = EpochStart{Epoch: metadata.NoLeaderEpoch, Offset: -1}

// epochHistory is which leader wrote which offsets (KIP-101).
type epochHistory struct {
	written []EpochStart // Rising in both fields. The first may begin before the log does.
	begun   EpochStart   // The epoch of a leader that has written nothing yet, or noEpoch.
}

func (h *epochHistory) last() metadata.LeaderEpoch {
	if len(h.written) == 0 {
		return metadata.NoLeaderEpoch
	}
	return h.written[len(h.written)-1].Epoch
}

// observe notes a batch, and reports whether the history changed.
func (h *epochHistory) observe(epoch metadata.LeaderEpoch, offset int64) bool {
	changed := h.begun != noEpoch
	h.begun = noEpoch
	if epoch <= h.last() {
		return changed
	}
	h.written = append(h.written, EpochStart{epoch, Offset(offset)})
	return true
}

// before counts the epochs that start before an offset.
func (h *epochHistory) before(offset int64) int {
	return sort.Search(len(h.written), func(i int) bool { return h.written[i].Offset >= Offset(offset) })
}

// from returns the epochs from the one that holds start, which then starts there.
func (h *epochHistory) from(start int64) []EpochStart {
	epochs := append([]EpochStart(nil), h.written[max(0, h.before(start+1)-1):]...)
	if len(epochs) > 0 {
		epochs[0].Offset = max(epochs[0].Offset, Offset(start))
	}
	return epochs
}

// between returns the epochs of the offsets from one and below another.
func (h *epochHistory) between(from, to int64) []segment.EpochStart {
	last := h.before(to)
	written := h.written[min(last, max(0, h.before(from+1)-1)):last]
	epochs := make([]segment.EpochStart, len(written))
	for i, e := range written {
		epochs[i] = segment.EpochStart{Epoch: int32(e.Epoch), Offset: int64(e.Offset)}
	}
	return epochs
}

// at is the epoch in which an offset was written, or NoLeaderEpoch.
func (h *epochHistory) at(offset int64) metadata.LeaderEpoch {
	if n := h.before(offset + 1); n > 0 {
		return h.written[n-1].Epoch
	}
	return metadata.NoLeaderEpoch
}

func storedEpochs(epochs []EpochStart) []checkpoint.Epoch {
	out := make([]checkpoint.Epoch, len(epochs))
	for i, e := range epochs {
		out[i] = checkpoint.Epoch{Epoch: e.Epoch, Offset: int64(e.Offset)}
	}
	return out
}

// epochFile is what leader-epoch-checkpoint should hold. It needs mu.
func (l *Log) epochFile() []byte {
	return checkpoint.EncodeEpochs(storedEpochs(l.epochs.from(l.start.Load())))
}

// BeginEpoch records that this broker leads from End on, so that followers can be
// told where earlier epochs end even before anything is written. It touches no file.
func (l *Log) BeginEpoch(epoch metadata.LeaderEpoch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if epoch > max(l.epochs.last(), l.epochs.begun.Epoch) {
		l.epochs.begun = EpochStart{epoch, l.End()}
	}
}

// LastBatchEpoch is the epoch of the last batch, even if retention has removed
// it, or NoLeaderEpoch.
func (l *Log) LastBatchEpoch() metadata.LeaderEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.last()
}

// EndOfEpoch answers as OffsetForLeaderEpoch does (KIP-279): the largest known
// epoch up to the one asked for, and where the next begins. An epoch before all
// known ones ends at the first of them; one after them all is (NoLeaderEpoch, -1).
func (l *Log) EndOfEpoch(epoch metadata.LeaderEpoch) (metadata.LeaderEpoch, Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := &l.epochs
	switch latest := max(h.last(), h.begun.Epoch); {
	case epoch < 0 || epoch > latest:
		return noEpoch.Epoch, noEpoch.Offset
	case epoch == latest:
		return epoch, l.End()
	}
	known := h.written[max(0, h.before(l.start.Load()+1)-1):]
	later := sort.Search(len(known), func(i int) bool { return known[i].Epoch > epoch })
	next := h.begun
	if later < len(known) {
		next = known[later]
	}
	if later > 0 {
		epoch = known[later-1].Epoch
	}
	return epoch, max(next.Offset, l.Start())
}

// EpochAt is the epoch in which an offset was, or for End would be, written; or NoLeaderEpoch.
func (l *Log) EpochAt(offset Offset) metadata.LeaderEpoch {
	l.mu.Lock()
	defer l.mu.Unlock()
	if begun := l.epochs.begun; begun != noEpoch && offset >= begun.Offset {
		return begun.Epoch
	}
	return l.epochs.at(int64(offset))
}

// Epochs lists the epochs that have batches, from Start on.
func (l *Log) Epochs() []EpochStart {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.epochs.from(l.start.Load())
}
