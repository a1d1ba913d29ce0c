package server

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

const (
	acksAll    = -1
	acksNone   = 0
	acksLeader = 1

	// The versions of Produce that know TRANSACTION_ABORTABLE, and that add their partitions to the transaction (KIP-890).
	produceAbortable = 11
	produceAdds      = 12
)

func (b *Broker) produce(call *api.Call, req *kmsg.ProduceRequest) {
	if req.Acks != acksAll && req.Acks != acksNone && req.Acks != acksLeader {
		call.Reply(api.ErrorReply(req, wire.Errorf(kerr.InvalidRequiredAcks, "acks is %d; it must be 0, 1 or -1 (all)", req.Acks)))
		return
	}
	count := 0
	for i := range req.Topics {
		count += len(req.Topics[i].Partitions)
	}
	writes := make([]replica.Write, 0, count)
	for i := range req.Topics {
		topic := &req.Topics[i]
		for j := range topic.Partitions {
			writes = append(writes, replica.Write{
				TopicPartition: replica.TopicPartition{
					Topic: topic.Topic, TopicID: topic.TopicID, ByID: req.Version >= 13, Index: topic.Partitions[j].Partition,
				},
				Records: topic.Partitions[j].Records,
			})
		}
	}
	b.replicas.Produce(writes, replica.ProduceOptions{
		Replicated:  req.Acks == acksAll,
		Unanswered:  req.Acks == acksNone,
		Timeout:     time.Duration(req.TimeoutMillis) * time.Millisecond,
		AllowZstd:   req.Version >= 7,
		Transaction: b.transactionOf(req),
		Appended:    call.Proceed,
		Then:        call.Then,
		Done: func() {
			if req.Acks == acksNone {
				answerSilently(call, writes)
			} else {
				call.Reply(b.produceResponse(call, req, writes))
			}
		},
	})
}

func (b *Broker) transactionOf(req *kmsg.ProduceRequest) replica.Transaction {
	if req.TransactionID == nil {
		return replica.Transaction{}
	}
	id, version := *req.TransactionID, req.Version
	add, protocol := version >= produceAdds, int16(1)
	if add {
		protocol = 2
	}
	return replica.Transaction{Version: protocol, Enlist: func(producerID int64, epoch int16, partitions []metadata.PartitionID, done func([]error)) {
		b.transactions.Enlist(id, producerID, epoch, partitions, add, func(errs []error) {
			refusals := make([]error, len(errs))
			for i, err := range errs {
				refusals[i] = enlistRefusal(err, version)
			}
			done(refusals)
		})
	}}
}

// enlistRefusal puts a coordinator's answer in terms that a producer of that version understands.
func enlistRefusal(err error, version int16) error {
	switch code := wire.Code(err); {
	case code == kerr.ProducerFenced.Code:
		return wire.Errorf(kerr.InvalidProducerEpoch, "%s", *wire.Message(err))
	case code == kerr.InvalidTxnState.Code, code == kerr.TransactionAbortable.Code && version < produceAbortable:
		return wire.Errorf(kerr.InvalidTxnState, "the partition was not added to the transaction")
	case code == kerr.NetworkException.Code, code == kerr.NotCoordinator.Code,
		code == kerr.CoordinatorNotAvailable.Code, code == kerr.CoordinatorLoadInProgress.Code,
		code == kerr.ConcurrentTransactions.Code && version < produceAdds:
		// Every client retries this code, and none looks for a new leader because of it.
		return wire.Errorf(kerr.NotEnoughReplicas, "cannot verify that the partition is in the transaction: %v", err)
	}
	return err
}

// answerSilently closes the connection on an error, which is the only way to make a
// producer that reads no replies look up the leaders again.
func answerSilently(call *api.Call, writes []replica.Write) {
	for i := range writes {
		if err := writes[i].Err; err != nil {
			call.Hangup(fmt.Errorf("a write with acks=0 failed: %w", err))
			return
		}
	}
	if call.IsAmended() {
		call.Hangup(errors.New("a write with acks=0 was refused: its topic is forbidden or unknown"))
		return
	}
	call.NoReply()
}

func (b *Broker) produceResponse(call *api.Call, req *kmsg.ProduceRequest, writes []replica.Write) *kmsg.ProduceResponse {
	resp := &kmsg.ProduceResponse{Topics: make([]kmsg.ProduceResponseTopic, len(req.Topics))}
	results := make([]kmsg.ProduceResponseTopicPartition, len(writes))
	var leaders leaderHints
	for i := range writes {
		write, result := &writes[i], &results[i]
		result.Default()
		result.Partition = write.Index
		if write.Err == nil {
			result.BaseOffset, result.LogAppendTime, result.LogStartOffset = int64(write.Offset), write.AppendTime, int64(write.LogStart)
			continue
		}
		refuseWrite(result, write.Err, req.Version)
		if result.ErrorCode == kerr.NotLeaderForPartition.Code && req.Version >= 10 {
			leader, epoch := b.replicas.Leader(write.TopicPartition)
			result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = int32(leader), int32(epoch)
			leaders.add(leader)
		}
	}
	for i := range req.Topics {
		asked := &req.Topics[i]
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: results[:len(asked.Partitions)]}
		results = results[len(asked.Partitions):]
	}
	leaders.each(b.image.Load(), call.Listener, func(leader *metadata.Broker, at metadata.Endpoint) {
		resp.Brokers = append(resp.Brokers, kmsg.ProduceResponseBroker{
			NodeID: int32(leader.ID), Host: at.Host, Port: int32(at.Port), Rack: nullIfEmpty(leader.Rack),
		})
	})
	return resp
}

func refuseWrite(result *kmsg.ProduceResponseTopicPartition, err error, version int16) {
	result.ErrorCode, result.ErrorMessage = wire.Code(err), wire.Message(err)
	result.BaseOffset, result.LogAppendTime, result.LogStartOffset = -1, -1, -1
	if result.ErrorCode == kerr.KafkaStorageError.Code && version <= 3 {
		result.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	if invalid, ok := errors.AsType[*batch.Error](err); ok {
		for _, record := range invalid.Records {
			result.ErrorRecords = append(result.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{
				RelativeOffset: record.Index, ErrorMessage: &record.Message,
			})
		}
	}
}
