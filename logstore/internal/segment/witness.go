package segment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	witnessPrefix = ".epoch-"
	witnessFormat = witnessPrefix + "%d-after-%d"
)

// Witness is the name of an empty file that was made before a batch was written. It
// says what the CRC leaves out: the batch's base offset and epoch, and the epoch before
// it, or -1. It may outlive its batch, and a power cut may take it and leave the batch.
type Witness struct {
	Offset       int64
	Epoch, After int32
}

// Suffix is what follows the offset in the file's name.
func (w Witness) Suffix() string { return fmt.Sprintf(witnessFormat, w.Epoch, w.After) }

// ParseWitness reads a file's name.
func ParseWitness(name string) (w Witness, ok bool) {
	offset, suffix, ok := ParseName(name)
	if !ok || !strings.HasPrefix(suffix, witnessPrefix) {
		return w, false
	}
	w.Offset = offset
	_, err := fmt.Sscanf(suffix, witnessFormat, &w.Epoch, &w.After)
	return w, err == nil && w.Suffix() == suffix
}

// judgeByWitnesses blames a batch beside a change of epoch, if a witness gives it another
// epoch. One epoch has one leader, so a witness holds if the next batch is of its epoch.
func (c *Check) judgeByWitnesses(b batch.Batch, v *verdict) {
	for _, w := range c.Witnesses {
		want := w.Epoch
		if w.Offset == b.NextOffset() {
			want = w.After
		} else if w.Offset != b.BaseOffset() {
			continue
		}
		if want >= 0 && want != b.LeaderEpoch() && slices.Index(c.epochsFrom(v.resume), w.Epoch) == 0 {
			v.fault = fmt.Sprintf("offset %d has leader epoch %d, but was written in epoch %d", b.BaseOffset(), b.LeaderEpoch(), want)
		}
	}
}
