package logstore

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// rig is a store on a disk that can crash. It has no background goroutine, so
// upkeep happens only when a test asks for it.
type rig struct {
	t       tester
	scratch string
	options Options
	config  config.Topic
	disk    *faultfs.FS
	store   *Store
	log     *Log // orders-0
}

func newRig(t tester, c config.Topic, adjust ...func(*Options)) *rig {
	return newRigIn(t, "", c, adjust...)
}

// newChurningRig is for a test that makes thousands of small files, which a real disk
// makes slow and no more telling: faultfs decides what is durable.
func newChurningRig(t tester, c config.Topic, adjust ...func(*Options)) *rig {
	return newRigIn(t, "/dev/shm", c, adjust...)
}

func newRigIn(t tester, parent string, c config.Topic, adjust ...func(*Options)) *rig {
	scratch, err := os.MkdirTemp(parent, "logstore")
	ok(t, err)
	r := &rig{t: t, scratch: scratch, config: c}
	for _, f := range adjust {
		f(&r.options)
	}
	t.Cleanup(func() {
		r.abandon()
		ok(t, os.RemoveAll(scratch))
	})
	r.open(r.adopt(r.newDir()))
	return r
}

func (r *rig) newDir() string {
	dir, err := os.MkdirTemp(r.scratch, "disk")
	ok(r.t, err)
	return dir
}

func (r *rig) adopt(dir string) *faultfs.FS {
	disk, err := faultfs.New(dir)
	ok(r.t, err)
	return disk
}

func (r *rig) open(disk *faultfs.FS) {
	r.t.Helper()
	r.disk, r.options.FS, r.options.Dirs = disk, disk, []string{disk.Dir()}
	var err error
	r.store, err = open(r.options)
	ok(r.t, err)
	r.log = r.store.dirs[0].logs[testID("orders", 0).Partition]
	if r.log == nil {
		r.log, err = r.store.Create(testID("orders", 0), r.config)
		ok(r.t, err)
	}
	r.log.SetConfig(r.config)
}

func (r *rig) abandon() {
	if r.store != nil {
		r.disk.Intercept(nil)
		r.store.release()
	}
}

func (r *rig) crashCopy(rng *rand.Rand) *faultfs.FS {
	disk, err := r.disk.CrashCopy(r.newDir(), rng)
	ok(r.t, err)
	return disk
}

// powerCut restarts with nothing but what was synced.
func (r *rig) powerCut() {
	r.t.Helper()
	r.abandon()
	r.open(r.crashCopy(nil))
}

// kill restarts with all that was written, synced or not.
func (r *rig) kill() {
	r.t.Helper()
	r.abandon()
	r.open(r.disk)
}

// killAnd is kill, with a change to the files meanwhile.
func (r *rig) killAnd(tamper func()) {
	r.t.Helper()
	r.abandon()
	tamper()
	r.open(r.adopt(r.disk.Dir()))
}

const cleanEpoch metadata.BrokerEpoch = 7

// restart stops cleanly, cuts the power, and starts again after any changes to the files.
func (r *rig) restart(tamper ...func()) {
	r.t.Helper()
	ok(r.t, r.store.Close(cleanEpoch))
	r.disk = r.crashCopy(nil)
	for _, f := range tamper {
		f()
	}
	r.open(r.adopt(r.disk.Dir()))
}

func (r *rig) dir() *directory { return r.store.dirs[0] }

func (r *rig) flush() {
	r.t.Helper()
	ok(r.t, r.dir().flushQueued())
	ok(r.t, r.dir().checkpoint())
}

func (r *rig) retain(now time.Time) {
	r.t.Helper()
	ok(r.t, r.dir().enforceRetention(now))
}

// files lists the paths that match a pattern in the log directory.
func (r *rig) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(r.disk.Dir(), pattern))
	ok(r.t, err)
	return paths
}

func (r *rig) edit(path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	ok(r.t, err)
	ok(r.t, os.WriteFile(path, change(data), 0o644))
}

// count returns the calls to the disk that f makes.
func (r *rig) count(f func()) map[faultfs.Op]int {
	calls := map[faultfs.Op]int{}
	var mu sync.Mutex
	r.disk.Intercept(func(op faultfs.Op, _ string) error {
		mu.Lock()
		defer mu.Unlock()
		calls[op]++
		return nil
	})
	defer r.disk.Intercept(nil)
	f()
	return calls
}
