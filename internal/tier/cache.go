package tier

import (
	"container/list"
	"slices"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// unreadGrace is how long what has been downloaded is kept for its reader, however crowded the cache.
	unreadGrace = 5 * time.Second
	// idleLife is how long anything is kept unused.
	idleLife = 30 * time.Second
	// failureLife is how long a failure is told to readers before the store is asked again.
	failureLife = 500 * time.Millisecond
	// spentShare of the cache keeps blocks that have been read, for other readers close behind.
	spentShare = 8
	// mostTurnedAway is how many readers keep a place in line. The rest ask again when their fetches end.
	mostTurnedAway = 512
)

// The parts of a key that are not blocks.
const (
	indexPart   = -1
	catalogPart = -2
)

// A key names a block by its segment and place, or else an index or a catalog.
type key struct {
	id   metadata.UUID
	part int
}

// A Waiter hears that what it asked for has arrived, or has failed to.
type Waiter interface{ Wake() }

// An entry is downloading until it has a place in one of the cache's lists. Its contents then never change.
type entry struct {
	cache *cache
	key   key
	size  int64 // What it counts for.
	// ahead says that nobody had asked for it when its download began.
	ahead bool

	contents
	err error

	waiters []Waiter
	in      *list.List
	element *list.Element
	usedAt  time.Time
	pins    int
	evicted bool
}

type contents struct {
	catalog *catalog
	index   *index
	data    []byte
}

// A cache holds what is downloaded, in at most limit bytes and one more entry. Memory is set aside before
// a download begins, and counts until the last reply that uses it has been sent.
type cache struct {
	limit   int64
	workers chan struct{}
	// mostDownloads is of those that run and those that wait for a worker.
	mostDownloads int
	running       sync.WaitGroup

	mu      sync.Mutex
	entries map[key]*entry
	// Both are by last use. spent has the blocks that have been read to their ends.
	unread, spent    list.List
	used, spentBytes int64
	downloads        int
	// turnedAway found no room, and hear in turn when a download ends.
	turnedAway []Waiter
	janitor    *time.Timer
	closed     bool
}

var blockBuffers = sync.Pool{New: func() any { return new([blockBytes]byte) }}

func newCache(limit int64, workers, pending int) *cache {
	return &cache{limit: limit, workers: make(chan struct{}, workers), mostDownloads: workers + pending, entries: map[key]*entry{}}
}

func (c *cache) bytes() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.used
}

func (c *cache) close() {
	c.mu.Lock()
	if c.closed = true; c.janitor != nil {
		c.janitor.Stop()
	}
	c.mu.Unlock()
	c.running.Wait()
}

// find returns an entry in any state, or nil. It needs mu.
func (c *cache) find(k key) *entry {
	e := c.entries[k]
	if e != nil && e.err != nil && time.Since(e.usedAt) > failureLife {
		c.evict(e)
		return nil
	}
	return e
}

// take returns an entry that has arrived. Otherwise w, if there is one, is woken when it has. It needs mu.
func (c *cache) take(e *entry, w Waiter) (*entry, error) {
	switch {
	case e == nil:
		if w != nil && len(c.turnedAway) < mostTurnedAway && !slices.Contains(c.turnedAway, w) {
			c.turnedAway = append(c.turnedAway, w)
		}
		return nil, nil
	case e.in == nil:
		if w != nil && !slices.Contains(e.waiters, w) {
			e.waiters = append(e.waiters, w)
		}
		return nil, nil
	case e.err != nil:
		return nil, e.err
	}
	e.usedAt = time.Now()
	e.in.MoveToBack(e.element)
	return e, nil
}

// mayDownload keeps half of the queue for readers that are waiting. It needs mu.
func (c *cache) mayDownload(ahead bool) bool {
	most := c.mostDownloads
	if ahead {
		most = (cap(c.workers) + most) / 2
	}
	return !c.closed && c.downloads < most
}

