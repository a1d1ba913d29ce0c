package metadata

import (
	"iter"
	"maps"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

const (
	kindAddACL             kind = 30
	kindRemoveACL          kind = 31
	kindSetScramCredential kind = 32
	kindSetClientQuota     kind = 33
)

// keyRoom is the stack space in which lookups build their keys. A longer key goes to the heap.
const keyRoom = 512

// accessEditor gathers a builder's changes to ACLs, credentials and quotas.
type accessEditor struct {
	rules       treeEditor[[]ACLRule]
	patterns    treeEditor[int]
	credentials treeEditor[*ScramCredential]
	quotas      treeEditor[ClientQuota]
}

func (e *accessEditor) finish(img *Image) {
	e.rules.finish(&img.acls.rules)
	e.patterns.finish(&img.acls.patterns)
	e.credentials.finish(&img.credentials.tree)
	e.quotas.finish(&img.quotas.tree)
}

// treeEditor leaves a tree that no record touched as the same pointer, which is how readers compare them.
type treeEditor[T any] struct{ txn *iradix.Txn[T] }

func (e *treeEditor[T]) edit(tree *iradix.Tree[T]) *iradix.Txn[T] {
	if e.txn == nil {
		e.txn = tree.Txn()
	}
	return e.txn
}

func (e *treeEditor[T]) finish(tree **iradix.Tree[T]) {
	if e.txn != nil {
		*tree = e.txn.CommitOnly()
	}
}

func putOrDelete[T any](txn *iradix.Txn[T], key []byte, value T, present bool) {
	if present {
		txn.Insert(key, value)
	} else {
		txn.Delete(key)
	}
}

// accessRecords rebuilds the credentials, the ACLs and the quotas.
func (img *Image) accessRecords() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for set := range img.credentials.All() {
			if !yield(set) {
				return
			}
		}
		for acl := range img.acls.All() {
			if !yield(AddACL{acl}) {
				return
			}
		}
		for quota := range img.quotas.All() {
			for _, name := range slices.Sorted(maps.Keys(quota.Values)) {
				if !yield(SetClientQuota{quota.Entity, name, new(quota.Values[name])}) {
					return
				}
			}
		}
	}
}
