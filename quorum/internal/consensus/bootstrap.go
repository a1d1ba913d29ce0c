package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/quorum/internal/store"
	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// openStore opens the log, and starts one only in a freshly formatted directory.
// A voter that lost its log and began again under the same directory ID would
// break the promises that it had made.
func (n *Node) openStore() (err error) {
	dir := n.options.Path
	_, err = os.Stat(filepath.Join(dir, datadir.BootstrapMarker))
	fresh := err == nil
	if _, err := os.Stat(filepath.Join(dir, store.LogFile)); !fresh && errors.Is(err, fs.ErrNotExist) {
		return errLogLost(dir)
	}
	if n.store, err = store.Open(dir, n.raftLogger(), n.options.Fail); err != nil {
		return err
	}
	if err := n.loadStore(fresh); err != nil {
		return errors.Join(err, n.store.Close())
	}
	return nil
}

func errLogLost(dir string) error {
	return fmt.Errorf("%s has been in use but its %s is missing or empty: restore the directory as it was", dir, store.LogFile)
}

func (n *Node) loadStore(fresh bool) error {
	if fresh {
		if err := n.bootstrap(); err != nil {
			return fmt.Errorf("cannot start the metadata log in %s: %w", n.options.Path, err)
		}
	}
	stored, err := n.store.Voters()
	if err != nil {
		return err
	}
	if len(stored.Servers) == 0 {
		return errLogLost(n.options.Path)
	}
	var voters []int32
	for _, server := range stored.Servers {
		voters = append(voters, transport.NodeID(server.ID))
	}
	if !slices.Equal(voters, n.Voters()) {
		return fmt.Errorf("controller.quorum.voters names %v but the quorum in %s has the voters %v: addresses may change, node IDs may not",
			n.Voters(), n.options.Path, voters)
	}
	n.onRecord, err = n.store.VoterDirectories()
	return err
}

func (n *Node) bootstrap() error {
	var voters raft.Configuration
	for _, id := range n.Voters() {
		voters.Servers = append(voters.Servers, transport.Server(id))
	}
	// The term goes to a scratch store. That leaves a single write, so a crash
	// cannot leave a voter that has state and no list of voters.
	err := raft.BootstrapCluster(n.raftConfig(), n.store, raft.NewInmemStore(), n.store.Snapshots, nil, voters)
	if err != nil && !errors.Is(err, raft.ErrCantBootstrap) {
		return err
	}
	if err := os.Remove(filepath.Join(n.options.Path, datadir.BootstrapMarker)); err != nil {
		return err
	}
	return vfs.Sync(vfs.OS, n.options.Path)
}
