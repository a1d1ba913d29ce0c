package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// UnregisterBroker forgets a broker that is stopped and holds no replica, and its settings.
// inSession says that it has been heard from lately, as one that is starting up has.
func UnregisterBroker(img *metadata.Image, req *kmsg.UnregisterBrokerRequest, inSession bool) (d Decision[*kmsg.UnregisterBrokerResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.UnregisterBrokerResponse)
	id := metadata.BrokerID(req.BrokerID)
	if err := checkUnregister(img, id, inSession); err != nil {
		d.Reply.ErrorCode, d.Reply.ErrorMessage = wire.Code(err), wire.Message(err)
		return d
	}
	for name := range differences(img.BrokerConfig(id), nil) {
		d.Records = append(d.Records, metadata.SetNodeConfig{Broker: id, Name: name})
	}
	// It will never come back to end its lease, unless a controller shares its ID.
	isVoter := slices.ContainsFunc(img.Voters(), func(v metadata.Voter) bool { return v.ID == id })
	if img.Lease(id) != nil && !isVoter {
		d.Records = append(d.Records, metadata.EndLease{Node: id})
	}
	d.Records = append(d.Records, metadata.UnregisterBroker{ID: id})
	return d
}

func checkUnregister(img *metadata.Image, id metadata.BrokerID, inSession bool) error {
	switch b, replicas := img.Broker(id), img.Load(id).Replicas; {
	case b == nil:
		return wire.Errorf(kerr.BrokerIDNotRegistered, "Broker ID %d is not currently registered", id)
	case replicas > 0:
		return wire.Errorf(kerr.InvalidRequest, "Broker %d holds %d replica(s): move them to other brokers first.", id, replicas)
	case !b.Fenced || inSession:
		return wire.Errorf(kerr.InvalidRequest, "Broker %d is live: stop it first.", id)
	}
	return nil
}
