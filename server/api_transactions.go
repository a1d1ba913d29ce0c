package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/txn"
)

func (b *Broker) newTransactions() *txn.Service {
	return txn.New(txn.Options{
		Config: b.config, Lead: b.lead, NewProducerID: b.spareProducerID, WriteMarkers: b.writeMarkers,
		Peer:   func(address string) txn.Peer { return b.dialer.Client(address) },
		Logger: b.log.Named("transactions"),
	})
}

// addOffsetsToTxn may come before the client has looked for its group, and so before the offsets topic exists.
func (b *Broker) addOffsetsToTxn(call *api.Call, req *kmsg.AddOffsetsToTxnRequest) {
	partitions := b.offsets.partitions
	if topic := b.image.Load().Topic(group.Topic); topic != nil {
		partitions = topic.PartitionCount()
	}
	b.transactions.AddOffsets(call, req, group.Topic, coordinator.PartitionFor(req.Group, partitions))
	call.Proceed()
}

func (b *Broker) describeTransactions(_ *api.Call, req *kmsg.DescribeTransactionsRequest) (kmsg.Response, error) {
	return b.transactions.Describe(withoutRepeats(req.TransactionalIDs)), nil
}

func (b *Broker) listTransactions(_ *api.Call, req *kmsg.ListTransactionsRequest) (kmsg.Response, error) {
	return b.transactions.List(req)
}
