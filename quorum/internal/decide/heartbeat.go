package decide

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Progress is what a heartbeat's decision needs to know beyond its image.
type Progress struct {
	// Committed is the last committed image. Unlike one that includes decisions in
	// flight, it has the true offset of each registration.
	Committed *metadata.Image
	// HandoverSeen says that the active brokers have published the moves that began
	// this broker's controlled shutdown, or have been waited for long enough.
	HandoverSeen bool
}

// Heartbeat moves a broker between fenced, active and shutting down. A shutdown
// takes two heartbeats: the first moves its leaders and takes it out of every
// ISR, and one with HandoverSeen fences it and lets it go.
func Heartbeat(
	img *metadata.Image, cfg *config.Config, req *kmsg.BrokerHeartbeatRequest, progress Progress,
) (d Decision[*kmsg.BrokerHeartbeatResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.BrokerHeartbeatResponse)
	id, epoch := metadata.BrokerID(req.BrokerID), metadata.BrokerEpoch(req.BrokerEpoch)
	if d.Reason = CheckBroker(img, id, epoch); d.Reason != nil {
		d.Reply.ErrorCode, d.Reply.IsFenced = wire.Code(d.Reason), true
		return d
	}
	committed := progress.Committed.Broker(id)
	caughtUp := committed != nil && committed.Epoch == epoch && req.CurrentMetadataOffset > committed.RegisteredAt

	b := img.Broker(id)
	next := metadata.ChangeBroker{ID: id, Epoch: epoch, Fenced: b.Fenced, ShuttingDown: b.ShuttingDown}
	switch {
	case b.ShuttingDown: // For good, so that a delayed heartbeat cannot make it a leader again.
		next.Fenced = b.Fenced || progress.HandoverSeen
	case req.WantShutdown:
		next.ShuttingDown = true
	case req.WantFence:
		next.Fenced = true
	case caughtUp:
		next.Fenced = false
	}
	d.Records = changeBroker(img, cfg, next)
	if caughtUp {
		d.Records = append(d.Records, FollowCordon(b, req)...)
	}
	d.Reply.IsCaughtUp, d.Reply.IsFenced, d.Reply.ShouldShutdown = caughtUp, next.Fenced, next.Fenced && next.ShuttingDown
	return d
}

// Fence takes a broker out of service. It returns nil if that epoch is fenced
// already or has a successor.
func Fence(img *metadata.Image, cfg *config.Config, id metadata.BrokerID, epoch metadata.BrokerEpoch) []metadata.Record {
	if CheckBroker(img, id, epoch) != nil {
		return nil
	}
	return changeBroker(img, cfg, metadata.ChangeBroker{ID: id, Epoch: epoch, Fenced: true, ShuttingDown: img.Broker(id).ShuttingDown})
}

// changeBroker returns change, unless it changes nothing, with its effects on partitions.
func changeBroker(img *metadata.Image, cfg *config.Config, change metadata.ChangeBroker) []metadata.Record {
	b := img.Broker(change.ID)
	if b.Fenced == change.Fenced && b.ShuttingDown == change.ShuttingDown {
		return nil
	}
	records, next := []metadata.Record{change}, after(img, change)
	switch {
	case b.Active():
		return append(records, withdraw(next, cfg, b.ID, logsIntact)...)
	case next.Broker(b.ID).Active():
		return append(records, ElectLeaderless(next, cfg)...)
	}
	return records
}
