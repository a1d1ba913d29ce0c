package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/test/chaos/internal/cluster"
	"github.com/kontiki-log/kontiki/test/chaos/internal/shadowfs"
	"github.com/kontiki-log/kontiki/test/chaos/internal/wait"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

// wipe replaces both of the victim's disks, or one.
func (s *step) wipe() error {
	n := s.victimNode
	dir := pick(s, append([]string{n.DataDir, n.DataDir}, n.LogDirs...))
	s.strike(filepath.Base(dir), n)
	defer s.last(cluster.Kill(n))
	return n.Wipe(s.ctx, dir)
}

// wipeController follows "Replace a controller's disk" in docs/operations.md.
func (s *step) wipeController() error {
	n := s.aimAtController(s.mortal(s.Cluster.Controllers))
	s.strike("", n)
	restart := cluster.Kill(n)
	err := n.Wipe(s.ctx, n.DataDir)
	if s.last(restart); err != nil {
		return err
	}
	return wait.Insist(s.ctx, func(ctx context.Context) error {
		own, err := n.Status(ctx)
		if err != nil {
			return err
		}
		active, ok := s.Cluster.Active(ctx)
		if !ok {
			return errors.New("no controller is active")
		}
		i := slices.IndexFunc(active.Voters, func(v wire.VoterAddress) bool { return v.ID == n.ID })
		switch {
		case i < 0:
			return s.Cluster.Kctl(ctx, nil, "quorum", "add", fmt.Sprint(n.ID))
		case active.Voters[i].Directory != own.Directory:
			return errors.Join(errors.New("the old disk was still a voter"), s.Cluster.Kctl(ctx, nil, "quorum", "remove", fmt.Sprint(n.ID), "--yes"))
		}
		// That leader may be deposed before the change commits.
		return s.Cluster.Kctl(ctx, nil, "cluster", "health")
	})
}

func (s *step) hangDisk() error {
	n := s.aimAtBroker(s.Cluster.Brokers)
	if !n.Shadowed() {
		return nil
	}
	order := pick(s, []shadowfs.Order{shadowfs.HangSyncs, shadowfs.HangWrites, shadowfs.HangAll})
	s.strike(string(order), n)
	withdraw, err := n.Order(order)
	s.last(withdraw)
	return err
}

// flip is a flipped bit, with the bytes around it by which to know it again.
type flip struct {
	path   string
	from   int64
	around []byte
}

// flipBit strikes a closed segment of the victim, running or not. A third of the flips fall on the fields
// of its first batch that no checksum covers.
func (s *step) flipBit() error {
	const uncheckedBytes, aroundBytes = 17, 32
	var closed []string
	folders, _ := filepath.Glob(filepath.Join(s.victimNode.DataDir, "*", "*-[0-9]"))
	for _, folder := range folders {
		if segments, _ := workload.Segments(folder); len(segments) > 1 { // It may be deleted at any time.
			closed = append(closed, pick(s, segments[:len(segments)-1]))
		}
	}
	if len(closed) == 0 {
		return nil
	}
	file, err := os.OpenFile(pick(s, closed), os.O_RDWR, 0)
	if err != nil {
		return nil // It has just been deleted.
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() < 2*aroundBytes {
		return err
	}
	at := s.rng.Int64N(info.Size())
	if s.chance(33) {
		at = s.rng.Int64N(uncheckedBytes)
	}
	f := flip{path: file.Name(), from: min(at, info.Size()-aroundBytes), around: make([]byte, aroundBytes)}
	if _, err := file.ReadAt(f.around, f.from); err != nil {
		return nil // It has just been truncated.
	}
	bit := s.rng.IntN(8)
	f.around[at-f.from] ^= 1 << bit
	s.strike(fmt.Sprintf("bit %d of byte %d of %s", bit, at, f.path), s.victimNode)
	err = s.victimNode.Rot(file, at, f.around[at-f.from])
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flips = append(s.flips, f)
	return err
}

// CheckRepaired returns an error while a flipped bit is still in its segment.
func (n *Nemesis) CheckRepaired(context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range n.flips {
		if data, _ := os.ReadFile(f.path); bytes.HasPrefix(data[min(f.from, int64(len(data))):], f.around) {
			return fmt.Errorf("the bit that was flipped near byte %d of %s has not been repaired", f.from, f.path)
		}
	}
	return nil
}
