package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const maxDirectories = 1024

// RegisterBroker admits an incarnation of a broker, fenced and with a new epoch.
// inSession says that the incarnation on record has been heard from lately.
func RegisterBroker(
	img *metadata.Image, cfg *config.Config, req *kmsg.BrokerRegistrationRequest, inSession bool,
) (d Decision[*kmsg.BrokerRegistrationResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.BrokerRegistrationResponse)
	broker := registrationOf(req)
	old := img.Broker(broker.ID)
	if d.Reason = checkRegistration(img, req.ClusterID, &broker, inSession); d.Reason != nil {
		d.Reply.ErrorCode, d.Reply.BrokerEpoch = wire.Code(d.Reason), int64(metadata.NoBrokerEpoch)
		return d
	}
	if old != nil && old.Incarnation == broker.Incarnation {
		d.Reply.BrokerEpoch = int64(old.Epoch)
		return d
	}

	broker.Epoch, broker.Fenced = img.NextBrokerEpoch(), true
	if old != nil {
		broker.Cordoned = old.Cordoned // Until its heartbeats say otherwise.
	}
	d.Reply.BrokerEpoch = int64(broker.Epoch)
	logs := logsAfterRestart(old, broker.Directories, metadata.BrokerEpoch(req.PreviousBrokerEpoch))
	broker.LostDirectory = logs != logsGone && (old.LostDirectory || !containsAll(broker.Directories, old.Directories))
	record := metadata.RegisterBroker{Broker: broker}
	d.Records = append([]metadata.Record{record}, withdraw(after(img, record), cfg, broker.ID, logs)...)
	return d
}

// logsAfterRestart judges what a new incarnation still holds. Only a clean stop of
// the epoch on record vouches for every byte that it acknowledged (KIP-966).
func logsAfterRestart(old *metadata.Broker, dirs []metadata.UUID, stopped metadata.BrokerEpoch) logCondition {
	switch {
	case old == nil || !slices.ContainsFunc(old.Directories, func(dir metadata.UUID) bool { return slices.Contains(dirs, dir) }):
		return logsGone
	case stopped != old.Epoch || !containsAll(dirs, old.Directories) || len(old.OfflineDirs) > 0:
		return logsMayBeShort
	}
	return logsIntact
}

func registrationOf(req *kmsg.BrokerRegistrationRequest) metadata.Broker {
	b := metadata.Broker{
		ID:          metadata.BrokerID(req.BrokerID),
		Incarnation: req.IncarnationID,
		Features:    map[string]metadata.VersionRange{},
	}
	if req.Rack != nil {
		b.Rack = *req.Rack
	}
	for _, l := range req.Listeners {
		b.Endpoints = append(b.Endpoints, metadata.Endpoint{Listener: l.Name, Host: l.Host, Port: int(l.Port), Protocol: l.SecurityProtocol})
	}
	for _, dir := range req.LogDirs {
		b.Directories = append(b.Directories, dir)
	}
	for _, f := range req.Features {
		b.Features[f.Name] = metadata.VersionRange{Min: f.MinSupportedVersion, Max: f.MaxSupportedVersion}
	}
	return b
}

func checkRegistration(img *metadata.Image, clusterID string, b *metadata.Broker, inSession bool) error {
	if clusterID != img.ClusterID() {
		return wire.Errorf(kerr.InconsistentClusterID, "broker %d belongs to cluster %q, and this is %q", b.ID, clusterID, img.ClusterID())
	}
	if b.ID < 0 || b.Incarnation == (metadata.UUID{}) || len(b.Endpoints) == 0 {
		return wire.Errorf(kerr.InvalidRegistration, "broker %d needs an ID of 0 or more, an incarnation ID and a listener", b.ID)
	}
	if err := checkDirectories(img, b); err != nil {
		return err
	}
	if err := feature.Support(b.Features).Check(img.Features()); err != nil {
		return wire.Errorf(kerr.UnsupportedVersion, "broker %d cannot join: %v", b.ID, err)
	}
	old := img.Broker(b.ID)
	if old == nil || old.Incarnation == b.Incarnation || old.Fenced && !inSession {
		return nil
	}
	// A process that holds the lock of the old one's directories proves it dead.
	if len(old.Directories) == len(b.Directories) && containsAll(b.Directories, old.Directories) {
		return nil
	}
	return wire.Errorf(kerr.DuplicateBrokerRegistration, "another live process, with other log directories, is broker %d", b.ID)
}

func checkDirectories(img *metadata.Image, b *metadata.Broker) error {
	if len(b.Directories) > maxDirectories {
		return wire.Errorf(kerr.InvalidRegistration, "broker %d has %d log directories, and the limit is %d", b.ID, len(b.Directories), maxDirectories)
	}
	own := map[metadata.UUID]bool{}
	for _, dir := range b.Directories {
		own[dir] = true
	}
	if len(own) == 0 || len(own) < len(b.Directories) || own[metadata.UUID{}] {
		return wire.Errorf(kerr.InvalidRegistration, "broker %d needs distinct, non-zero directory IDs, and gave %v", b.ID, b.Directories)
	}
	for other := range img.Brokers() {
		for _, dir := range other.Directories {
			if own[dir] && other.ID != b.ID {
				return wire.Errorf(kerr.InvalidRegistration, "directory %v of broker %d is registered to broker %d", dir, b.ID, other.ID)
			}
		}
	}
	return nil
}

// CheckBroker refuses a request from any but the registration on record.
func CheckBroker(img *metadata.Image, id metadata.BrokerID, epoch metadata.BrokerEpoch) error {
	b := img.Broker(id)
	if b == nil {
		return wire.Errorf(kerr.StaleBrokerEpoch, "broker %d is not registered", id)
	}
	if b.Epoch != epoch {
		return wire.Errorf(kerr.StaleBrokerEpoch, "broker %d is registered with epoch %d, not %d", id, b.Epoch, epoch)
	}
	return nil
}
