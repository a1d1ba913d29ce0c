package observer

import (
	"fmt"
	"io"

	"github.com/kontiki-log/kontiki/metadata"
)

// Loader builds images from the metadata log and hands them to publishers, never
// an older one after a newer. It is not safe for concurrent use.
type Loader struct {
	ready      func(*metadata.Image) bool
	publishers []metadata.Publisher
	image      *metadata.Image
	started    bool             // Something has been published.
	pending    []metadata.Delta // Since the last publication.
}

// NewLoader returns a Loader at the empty image. It publishes nothing until ready
// first holds, so that a broker replaying the log never acts on its own past.
func NewLoader(ready func(*metadata.Image) bool, publishers ...metadata.Publisher) *Loader {
	return &Loader{ready: ready, publishers: publishers, image: metadata.Empty()}
}

// Image is the newest image, published or not.
func (l *Loader) Image() *metadata.Image { return l.image }

// Apply takes the encoded entry at offset. It ignores one that it already has,
// and is unchanged after an error.
func (l *Loader) Apply(offset int64, data []byte) error {
	if offset < l.image.Offset() {
		return nil
	}
	entry, err := metadata.DecodeEntry(data)
	if err != nil {
		return fmt.Errorf("metadata offset %d: %w", offset, err)
	}
	img, delta, err := l.image.ApplyEntry(offset, entry)
	if err != nil {
		return err
	}
	l.accept(img, delta)
	return nil
}

// Restore takes a snapshot. It ignores one that is no newer than its image, and
// is unchanged after an error.
func (l *Loader) Restore(snapshot io.Reader) error {
	img, err := metadata.ReadSnapshot(snapshot)
	if err != nil {
		return err
	}
	if img.Offset() > l.image.Offset() {
		l.accept(img, metadata.Delta{Reset: true})
	}
	return nil
}

func (l *Loader) accept(img *metadata.Image, d metadata.Delta) {
	l.image = img
	if l.started {
		l.pending = append(l.pending, d)
	}
}

// Publish calls each publisher in turn with all that is new as one delta, if
// anything is. The first delta has Reset set.
func (l *Loader) Publish() {
	var delta metadata.Delta
	switch {
	case len(l.pending) > 0:
		delta = l.pending[0].Merge(l.pending[1:]...)
	case !l.started && l.ready(l.image):
		delta = metadata.Delta{Reset: true}
	default:
		return
	}
	l.started, l.pending = true, nil
	for _, p := range l.publishers {
		p.Publish(l.image, delta)
	}
}
