package rights

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
)

// InitProducerID needs WRITE on the transactional ID. Without one, it needs WRITE on some topic or
// IDEMPOTENT_WRITE on the cluster (KIP-679).
var InitProducerID = api.Check(func(c *api.Call, req *kmsg.InitProducerIDRequest) error {
	switch {
	case req.TransactionalID != nil:
		return c.Need(write, transaction(*req.TransactionalID))
	case c.Actor().MayAny(write, kmsg.ACLResourceTypeTopic):
		return nil
	}
	return c.Need(idempotentWrite, api.Cluster)
})

// EndTxn needs WRITE on the transactional ID.
var EndTxn = api.Check(func(c *api.Call, req *kmsg.EndTxnRequest) error {
	return c.Need(write, transaction(req.TransactionalID))
})

// AddOffsetsToTxn needs WRITE on the transactional ID, and READ on the group.
var AddOffsetsToTxn = api.Check(func(c *api.Call, req *kmsg.AddOffsetsToTxnRequest) error {
	return needOffsetsInTransaction(c, req.TransactionalID, req.Group)
})

func needOffsetsInTransaction(c *api.Call, transactionalID, groupID string) error {
	if err := c.Need(write, transaction(transactionalID)); err != nil {
		return err
	}
	return c.Need(read, group(groupID))
}

// TxnOffsetCommit needs what AddOffsetsToTxn does, and READ on each topic.
func TxnOffsetCommit(image Images) api.Rule {
	return api.Check(func(c *api.Call, req *kmsg.TxnOffsetCommitRequest) error {
		if err := needOffsetsInTransaction(c, req.TransactionalID, req.Group); err != nil {
			return err
		}
		api.Withhold(c, req, &req.Topics, func(t *kmsg.TxnOffsetCommitRequestTopic) error {
			return NeedTopic(c, image(), read, req.Version >= 6, t.Topic, t.TopicID)
		})
		return nil
	})
}

// AddPartitionsToTxn is a broker's request from version 4. A client's needs WRITE on the transactional
// ID and on each topic, of which none may be internal. If one is refused, no partition is added.
func AddPartitionsToTxn(image Images) api.Rule {
	return api.Check(func(c *api.Call, req *kmsg.AddPartitionsToTxnRequest) error {
		if req.Version >= 4 {
			return c.Need(clusterAction, api.Cluster)
		}
		if err := c.Need(write, transaction(req.TransactionalID)); err != nil {
			return err
		}
		api.Withhold(c, req, &req.Topics, func(t *kmsg.AddPartitionsToTxnRequestTopic) error {
			if metadata.IsInternalTopic(t.Topic) {
				return kerr.TopicAuthorizationFailed
			}
			return c.Need(write, Topic(t.Topic))
		})
		if !c.IsAmended() {
			return nil
		}
		api.Amend(c, func(resp *kmsg.AddPartitionsToTxnResponse) { markUnknown(image(), resp) })
		return kerr.OperationNotAttempted
	})
}

func markUnknown(img *metadata.Image, resp *kmsg.AddPartitionsToTxnResponse) {
	for _, t := range resp.Topics {
		topic := img.Topic(t.Topic)
		for i, p := range t.Partitions {
			if topic == nil || topic.Partition(p.Partition) == nil {
				t.Partitions[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
			}
		}
	}
}

// WriteTxnMarkers needs CLUSTER_ACTION, or ALTER on the cluster of an operator who aborts a hanging transaction.
var WriteTxnMarkers = api.Check(func(c *api.Call, _ *kmsg.WriteTxnMarkersRequest) error {
	if c.May(alter, api.Cluster) {
		return nil
	}
	return c.Need(clusterAction, api.Cluster)
})

// DescribeTransactions needs DESCRIBE on each transactional ID, and shows only the topics that may be described.
var DescribeTransactions = api.Check(func(c *api.Call, req *kmsg.DescribeTransactionsRequest) error {
	api.Withhold(c, req, &req.TransactionalIDs, func(id *string) error { return c.Need(describe, transaction(*id)) })
	hidden := func(t kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
		return !c.May(describe, Topic(t.Topic))
	}
	api.Amend(c, func(resp *kmsg.DescribeTransactionsResponse) {
		for i := range resp.TransactionStates {
			state := &resp.TransactionStates[i]
			state.Topics = slices.DeleteFunc(state.Topics, hidden)
		}
	})
	return nil
})

// ListTransactions shows the transactional IDs that may be described.
var ListTransactions = api.Check(func(c *api.Call, _ *kmsg.ListTransactionsRequest) error {
	api.Amend(c, func(resp *kmsg.ListTransactionsResponse) {
		resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(t kmsg.ListTransactionsResponseTransactionState) bool {
			return !c.May(describe, transaction(t.TransactionalID))
		})
	})
	return nil
})
