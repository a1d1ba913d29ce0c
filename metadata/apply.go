package metadata

import (
	"fmt"
	"maps"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// Apply returns the image that results from a batch of records, and what
// changed. The batch takes effect whole or, on an error, not at all. Offset and
// LastEntry stay as they are; ApplyEntry moves them.
func (img *Image) Apply(batch []Record) (*Image, Delta, error) {
	b := newBuilder(img)
	if err := b.apply(batch); err != nil {
		return nil, Delta{}, err
	}
	return b.finish(), b.changes(), nil
}

// ApplyEntry applies the entry found at offset. An entry whose parent is not
// LastEntry was decided on a state that never came to be, so it is skipped: the
// result differs from img only in its Offset.
func (img *Image) ApplyEntry(offset int64, e Entry) (*Image, Delta, error) {
	if offset < img.offset {
		return nil, Delta{}, fmt.Errorf("metadata offset %d is already applied; the next is %d", offset, img.offset)
	}
	if e.Parent != img.lastEntry {
		return img.Advance(offset + 1), Delta{}, nil
	}
	next, delta, err := img.Advance(offset).Apply(e.Records)
	if err != nil {
		return nil, Delta{}, fmt.Errorf("metadata offset %d: %w", offset, err)
	}
	next.offset, next.lastEntry = offset+1, e.ID
	return next, delta, nil
}

// Advance returns img with an Offset of at least next, for a stretch of the log
// that holds no entry.
func (img *Image) Advance(next int64) *Image {
	if next <= img.offset {
		return img
	}
	advanced := *img
	advanced.offset = next
	return &advanced
}

// builder makes the next image. It starts as a shallow copy of the last, and
// copies each shared part the first time that a record changes it.
type builder struct {
	Image
	table       tableEditor
	dottedNames *iradix.Txn[string]
	drafts      map[UUID]*draft
	draftOrder  []*draft
	loadChanges map[BrokerID]Load
	access      accessEditor
	remoteEdits treeEditor[*Remote]
	delta       Delta
}

func newBuilder(img *Image) *builder {
	return &builder{
		Image: *img, table: img.topics.edit(), dottedNames: img.dotted.Txn(),
		drafts: map[UUID]*draft{}, loadChanges: map[BrokerID]Load{},
	}
}

func (b *builder) apply(batch []Record) error {
	for i, r := range batch {
		level := max(b.features[formatFeature], firstFormatLevel)
		if since := kinds[r.kind()].since; since < firstFormatLevel {
			return fmt.Errorf("record %d (%T) has no level in the table of kinds", i, r)
		} else if since > level {
			return fmt.Errorf("record %d (%T) needs %s %d, and the cluster is at %d", i, r, formatFeature, since, level)
		}
		if err := r.applyTo(b); err != nil {
			return fmt.Errorf("record %d (%T): %w", i, r, err)
		}
	}
	return nil
}

func (b *builder) finish() *Image {
	img := b.Image
	img.topics, img.dotted = b.table.finish(), b.dottedNames.CommitOnly()
	b.access.finish(&img)
	b.remoteEdits.finish(&img.remotes)
	for m := range markKinds {
		img.marked[m] = b.markedTopics(m)
	}
	if len(b.loadChanges) > 0 {
		img.loads = b.totalLoads()
	}
	if len(b.delta.DeletedTopics) > 0 {
		deleted := slices.Clip(img.deleted)
		for _, t := range b.delta.DeletedTopics {
			deleted = append(deleted, t.ID)
		}
		img.deleted = deleted[max(0, len(deleted)-maxDeletionsRemembered):]
	}
	return &img
}

func (b *builder) totalLoads() map[BrokerID]Load {
	loads := make(map[BrokerID]Load, len(b.loads))
	maps.Copy(loads, b.loads)
	for id, change := range b.loadChanges {
		loads[id] = Load{loads[id].Replicas + change.Replicas, loads[id].Preferred + change.Preferred}
	}
	maps.DeleteFunc(loads, func(_ BrokerID, l Load) bool { return l == Load{} })
	return loads
}

func (b *builder) changes() Delta {
	delta := b.delta
	delta.tidy()
	touched := 0
	for _, d := range b.draftOrder {
		touched += len(d.touched)
	}
	delta.Partitions = slices.Grow(delta.Partitions, touched)
	for _, d := range b.draftOrder {
		slices.Sort(d.touched)
		for _, i := range slices.Compact(d.touched) {
			delta.Partitions = append(delta.Partitions, PartitionID{d.ID, i})
		}
	}
	return delta
}
