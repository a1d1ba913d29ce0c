// Package keymap finds the latest offset of each key in a stretch of a log, in
// bounded memory. It has no locks and starts no goroutines.
//
// A key is known only by its 128-bit SipHash under a secret that each Map draws,
// so no producer can choose two keys that pass for one. The memory is mapped
// outside Go's heap, so that Free gives it back to the system at once.
package keymap

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/dchest/siphash"
	"golang.org/x/sys/unix"
)

const (
	slotBytes = int64(unsafe.Sizeof(slot{}))
	// growth is how much larger each table is than the one before. Both exist
	// while the keys move, so the largest gets growth shares of the budget in growth+1.
	growth = 4
	// leastSlots makes sure of progress under any budget.
	leastSlots = 4
	firstSlots = 4096
)

// hash is in 32-bit words so that a slot needs no padding.
type hash [4]uint32

type slot struct {
	hash  hash
	place uint32 // One more than the offset relative to the first. Zero marks a free slot.
}

// Map is filled by Put, sealed, questioned and freed, in that order.
type Map struct {
	secret      [2]uint64
	budgetBytes int64
	mostSlots   int
	slots       []slot
	keys        int
	first, last int64    // The offsets that were put, if there are keys.
	latest      []uint64 // From Seal on, and if there is room: a bit for each offset from first.
}

// New returns an empty map that starts small and never takes more than budgetBytes.
func New(budgetBytes int64) (*Map, error) {
	m := &Map{budgetBytes: budgetBytes}
	m.mostSlots = int(max(leastSlots, budgetBytes/(growth+1)*growth/slotBytes))
	var secret [16]byte
	rand.Read(secret[:])
	m.secret = [2]uint64{binary.LittleEndian.Uint64(secret[:]), binary.LittleEndian.Uint64(secret[8:])}
	var err error
	if m.slots, err = allocate[slot](m.sizeAbove(firstSlots - 1)); err != nil {
		return nil, fmt.Errorf("allocating memory for keys: %w", err)
	}
	return m, nil
}

// sizeAbove is the smallest table with more than n slots, or else the largest.
func (m *Map) sizeAbove(n int) int {
	size := m.mostSlots
	for size/growth > n {
		size /= growth
	}
	return size
}

func allocate[T any](n int) ([]T, error) {
	var element T
	size := uintptr(n) * unsafe.Sizeof(element)
	memory, err := unix.MmapPtr(-1, 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	// Mere hints: keys land anywhere, so with small pages most would miss the TLB.
	_ = unix.Madvise(unsafe.Slice((*byte)(memory), size), unix.MADV_HUGEPAGE)
	_ = unix.Madvise(unsafe.Slice((*byte)(memory), size), unix.MADV_POPULATE_WRITE)
	return unsafe.Slice((*T)(memory), n), nil
}

func free[T any](memory []T) {
	if memory == nil {
		return
	}
	if err := unix.MunmapPtr(unsafe.Pointer(&memory[0]), uintptr(len(memory))*unsafe.Sizeof(memory[0])); err != nil {
		panic(err) // It is exactly what allocate mapped.
	}
}

// Free gives the memory back.
func (m *Map) Free() {
	free(m.slots)
	free(m.latest)
	m.slots, m.latest = nil, nil
}

func (m *Map) hashOf(key []byte) hash {
	a, b := siphash.Hash128(m.secret[0], m.secret[1], key)
	return hash{uint32(a >> 32), uint32(a), uint32(b >> 32), uint32(b)}
}

// find returns the slot that holds a hash, or else the free one where it belongs.
func (m *Map) find(h hash) *slot {
	i, _ := bits.Mul64(uint64(h[0])<<32|uint64(h[1]), uint64(len(m.slots)))
	for {
		if s := &m.slots[i]; s.place == 0 || s.hash == h {
			return s
		}
		if i++; i == uint64(len(m.slots)) {
			i = 0
		}
	}
}

// Put notes a key's offset, which exceeds all before it. It returns false if the
// map is full, which it never is for the first key.
func (m *Map) Put(key []byte, offset int64) bool {
	if m.keys == 0 {
		m.first = offset
	}
	if offset-m.first >= math.MaxUint32 {
		return false
	}
	h := m.hashOf(key)
	s := m.find(h)
	if s.place == 0 {
		if m.keys >= len(m.slots)*3/4 && m.grow() {
			s = m.find(h)
		} else if m.keys >= len(m.slots)*9/10 {
			return false
		}
		m.keys++
	}
	*s, m.last = slot{h, uint32(offset-m.first) + 1}, offset
	return true
}

func (m *Map) grow() bool {
	old := m.slots
	if len(old) == m.mostSlots {
		return false
	}
	larger, err := allocate[slot](m.sizeAbove(len(old)))
	if err != nil {
		m.mostSlots = len(old) // More passes will do the same work.
		return false
	}
	m.slots = larger
	for _, s := range old {
		if s.place != 0 {
			*m.find(s.hash) = s
		}
	}
	free(old)
	return true
}

// Seal ends the filling. If the budget has room for a bit for each offset,
// questions about the offsets that were put need no key from then on.
func (m *Map) Seal() {
	words := (m.last-m.first)/64 + 1
	if m.keys == 0 || words*8 > m.budgetBytes-int64(len(m.slots))*slotBytes {
		return
	}
	latest, err := allocate[uint64](int(words))
	if err != nil {
		return
	}
	for i := range m.slots {
		if place := m.slots[i].place; place != 0 {
			latest[(place-1)/64] |= 1 << ((place - 1) % 64)
		}
	}
	m.latest = latest
}

func (m *Map) isLatest(offset int64) bool {
	i := uint64(offset - m.first)
	return m.latest[i/64]&(1<<(i%64)) != 0
}

// Superseded reports whether a key was put with a later offset. A record from
// the first offset put to the last must itself have been put.
func (m *Map) Superseded(key []byte, offset int64) bool {
	switch {
	case m.keys == 0 || offset >= m.last:
		return false
	case m.latest != nil && offset >= m.first:
		return !m.isLatest(offset)
	}
	s := m.find(m.hashOf(key))
	return s.place != 0 && m.first+int64(s.place)-1 > offset
}

// AllSuperseded reports whether it is known, without their keys, that no offset
// from one to another, both included, is the latest of a key.
func (m *Map) AllSuperseded(first, last int64) bool {
	if m.latest == nil || first < m.first || last > m.last {
		return false
	}
	for offset := first; offset <= last; offset++ {
		if m.isLatest(offset) {
			return false
		}
	}
	return true
}
