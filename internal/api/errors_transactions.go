package api

import "github.com/twmb/franz-go/pkg/kmsg"

// transactionRequest is the part of ErrorReply for the requests of transactions. It reports whether req is one.
func (f failure) transactionRequest(req kmsg.Request, resp kmsg.Response) bool {
	switch resp := resp.(type) {
	case *kmsg.AddPartitionsToTxnResponse:
		if add := req.(*kmsg.AddPartitionsToTxnRequest); add.Version < 4 {
			resp.ErrorCode, resp.Topics = 0, each(add.Topics, f.addPartitions)
		}
	case *kmsg.WriteTxnMarkersResponse:
		resp.Markers = each(req.(*kmsg.WriteTxnMarkersRequest).Markers, f.writeMarker)
	case *kmsg.DescribeProducersResponse:
		resp.Topics = each(req.(*kmsg.DescribeProducersRequest).Topics, f.describeProducers)
	case *kmsg.DescribeTransactionsResponse:
		resp.TransactionStates = each(req.(*kmsg.DescribeTransactionsRequest).TransactionalIDs, f.describeTransaction)
	default:
		return false
	}
	return true
}

func (f failure) addPartitions(t kmsg.AddPartitionsToTxnRequestTopic) kmsg.AddPartitionsToTxnResponseTopic {
	return kmsg.AddPartitionsToTxnResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(index int32) kmsg.AddPartitionsToTxnResponseTopicPartition {
			return kmsg.AddPartitionsToTxnResponseTopicPartition{Partition: index, ErrorCode: f.code}
		})}
}

func (f failure) writeMarker(m kmsg.WriteTxnMarkersRequestMarker) kmsg.WriteTxnMarkersResponseMarker {
	return kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID, Topics: each(m.Topics, f.markTopic)}
}

func (f failure) markTopic(t kmsg.WriteTxnMarkersRequestMarkerTopic) kmsg.WriteTxnMarkersResponseMarkerTopic {
	return kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(index int32) kmsg.WriteTxnMarkersResponseMarkerTopicPartition {
			return kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: f.code}
		})}
}

func (f failure) describeProducers(t kmsg.DescribeProducersRequestTopic) kmsg.DescribeProducersResponseTopic {
	return kmsg.DescribeProducersResponseTopic{Topic: t.Topic,
		Partitions: each(t.Partitions, func(index int32) kmsg.DescribeProducersResponseTopicPartition {
			return kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: f.code, ErrorMessage: f.explain()}
		})}
}

func (f failure) describeTransaction(id string) kmsg.DescribeTransactionsResponseTransactionState {
	return kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: f.code}
}
