package quorum

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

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
