package quorum

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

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

// backupToGuard is the image that a restore is about to begin with, or nil.
func (r *reign) backupToGuard() *metadata.Image {
	if r.restoring.dirs.Generation().Number <= r.machine.Image().Generation().Number {
		return nil
	}
	backup, err := r.restoring.readBackup()
	if err != nil {
		r.log.Warn("the ACLs of the backup do not apply until the restore is finished", "error", err)
		return nil
	}
	return backup.Image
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
