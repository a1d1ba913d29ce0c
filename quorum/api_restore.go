package quorum

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func stagedBackup(dirs *datadir.Set) string {
	return filepath.Join(dirs.Dirs[0].Path, restore.StagedFile)
}

// checkStaging refuses to begin an empty cluster where a restore was meant.
func checkStaging(dirs *datadir.Set) error {
	if _, err := os.Stat(stagedBackup(dirs)); err == nil && dirs.Generation().Number == 0 {
		return fmt.Errorf("`kctl metadata restore` was interrupted in %s: run it again", dirs.Dirs[0].Path)
	}
	return nil
}

// discardBackup reports whether img has no more use for the staged backup, which it then removes.
func (c *Controller) discardBackup(img *metadata.Image) bool {
	if img.ClusterID() == "" || img.Generation().Pending {
		return false
	}
	if err := os.Remove(stagedBackup(c.dirs)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.log.Warn("cannot remove the copy of the restored backup", "error", err)
	}
	return true
}

// errJoinedGeneration stops a controller that is to start again at once.
var errJoinedGeneration = errors.New("joined a restored quorum")

// lineage restarts a blank controller that joins a generation. Brokers compare generations only when they
// connect, so on an older connection one would register without having reported its logs, and set them all aside.
type lineage struct{ c *Controller }

func (l lineage) Generation() metadata.Generation { return l.c.dirs.Generation() }

func (l lineage) Join(g metadata.Generation) error {
	before := l.Generation()
	err := l.c.dirs.Join(g)
	if l.Generation() != before {
		l.c.stop(errJoinedGeneration)
	}
	return err
}

func (c *Controller) copyImage(call *api.Call, wanted restore.ImageWanted) ([]byte, error) {
	if !wanted.Any {
		r, err := c.active()
		if err == nil {
			_, err = r.pipeline.Answer(call.Context(), "", func(*metadata.Image) []metadata.Record { return nil })
		}
		if err != nil {
			return nil, err
		}
	}
	return restore.Copy(c.machine.Image())
}

func (c *Controller) compareGenerations(_ *api.Call, broker restore.Membership) (restore.Standing, error) {
	if broker.ClusterID != c.dirs.ClusterID { // Its next request is refused, with the reason.
		return restore.Standing{Generation: broker.Generation}, nil
	}
	// A broker joins only a restore that is finished. A blank controller may yet join it too,
	// and does so before it takes an entry, so the log is read first.
	blank := c.raft.LastIndex() <= 1
	own, img := c.dirs.Generation().Number, c.machine.Image()
	if broker.Generation > own && !blank {
		c.stop(fmt.Errorf("the cluster was restored as generation %d, and %s is of generation %d: "+
			"move it aside, and add this controller to the new quorum as an empty one", broker.Generation, c.dirs.Dirs[0].Path, own))
	}
	applied := img.Generation()
	return restore.Standing{Generation: own, Pending: applied.Pending || applied.Number < own, Active: c.reign.Load() != nil}, nil
}

// restoring is a reign's part in a restore.
type restoring struct {
	dirs        *datadir.Set
	inventories inventories
	// backup is kept while the operator's command polls.
	backup atomic.Pointer[restore.Backup]
}

func (r *restoring) readBackup() (*restore.Backup, error) {
	if backup := r.backup.Load(); backup != nil {
		return backup, nil
	}
	backup, err := restore.ReadFile(stagedBackup(r.dirs))
	if err != nil {
		return nil, err
	}
	r.backup.Store(&backup)
	return &backup, nil
}

// inventories holds what brokers have reported so far. It is touched only inside decisions.
type inventories map[metadata.BrokerID]*inventory

type inventory struct {
	restore.Inventory
	total int
}

func (i *inventory) complete() bool { return len(i.Logs) == i.total }

// add ignores a part that does not continue what it has.
func (all inventories) add(part restore.InventoryPart) *inventory {
	broker := part.Inventory.Broker
	held := all[broker.ID]
	if held == nil || held.Broker.Incarnation != broker.Incarnation {
		held = &inventory{Inventory: part.Inventory, total: part.Total}
		held.Logs, all[broker.ID] = nil, held
	}
	if part.First == len(held.Logs) && part.First+len(part.Inventory.Logs) <= held.total {
		held.Logs = append(held.Logs, part.Inventory.Logs...)
	}
	return held
}

func (all inventories) complete() (complete []restore.Inventory) {
	for _, id := range slices.Sorted(maps.Keys(all)) {
		if all[id].complete() {
			complete = append(complete, all[id].Inventory)
		}
	}
	return complete
}

func (r *reign) reportInventory(call *api.Call, part restore.InventoryPart) (restore.Receipt, error) {
	id := part.Inventory.Broker.ID
	if err := r.checkCluster(part.ClusterID); err != nil {
		return restore.Receipt{}, err
	}
	receipt, outcome, err := answer(call.Context(), r, fmt.Sprintf("logs of broker %d, which came after the restore", id),
		func(img *metadata.Image) (d decide.Decision[restore.Receipt]) {
			if img.Generation().Number == 0 || id < 0 {
				d.Err = wire.Errorf(kerr.InvalidRequest, "no restore has use for the logs of broker %d", id)
				return d
			}
			held := r.restoring.inventories.add(part)
			if d.Reply.Received = len(held.Logs); !held.complete() || img.Generation().Pending {
				return d
			}
			delete(r.restoring.inventories, id)
			adoption := decide.AdoptLogs(img, held.Inventory)
			d.Records, d.Reply.Joined, d.Err = adoption.Records, &adoption.Reply, adoption.Err
			return d
		})
	if outcome.Wrote {
		r.log.Warn("adopted the logs of a broker that came after the restore", "broker", id)
	}
	return receipt, err
}

func (r *reign) recoverCluster(call *api.Call, req restore.Recovery) (restore.Plan, error) {
	switch generation := r.machine.Image().Generation(); {
	case generation.Number == 0:
		return restore.Plan{}, wire.Errorf(kerr.InvalidRequest, "these controllers were not restored from a backup: see `kctl metadata restore --help`")
	case !generation.Pending:
		return restore.Plan{Generation: generation.Number, Finished: true}, nil
	}
	backup, err := r.restoring.readBackup()
	if err == nil {
		err = r.levels.Supported.Check(backup.Image.Features())
	}
	if err != nil {
		return restore.Plan{}, wire.Errorf(kerr.InvalidRequest, "controller %d cannot restore its backup: %v; stop it, so that another takes over", r.cfg.NodeID, err)
	}
	plan, outcome, err := answer(call.Context(), r, "restore from a backup", func(img *metadata.Image) decide.Decision[restore.Plan] {
		if !img.Generation().Pending {
			return decide.Decision[restore.Plan]{Reply: restore.Plan{Generation: img.Generation().Number, Finished: true}}
		}
		return decide.Recover(img, backup.Image, r.restoring.inventories.complete(), req)
	})
	if plan.Finished = plan.Finished || outcome.Wrote; outcome.Wrote {
		r.restoring.backup.Store(nil)
		r.log.Warn("restored the metadata", "generation", plan.Generation, "backup_taken", backup.Taken.UTC(), "brokers", plan.Reported, "absent", plan.Absent)
	}
	return plan, err
}

func (r *reign) confirmTopics(call *api.Call, req restore.Confirmation) ([]restore.UnconfirmedTopic, error) {
	topics, _, err := answer(call.Context(), r, "confirmation of restored settings",
		func(img *metadata.Image) decide.Decision[[]restore.UnconfirmedTopic] {
			return decide.ConfirmTopics(img, r.cfg, req)
		})
	return topics, err
}
