package metadata

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// CreateTopic adds a topic, whose partitions follow as SetPartition records.
type CreateTopic struct {
	ID     UUID              `cbor:"1,keyasint"`
	Name   string            `cbor:"2,keyasint"`
	Config map[string]string `cbor:"3,keyasint,omitempty"`
}

func (CreateTopic) kind() kind { return kindCreateTopic }

func (r CreateTopic) applyTo(b *builder) error {
	if r.Name == "" || r.ID == (UUID{}) {
		return errors.New("a topic needs a name and an ID")
	}
	return b.addTopic(&Topic{ID: r.ID, Name: r.Name, Config: r.Config})
}

// DeleteTopic removes a topic and its partitions.
type DeleteTopic struct {
	ID UUID `cbor:"1,keyasint"`
}

func (DeleteTopic) kind() kind { return kindDeleteTopic }

func (r DeleteTopic) applyTo(b *builder) error { return b.removeTopic(r.ID) }

// SetPartition gives the whole state of a partition. An Index equal to the
// topic's partition count adds one.
type SetPartition struct {
	Topic UUID
	Index int32
	State Partition
}

func (SetPartition) kind() kind { return kindSetPartition }

func (r SetPartition) applyTo(b *builder) error {
	t, err := b.edit(r.Topic)
	if err != nil {
		return err
	}
	if r.Index < 0 || r.Index > t.count {
		return fmt.Errorf("topic %q has %d partitions, so %d cannot be the next", t.Name, t.count, r.Index)
	}
	old, p := t.Partition(r.Index), new(r.State)
	if err := p.checkFollows(old); err != nil {
		return fmt.Errorf("partition %d of topic %q: %w", r.Index, t.Name, err)
	}
	// Equal lists share memory, and are clipped so that a reader's append copies.
	p.Replicas, p.ISR = slices.Clip(p.Replicas), slices.Clip(p.ISR)
	p.ELR, p.LastKnownELR = slices.Clip(p.ELR), slices.Clip(p.LastKnownELR)
	p.Adding, p.Removing = slices.Clip(p.Adding), slices.Clip(p.Removing)
	p.Offline = slices.Clip(p.Offline)
	if old != nil && slices.Equal(old.Replicas, p.Replicas) {
		p.Replicas = old.Replicas
	} else {
		b.addLoad(old, -1)
		b.addLoad(p, +1)
	}
	if slices.Equal(p.ISR, p.Replicas) {
		p.ISR = p.Replicas
	}
	t.put(r.Index, p)
	return nil
}

// draft is a topic that belongs to a builder, which may change it in place.
type draft struct {
	*Topic
	shared    []*chunk // The chunks that it had in the last image.
	wasMarked markCounts
	touched   []int32
}

func (b *builder) addTopic(t *Topic) error {
	if other := b.table.get(t.ID); other != nil {
		return fmt.Errorf("topic %q already has ID %v", other.Name, t.ID)
	}
	key := collisionKey(t.Name)
	if _, collides := b.dottedNames.Get([]byte(key)); collides || b.table.hasName(key) {
		return fmt.Errorf("topic %q exists or collides with one that does", t.Name)
	}
	if strings.Contains(t.Name, ".") {
		b.dottedNames.Insert([]byte(key), t.Name)
	}
	b.adopt(t)
	return nil
}

// edit returns the builder's own copy of a topic.
func (b *builder) edit(id UUID) (*draft, error) {
	if d, ok := b.drafts[id]; ok {
		return d, nil
	}
	t := b.table.get(id)
	if t == nil {
		return nil, fmt.Errorf("no topic has ID %s", id.String())
	}
	return b.adopt(new(*t)), nil
}

func (b *builder) adopt(t *Topic) *draft {
	d := &draft{Topic: t, shared: t.chunks, wasMarked: t.marked}
	t.chunks = slices.Clone(t.chunks)
	b.table.put(t)
	b.drafts[t.ID] = d
	b.draftOrder = append(b.draftOrder, d)
	return d
}

func (b *builder) removeTopic(id UUID) error {
	d, err := b.edit(id)
	if err != nil {
		return err
	}
	for _, p := range d.Partitions() {
		b.addLoad(p, -1)
	}
	b.table.remove(d.Topic)
	b.forgetRemotes(id)
	b.dottedNames.Delete([]byte(collisionKey(d.Name)))
	delete(b.drafts, id)
	b.delta.DeletedTopics = append(b.delta.DeletedTopics, d.Topic)
	d.Topic, d.touched = &Topic{ID: id}, nil // So that finish clears its marks.
	return nil
}

func (b *builder) addLoad(p *Partition, sign int) {
	if p == nil {
		return
	}
	for i, id := range p.Replicas {
		load := b.loadChanges[id]
		load.Replicas += sign
		if i == 0 {
			b.partitions += sign
			load.Preferred += sign
		}
		b.loadChanges[id] = load
	}
}

// put replaces partition i, or adds it if it is the next.
func (d *draft) put(i int32, p *Partition) {
	c := d.ownChunk(int(i / chunkSize))
	old := d.Partition(i)
	if old == nil {
		c.partitions = append(c.partitions, p)
		d.count++
	} else {
		c.partitions[i%chunkSize] = p
	}
	for m := range markKinds {
		var change int32
		if p.has(m) {
			change++
		}
		if old != nil && old.has(m) {
			change--
		}
		c.marked[m] += change
		d.marked[m] += change
	}
	d.touched = append(d.touched, i)
}

func (d *draft) ownChunk(n int) *chunk {
	switch {
	case n == len(d.chunks):
		d.chunks = append(d.chunks, new(chunk))
	case n < len(d.shared) && d.chunks[n] == d.shared[n]:
		d.chunks[n] = &chunk{slices.Clone(d.shared[n].partitions), d.shared[n].marked}
	}
	return d.chunks[n]
}
