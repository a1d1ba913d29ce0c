//go:build sim

package sim

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

const dataDir = "/simulated"

// logDirs are on one disk, as far as a crash goes.
var logDirs = []string{dataDir + "/a", dataDir + "/b"}

func (w *world) replaceDisk(b *broker) {
	b.disk, b.dirs, b.rotting = faultfs.InMemory(dataDir), nil, false
	for _, path := range w.plan.logDirs {
		if err := errors.Join(b.disk.Mkdir(path), vfs.Sync(b.disk, dataDir)); err != nil {
			panic(err)
		}
		b.dirs = append(b.dirs, datadir.Dir{Path: path, ID: metadata.NewUUID()})
	}
}

func (w *world) beforeDiskCall(l *life, op faultfs.Op) error {
	switch op {
	case faultfs.Allocate:
		return errors.ErrUnsupported // Or every directory would hold megabytes of ballast.
	case faultfs.Write, faultfs.Sync, faultfs.Truncate, faultfs.Rename, faultfs.Remove, faultfs.Mkdir:
	default:
		return nil
	}
	if l.dead || w.calm || w.inspecting {
		return nil
	}
	if l.fuse--; l.fuse == 0 {
		return l.doom(op)
	}
	if w.mishap(w.plan.slowWrites) {
		l.waiting++
		w.sleep(w.awhile(200 * time.Millisecond))
		l.waiting--
	}
	return nil
}

// failDisk fails one call. The operator restarts the machine later, if the broker has not stopped by then.
func (w *world) failDisk() {
	b := w.victim()
	w.start(b)
	l := b.life
	l.fuse, l.doom = 1+w.rand.IntN(12), func(op faultfs.Op) error {
		// A failed sync loses what was unsynced, as a power cut does. If that is too much, a later call fails.
		if op == faultfs.Sync && !w.plan.flushes && !w.mayLose(b) {
			l.fuse = 1
			return nil
		}
		w.note("FAULT %s gets EIO", b.name)
		w.count("EIO")
		l.failing = true
		w.after(w.upTo(3*time.Second), func() {
			if b.life == l {
				w.crash(b, ofPower)
			}
		})
		return syscall.EIO
	}
}

func (w *world) moveBetweenDisks() {
	topic, index, state := w.anyPartition()
	if state == nil || len(w.plan.logDirs) < 2 {
		return
	}
	dir := kmsg.AlterReplicaLogDirsRequestDir{
		Dir: oneOf(w, logDirs...), Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: topic, Partitions: []int32{index}}},
	}
	w.spawn("admin", func(c *client) {
		if c.ask(oneOf(w, state.Replicas...), &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{dir}}) != nil {
			w.count("move between disks")
		}
	})
}

// rot flips one bit of a segment. Until it is gone, that broker's word on lastingTopic counts for nothing.
func (w *world) rot() {
	b := w.victim()
	segments := slices.DeleteFunc(b.disk.Files(), func(path string) bool {
		info, err := b.disk.Stat(path)
		return err != nil || info.Size() == 0 || !strings.Contains(path, "/"+lastingTopic+"-") || !strings.HasSuffix(path, ".log")
	})
	// Damage to a record that no other replica has can need an operator.
	alone := !b.readable() || slices.ContainsFunc(b.life.copies, func(c *replicaCopy) bool {
		return c.log.ID().Name == lastingTopic && int64(c.log.End()) > c.ledger.end()
	})
	if len(segments) == 0 || alone || b.rotting || w.plan.reckless || w.compacts() || !w.mayLose(b) {
		return
	}
	path := oneOf(w, segments...)
	data, _ := b.disk.Contents(path) // FlipBit fails if this has.
	at, bit := w.rand.Int64N(int64(len(data))), w.rand.IntN(8)
	w.note("FAULT %s: bit %d of byte %d of %s flips", b.name, bit, at, path)
	if err := b.disk.FlipBit(path, at, bit); err != nil {
		panic(err)
	}
	b.rotting = true
	w.watchRot(b)
}

// compacts says that a copy which differs from the ledger need not be rotten.
func (w *world) compacts() bool {
	return w.ledger(metadata.PartitionID{Topic: w.image.Topic(lastingTopic).ID}).compacted
}

func (w *world) watchRot(b *broker) {
	w.after(300*time.Millisecond, func() {
		defer w.inspect()()
		// A process that has yet to catch up with the metadata may hold logs that it has not been asked for.
		if b.readable() && b.life.port.handle != nil && !slices.ContainsFunc(b.life.copies, (*replicaCopy).mayBeRotten) {
			w.note("%s is sound again", b.name)
			w.count("flipped bit made good")
			b.rotting = false
		}
		if b.rotting {
			w.watchRot(b)
		}
	})
}

// mayBeRotten is false once all of a copy reads as others have shown it.
func (c *replicaCopy) mayBeRotten() bool {
	if c.log.ID().Name != lastingTopic {
		return false
	}
	for offset := c.start; offset < c.end; {
		data, _ := read(c.log, offset, c.end) // It is empty after an error.
		for first := true; first || len(data) > 0; first = false {
			b, rest, err := batch.Next(data)
			if err != nil || offset >= c.ledger.end() || !bytes.Equal(b, c.ledger.at[offset]) {
				return true
			}
			offset, data = b.NextOffset(), rest
		}
	}
	return len(c.log.Damage()) > 0
}
