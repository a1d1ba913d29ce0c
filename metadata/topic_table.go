package metadata

import (
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// topicTable finds topics by ID and by name. The trees lead to slots and not to topics, so that only
// creation and deletion change them: the loss of a broker changes thousands of topics at once.
type topicTable struct {
	byID, byName *iradix.Tree[int32]
	pages        []*page
	slots        int32   // Ever used.
	free         []int32 // Those of deleted topics.
}

// pageSize is how many topics' pointers are copied to change one of them.
const pageSize = 256

type page [pageSize]*Topic

func (t *topicTable) at(slot int32, found bool) *Topic {
	if !found {
		return nil
	}
	return t.pages[slot/pageSize][slot%pageSize]
}

// tableEditor makes the next table, and leaves the last as it is.
type tableEditor struct {
	next       topicTable
	ids, names *iradix.Txn[int32]
	shared     []*page // The last table's.
	ownsPages  bool
}

func (t *topicTable) edit() tableEditor {
	e := tableEditor{next: *t, ids: t.byID.Txn(), names: t.byName.Txn(), shared: t.pages}
	e.next.free = slices.Clip(t.free)
	return e
}

func (e *tableEditor) get(id UUID) *Topic { return e.next.at(e.ids.Get(id[:])) }

func (e *tableEditor) hasName(name string) bool {
	_, found := e.names.Get(lookupKey(name))
	return found
}

// put adds a topic, or replaces the one with its ID.
func (e *tableEditor) put(t *Topic) {
	slot, found := e.ids.Get(t.ID[:])
	if !found {
		slot = e.takeSlot()
		// The tree keeps its keys, and one that pointed into t would keep t alive.
		e.ids.Insert(slices.Clone(t.ID[:]), slot)
		e.names.Insert([]byte(t.Name), slot)
	}
	e.set(slot, t)
}

func (e *tableEditor) remove(t *Topic) {
	slot, _ := e.ids.Delete(t.ID[:])
	e.names.Delete([]byte(t.Name))
	e.set(slot, nil)
	e.next.free = append(e.next.free, slot)
}

func (e *tableEditor) takeSlot() (slot int32) {
	if len(e.next.free) > 0 {
		slot, e.next.free = e.next.free[0], e.next.free[1:]
		return slot
	}
	e.next.slots++
	return e.next.slots - 1
}

func (e *tableEditor) set(slot int32, t *Topic) {
	if !e.ownsPages {
		e.next.pages, e.ownsPages = slices.Clone(e.shared), true
	}
	n := int(slot / pageSize)
	switch {
	case n == len(e.next.pages):
		e.next.pages = append(e.next.pages, new(page))
	case n < len(e.shared) && e.next.pages[n] == e.shared[n]:
		e.next.pages[n] = new(*e.shared[n])
	}
	e.next.pages[n][slot%pageSize] = t
}

func (e *tableEditor) finish() topicTable {
	e.next.byID, e.next.byName = e.ids.CommitOnly(), e.names.CommitOnly()
	return e.next
}
