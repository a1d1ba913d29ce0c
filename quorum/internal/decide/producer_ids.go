package decide

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const producerIDBlockSize = 1000

// AllocateProducerIDs gives a broker a block of producer IDs that nobody has had.
// A retry gets another, since IDs are plentiful and a reused one loses data.
func AllocateProducerIDs(img *metadata.Image, req *kmsg.AllocateProducerIDsRequest) (d Decision[*kmsg.AllocateProducerIDsResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.AllocateProducerIDsResponse)
	if d.Reason = CheckBroker(img, metadata.BrokerID(req.BrokerID), metadata.BrokerEpoch(req.BrokerEpoch)); d.Reason != nil {
		d.Reply.ErrorCode = wire.Code(d.Reason)
		return d
	}
	d.Reply.ProducerIDStart, d.Reply.ProducerIDLen = img.NextProducerID(), producerIDBlockSize
	d.Records = []metadata.Record{metadata.ReserveProducerIDs{Next: img.NextProducerID() + producerIDBlockSize}}
	return d
}