// reserve adds an entry to be downloaded, or returns nil for lack of room. Reading ahead takes at most half. It needs mu.
func (c *cache) reserve(k key, size int64, ahead bool) *entry {
	for c.spent.Len() > 0 && (c.spentBytes > c.limit/spentShare || c.used+size > c.limit) {
		c.evict(oldest(&c.spent))
	}
	crowded := func() bool { return c.used >= c.limit || ahead && c.used-c.spentBytes+size > c.limit/2 }
	for !ahead && crowded() && c.unread.Len() > 0 && time.Since(oldest(&c.unread).usedAt) > unreadGrace {
		c.evict(oldest(&c.unread))
	}
	if crowded() {
		return nil
	}
	e := &entry{cache: c, key: k, size: size, ahead: ahead}
	c.entries[k], c.used = e, c.used+size
	if c.janitor == nil {
		c.janitor = time.AfterFunc(idleLife, c.dropIdle)
	}
	return e
}

// findOrReserve gives nil for lack of room. The caller must download a new entry. It needs mu.
func (c *cache) findOrReserve(k key, size int64, ahead bool) (e *entry, isNew bool) {
	if e = c.find(k); e != nil || !c.mayDownload(ahead) {
		return e, false
	}
	e = c.reserve(k, size, ahead)
	return e, e != nil
}

func oldest(l *list.List) *entry { return l.Front().Value.(*entry) }

// download has a worker run fill, which must finish each entry that it is for. It needs mu.
func (c *cache) download(fill func()) {
	c.downloads++
	c.running.Go(func() {
		c.workers <- struct{}{}
		fill()
		<-c.workers
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.downloads--; len(c.turnedAway) > 0 {
			go c.turnedAway[0].Wake()
			c.turnedAway[0], c.turnedAway = nil, c.turnedAway[1:]
		}
	})
}

// finish ends an entry's download. A failure that nobody waits for is forgotten.
func (e *entry) finish(got contents, err error) {
	c := e.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	e.contents, e.err, e.usedAt, e.in = got, err, time.Now(), &c.unread
	e.element = c.unread.PushBack(e)
	if err != nil {
		c.free(e)
	}
	if err != nil && len(e.waiters) == 0 {
		c.evict(e)
	}
	for _, w := range e.waiters {
		go w.Wake() // It sends a reply, for which the download must not stop.
	}
	e.waiters = nil
}

// spend notes that a block has been read to its end. It needs mu.
func (c *cache) spend(e *entry) {
	if e.in == &c.unread && !e.evicted {
		c.unread.Remove(e.element)
		e.in, e.element, c.spentBytes = &c.spent, c.spent.PushBack(e), c.spentBytes+e.size
	}
}

// evict needs mu.
func (c *cache) evict(e *entry) {
	if e.in.Remove(e.element); e.in == &c.spent {
		c.spentBytes -= e.size
	}
	delete(c.entries, e.key)
	if e.evicted = true; e.pins == 0 {
		c.free(e)
	}
}

// free needs mu.
func (c *cache) free(e *entry) {
	if cap(e.data) == blockBytes {
		blockBuffers.Put((*[blockBytes]byte)(e.data[:blockBytes]))
	}
	c.used, e.size, e.data = c.used-e.size, 0, nil
}

func (c *cache) dropIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range []*list.List{&c.unread, &c.spent} {
		for l.Len() > 0 && time.Since(oldest(l).usedAt) >= idleLife {
			c.evict(oldest(l))
		}
	}
	if len(c.entries) == 0 {
		c.turnedAway = nil
	}
	if c.janitor = nil; len(c.entries) > 0 && !c.closed {
		c.janitor = time.AfterFunc(idleLife/2, c.dropIdle)
	}
}

// ReadAt, Fd, Bytes and Unpin make a pinned block a vfs.Memory.
func (e *entry) ReadAt(b []byte, at int64) (int, error) { return copy(b, e.data[at:]), nil }
func (e *entry) Fd() uintptr                            { return ^uintptr(0) }
func (e *entry) Bytes() []byte                          { return e.data }

func (e *entry) Unpin() {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	if e.pins--; e.pins == 0 && e.evicted {
		e.cache.free(e)
	}
}
