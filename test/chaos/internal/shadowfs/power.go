package shadowfs

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
)

// LosePower leaves the files as a power cut might: all that was synced, and a random part of the rest.
// With a nil rng, none of the rest survives. It returns how many bytes were cut off.
// The process that used the disk must be dead. Without a shadow, nothing is lost.
func (d Disk) LosePower(rng *rand.Rand) (lost int64, err error) {
	if _, err := os.Stat(d.path(completeFile)); err != nil {
		return 0, ignoreMissing(err)
	}
	c := cut{Disk: d, rng: rng}
	if rng != nil {
		c.share = []float64{0, 0, 0.3, 0.8}[rng.IntN(4)]
	}
	if c.live, _, err = d.paths(d.path(gravesDir), d.Root); err != nil {
		return 0, err
	}
	root, err := os.Stat(d.Root)
	if err != nil {
		return 0, err
	}
	rebuilt := d.path("rebuilt")
	if err := c.rebuildDir(numberOf(root), rebuilt); err != nil {
		return 0, err
	}
	lost = shortfall(d.Root, rebuilt)
	if err := os.Rename(d.Root, d.path("old")); err != nil {
		return 0, err
	}
	if err := os.Rename(rebuilt, d.Root); err != nil {
		return 0, err
	}
	return lost, d.Forget()
}

// Rot changes a byte of a file behind the back of its FS. If the byte was synced, the change outlasts a power loss.
func (d Disk) Rot(file *os.File, at int64, value byte) error {
	info, err := file.Stat()
	if err != nil || at >= info.Size() {
		return err
	}
	if _, err := file.WriteAt([]byte{value}, at); err != nil {
		return err
	}
	object, err := os.OpenFile(d.object(numberOf(info)), os.O_WRONLY, 0)
	if err != nil {
		return ignoreMissing(err)
	}
	defer object.Close()
	if info, err = object.Stat(); err == nil && at < info.Size() {
		_, err = object.WriteAt([]byte{value}, at)
	}
	return err
}

type cut struct {
	Disk
	rng   *rand.Rand
	share float64 // Of the unsynced directories and files that reach the disk all the same.
	live  map[uint64]string
}

func (c *cut) survives() bool { return c.share > 0 && c.rng.Float64() < c.share }

func (c *cut) rebuildDir(number uint64, target string) error {
	entries, err := c.syncedEntries(number)
	if c.survives() {
		entries, err = list(c.live[number])
	}
	if err != nil {
		return err
	}
	if err := os.Mkdir(target, 0o755); err != nil {
		return err
	}
	for _, e := range entries {
		rebuild := c.rebuildFile
		if e.Dir {
			rebuild = c.rebuildDir
		}
		if err := rebuild(e.Number, filepath.Join(target, e.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *cut) rebuildFile(number uint64, target string) error {
	data, err := os.ReadFile(c.object(number))
	if ignoreMissing(err) != nil {
		return err
	}
	if c.survives() {
		written, err := os.ReadFile(c.live[number])
		if err != nil {
			return err
		}
		data = c.tear(data, written)
	}
	return os.WriteFile(target, data, 0o644)
}

// tear keeps a part of what was appended. The file may also have its new size, and zeros for the rest.
func (c *cut) tear(synced, written []byte) []byte {
	if !bytes.HasPrefix(written, synced) {
		return written
	}
	kept := len(synced) + c.rng.IntN(len(written)-len(synced)+1)
	switch c.rng.IntN(3) {
	case 0:
		return written[:kept]
	case 1:
		clear(written[kept:])
	}
	return written
}

// shortfall counts the bytes by which the files in before are longer than their namesakes in after.
func shortfall(before, after string) (total int64) {
	_ = filepath.Walk(before, func(path string, info os.FileInfo, err error) error { // The figure is only for the record.
		if err == nil && !info.IsDir() && info.Name() != ballast.File {
			total += info.Size()
			if left, err := os.Stat(after + path[len(before):]); err == nil {
				total -= min(left.Size(), info.Size())
			}
		}
		return nil
	})
	return total
}
