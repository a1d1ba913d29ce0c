package metadata

import (
	"maps"
	"unsafe"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// withEntry returns a copy of m in which key has value if present, and is absent otherwise.
func withEntry[K comparable, V any](m map[K]V, key K, value V, present bool) map[K]V {
	next := make(map[K]V, len(m)+1)
	maps.Copy(next, m)
	if present {
		next[key] = value
	} else {
		delete(next, key)
	}
	return next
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

// keyRoom is the stack space in which lookups build their keys. A longer key goes to the heap.
const keyRoom = 512

// lookupKey is for a tree's Get, which only reads its key. A conversion would copy a long name to the heap.
func lookupKey(name string) []byte { return unsafe.Slice(unsafe.StringData(name), len(name)) }
