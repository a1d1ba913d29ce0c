package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/store"
	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// ErrNotFounder stops a controller that can start again, after Discard, as an observer.
var ErrNotFounder = transport.ErrNotFounder

// openStore opens the log, and starts one only in a freshly formatted directory.
// A voter that lost its log must not pass for a new one by accident.
func (n *Node) openStore() error {
	dir := n.options.Path
	founders, err := n.options.Founders()
	fresh := !errors.Is(err, fs.ErrNotExist)
	if fresh && err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(dir, store.LogFile)); !fresh && errors.Is(err, fs.ErrNotExist) {
		return errLogLost(dir)
	}
	if n.store, err = store.Open(dir, n.raftLogger(), n.options.Fail); err != nil {
		return err
	}
	n.store.Log, n.store.Watchdog = n.options.Logger, n.options.Watchdog
	if err := n.loadStore(fresh, founders); err != nil {
		return errors.Join(err, n.store.Close())
	}
	return nil
}

func errLogLost(dir string) error {
	return fmt.Errorf("%s has been in use but its %s is missing or empty: restore the directory as it was, "+
		"or empty it and format it with --no-initial-controllers", dir, store.LogFile)
}

func (n *Node) loadStore(fresh bool, founders []datadir.Founder) error {
	identity, err := n.store.Identity()
	if err != nil {
		return err
	}
	last, err := n.store.LastIndex()
	if err != nil {
		return err
	}
	if fresh && last == 0 {
		identity = store.Identity{Log: metadata.NewUUID(), Founder: len(founders) > 0, Founders: describeFounders(founders)}
		if err := n.store.SaveIdentity(identity); err != nil {
			return err
		}
	}
	if identity.Log == (metadata.UUID{}) {
		return errLogLost(n.options.Path)
	}
	n.identity = identity
	n.self = Member{Name: transport.JoinerName(n.options.NodeID, identity.Log), Log: identity.Log, Directory: n.options.Directory, Address: n.options.Address}
	if identity.Founder {
		n.self.Name = transport.FounderName(n.options.NodeID)
	}
	if !fresh {
		return nil
	}
	if err := n.bootstrap(founders); err != nil {
		return fmt.Errorf("cannot start the metadata log in %s: %w", n.options.Path, err)
	}
	return nil
}

// describeFounders leaves out addresses, which may differ from file to file.
func describeFounders(founders []datadir.Founder) string {
	slices.SortFunc(founders, func(a, b datadir.Founder) int { return cmp.Compare(a.ID, b.ID) })
	items := make([]string, len(founders))
	for i, f := range founders {
		if items[i] = fmt.Sprint(f.ID); f.Directory != (metadata.UUID{}) {
			items[i] += ":" + f.Directory.String()
		}
	}
	return strings.Join(items, ",")
}

func (n *Node) bootstrap(founders []datadir.Founder) error {
	var voters raft.Configuration
	for _, f := range founders {
		m := Member{Name: transport.FounderName(f.ID), Directory: f.Directory, Address: f.Address}
		if f.ID == n.options.NodeID {
			m = n.self
		}
		m.Voter = true
		voters.Servers = append(voters.Servers, m.Server())
	}
	if len(founders) > 0 {
		// The term goes to a scratch store. That leaves a single write, so a crash
		// cannot leave a voter that has state and no list of voters.
		err := raft.BootstrapCluster(n.raftConfig(), n.store, raft.NewInmemStore(), n.store.Snapshots, nil, voters)
		if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
			return err
		}
	}
	if err := os.Remove(filepath.Join(n.options.Path, datadir.BootstrapMarker)); err != nil {
		return err
	}
	return vfs.Sync(vfs.OS, n.options.Path)
}

// Discard makes the directory of a Node that stopped with ErrNotFounder, and has been closed,
// as --no-initial-controllers would have left it. After a crash midway the Node stops again.
func Discard(dir string) error {
	if err := datadir.MarkJoining(dir); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(dir, store.LogFile)); err != nil {
		return err
	}
	return vfs.Sync(vfs.OS, dir)
}
