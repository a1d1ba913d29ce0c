package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// FollowCordon records a change in the directories that b's heartbeat reports as cordoned.
// It is for a broker that has caught up, and so knows its live settings.
func FollowCordon(b *metadata.Broker, req *kmsg.BrokerHeartbeatRequest) []metadata.Record {
	var dirs []metadata.UUID
	for _, dir := range b.Directories {
		if slices.Contains(req.CordonedLogDirs, [16]byte(dir)) {
			dirs = append(dirs, dir)
		}
	}
	if slices.Equal(dirs, b.Cordoned) {
		return nil
	}
	return []metadata.Record{metadata.CordonDirectories{Broker: b.ID, Directories: dirs}}
}

// Cordon closes a broker to new replicas or opens it again, whether it is up or not.
func Cordon(img *metadata.Image, id metadata.BrokerID, closed bool) (d Order) {
	if d.Err = checkRegistered(img, id); d.Err != nil {
		return d
	}
	name := config.CordonedLogDirs.Name
	old, was := img.BrokerConfig(id)[name]
	var value *string
	switch {
	case closed:
		value = new(config.EveryDirectory)
	case len(img.Broker(id).Cordoned) > 0, was && old == "": // Perhaps its file cordons it, which only a live value beats.
		value = new("")
	}
	if was != (value != nil) || was && old != *value {
		d.Records = []metadata.Record{metadata.SetNodeConfig{Broker: id, Name: name, Value: value}}
	}
	return d
}

// checkOpen refuses a client's own assignment that names a cordoned broker.
func checkOpen(img *metadata.Image, replicas []metadata.BrokerID) error {
	if i := slices.IndexFunc(replicas, img.Cordoned); i >= 0 {
		return refuseAssignment("broker %d, but all its log directories are cordoned.", replicas[i])
	}
	return nil
}

func checkRegistered(img *metadata.Image, id metadata.BrokerID) error {
	if img.Broker(id) != nil {
		return nil
	}
	var ids []metadata.BrokerID
	for b := range img.Brokers() {
		ids = append(ids, b.ID)
	}
	return wire.Errorf(kerr.BrokerIDNotRegistered, "broker %d is not registered; the brokers are %s", id, joinIDs(ids))
}
