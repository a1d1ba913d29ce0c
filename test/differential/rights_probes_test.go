//go:build interop

package differential

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// strangerID is no producer's.
const strangerID = 1 << 40

// An estate is what probes ask about: of each kind something open and something hidden, all on broker 1.
type estate struct {
	s               session
	topics, missing []topic
	doomed          []topic // with no ID while deleted
	// Groups that have offsets, that have a member, and that do not exist.
	idle, busy, unknown []string
	transactions        []string
}

func mapped[A, B any](list []A, f func(A) B) []B {
	out := make([]B, len(list))
	for i, a := range list {
		out[i] = f(a)
	}
	return out
}

func newEstate(s session) *estate {
	e := &estate{s: s, doomed: make([]topic, 2)}
	for i, prefix := range []string{openPrefix, "hidden"} {
		e.topics = append(e.topics, s.createTopic(prefix, spread(1)))
		e.missing = append(e.missing, topic{s.name(prefix + "-missing"), [16]byte{9, byte(i)}})
		e.idle, e.unknown = append(e.idle, s.group(prefix+"-idle")), append(e.unknown, s.group(prefix+"-unknown"))
		e.transactions = append(e.transactions, s.group(prefix+"-txn"))
	}
	for i, t := range e.topics { // Both groups are open, and one holds the hidden topic.
		e.busy = append(e.busy, s.group(openPrefix+"-reads-"+t.name))
		ask(s, &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: e.busy[i], MemberID: "m", RebalanceTimeoutMillis: timeoutMillis,
			SubscribedTopicNames: []string{t.name}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
		producer := await(s, initProducer(&e.transactions[i], 900_000), func(r *kmsg.InitProducerIDResponse) bool { return r.ErrorCode == 0 })
		add := addPartitions(e.transactions[i], e.topics)
		add.ProducerID, add.ProducerEpoch = producer.ProducerID, producer.ProducerEpoch
		ask(s, add)
	}
	return e
}

// restock puts back what the last user could delete.
func (e *estate) restock(s session) {
	for _, group := range e.idle {
		ask(s, commitOffsets(group, e.topics))
	}
	for i, base := range []string{openPrefix + "-doomed", "hidden-doomed"} {
		if e.doomed[i].id == [16]byte{} {
			for node := int32(1); node <= brokerCount; node++ {
				await(s.on(node), metadataRequest(12, s.name(base)), func(r *kmsg.MetadataResponse) bool { return r.Topics[0].ErrorCode != 0 })
			}
			e.doomed[i] = s.createTopic(base, spread(1))
		}
	}
}

// deleteDoomed deletes by ID, and then by name.
func (e *estate) deleteDoomed(s session) {
	byID := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: timeoutMillis}
	for _, t := range e.doomed {
		byID.Topics = append(byID.Topics, kmsg.DeleteTopicsRequestTopic{TopicID: t.id})
	}
	byName := &kmsg.DeleteTopicsRequest{Version: 6, TimeoutMillis: timeoutMillis}
	for _, t := range e.doomed {
		byName.Topics = append(byName.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &t.name})
	}
	for _, req := range []kmsg.Request{byID, byName} {
		for _, result := range ask(s.about("doomed"), req).(*kmsg.DeleteTopicsResponse).Topics {
			if i := slices.IndexFunc(e.doomed, func(t topic) bool { return t.id == result.TopicID }); i >= 0 && result.ErrorCode == 0 {
				e.doomed[i].id = [16]byte{}
			}
		}
	}
}

func initProducer(transaction *string, timeout int32) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: transaction, TransactionTimeoutMillis: timeout, ProducerID: -1, ProducerEpoch: -1}
}

func addPartitions(transaction string, topics []topic) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: transaction, ProducerID: strangerID, Topics: mapped(topics, func(t topic) kmsg.AddPartitionsToTxnRequestTopic {
		return kmsg.AddPartitionsToTxnRequestTopic{Topic: t.name, Partitions: []int32{0}}
	})}
}

func commitOffsets(group string, topics []topic) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: mapped(topics, func(t topic) kmsg.OffsetCommitRequestTopic {
		return kmsg.OffsetCommitRequestTopic{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 7, LeaderEpoch: -1}}}
	})}
}

func try(about string, req kmsg.Request) probe {
	return probe{about: about, req: req, node: 1, to: math.MaxInt16}
}

func (p probe) in(from, to int16) probe { p.from, p.to = from, to; return p }
func (p probe) since(v int16) probe     { p.from = v; return p }
func (p probe) atController() probe {
	p.node, p.about = controller, p.about+" at the controller"
	return p
}
func (p probe) forDenial() probe { p.onlyDenial = true; return p }

func (e *estate) all() []topic { return slices.Concat(e.topics, e.missing) }

func nameOf(t topic) string { return t.name }

func (e *estate) probes() []probe {
	return slices.Concat(e.recordProbes(), e.metadataProbes(), e.groupProbes(), e.offsetProbes(), e.transactionProbes(), e.settingProbes(), e.clusterProbes())
}

func (e *estate) recordProbes() []probe {
	fetch := func(about string, replica int32, topics []topic) []probe {
		older := fetchRequest(0, mapped(topics, func(t topic) kmsg.FetchRequestTopic { return fetchTopic(t, fetchPartition(0, 0)) })...)
		newer := *older
		older.ReplicaID, newer.ReplicaState.ID = replica, replica
		return []probe{try(about, older).in(0, 14), try(about, &newer).since(15)}
	}
	listOffsets := func(replica int32) *kmsg.ListOffsetsRequest {
		return &kmsg.ListOffsetsRequest{ReplicaID: replica, TimeoutMillis: timeoutMillis, Topics: mapped(e.all(), func(t topic) kmsg.ListOffsetsRequestTopic {
			return kmsg.ListOffsetsRequestTopic{Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}}}
		})}
	}
	writes := mapped(e.all(), func(t topic) kmsg.ProduceRequestTopic { return produceTopic(t, 0, records(batch.BuildOptions{}, 10)) })
	silent := produceRequest(0, writes[1])
	silent.Acks = 0
	return slices.Concat(fetch("consumer", -1, e.all()), fetch("debugging", -2, e.all()), fetch("follower", 2, e.missing), []probe{
		try("write", produceRequest(0, writes...)).since(3),
		try("acks=0", silent).in(12, 12),
		try("consumer", listOffsets(-1)),
		try("debugging", listOffsets(-2)),
		try("epochs", &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: mapped(e.all(), func(t topic) kmsg.OffsetForLeaderEpochRequestTopic {
			return kmsg.OffsetForLeaderEpochRequestTopic{Topic: t.name, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{CurrentLeaderEpoch: -1}}}
		})}),
		try("none", &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMillis, Topics: mapped(e.all(), func(t topic) kmsg.DeleteRecordsRequestTopic {
			return kmsg.DeleteRecordsRequestTopic{Topic: t.name, Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)}
		})}),
		try("producers", &kmsg.DescribeProducersRequest{Topics: mapped(append(e.all(), topic{name: "a b"}), func(t topic) kmsg.DescribeProducersRequestTopic {
			return kmsg.DescribeProducersRequestTopic{Topic: t.name, Partitions: []int32{0}}
		})}),
	})
}

func (e *estate) metadataProbes() []probe {
	withOperations := func(req *kmsg.MetadataRequest) *kmsg.MetadataRequest {
		req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = true, true
		return req
	}
	names := mapped(e.all(), nameOf)
	// No topic can have these names, so being allowed to create them changes nothing.
	creating := metadataRequest(0, openPrefix+" invalid", "hidden invalid", names[0])
	creating.AllowAutoTopicCreation = true
	return []probe{
		try("all", withOperations(metadataRequest(0))),
		try("named", withOperations(metadataRequest(0, names...))).since(4),
		try("creating", withOperations(creating)),
		try("by ID", withOperations(&kmsg.MetadataRequest{Topics: mapped(e.all(), func(t topic) kmsg.MetadataRequestTopic {
			return kmsg.MetadataRequestTopic{TopicID: t.id}
		})})).since(12),
		try("all", &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100}),
		try("named", &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100, Topics: mapped(names, func(name string) kmsg.DescribeTopicPartitionsRequestTopic {
			return kmsg.DescribeTopicPartitionsRequestTopic{Topic: name}
		})}),
		try("brokers", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true}),
		try("controllers", &kmsg.DescribeClusterRequest{EndpointType: 2, IncludeClusterAuthorizedOperations: true}).since(1).atController(),

		try("validated", &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, ValidateOnly: true, Topics: mapped(names, func(name string) kmsg.CreateTopicsRequestTopic {
			return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 1, ReplicationFactor: 1}
		})}),
		try("validated", &kmsg.CreatePartitionsRequest{TimeoutMillis: timeoutMillis, ValidateOnly: true, Topics: mapped(names, func(name string) kmsg.CreatePartitionsRequestTopic {
			return kmsg.CreatePartitionsRequestTopic{Topic: name, Count: 2}
		})}),
		try("missing", &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, TopicNames: mapped(e.missing, nameOf), Topics: mapped(e.missing, func(t topic) kmsg.DeleteTopicsRequestTopic {
			return kmsg.DeleteTopicsRequestTopic{TopicID: t.id}
		})}),
	}
}

func (e *estate) groupProbes() []probe {
	probes := []probe{
		try("groups", &kmsg.FindCoordinatorRequest{CoordinatorKey: e.idle[0], CoordinatorKeys: e.idle}),
		try("transactions", &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: e.transactions[0], CoordinatorKeys: e.transactions}).since(1),
		try("all", &kmsg.ListGroupsRequest{}),
		try("idle", &kmsg.DescribeGroupsRequest{Groups: slices.Concat(e.idle, e.unknown), IncludeAuthorizedOperations: true}),
		try("busy", &kmsg.ConsumerGroupDescribeRequest{Groups: slices.Concat(e.busy, e.unknown), IncludeAuthorizedOperations: true}),
		try("unknown", &kmsg.DeleteGroupsRequest{Groups: e.unknown}),
	}
	for i, group := range e.unknown {
		probes = append(probes,
			try(group, &kmsg.JoinGroupRequest{Group: group, SessionTimeoutMillis: 1, ProtocolType: "consumer"}),
			try(group, &kmsg.SyncGroupRequest{Group: group, MemberID: "m", ProtocolType: new("consumer"), Protocol: new("range")}),
			try(group, &kmsg.HeartbeatRequest{Group: group, MemberID: "m"}),
			try(group, &kmsg.LeaveGroupRequest{Group: group, MemberID: "m", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "m"}}}).forDenial(),
			try(group, &kmsg.ConsumerGroupHeartbeatRequest{Group: group, MemberID: "m", MemberEpoch: 5, RebalanceTimeoutMillis: -1}),
			try(e.topics[i].name, &kmsg.ConsumerGroupHeartbeatRequest{
				Group: e.unknown[0], MemberID: "m", MemberEpoch: 5, RebalanceTimeoutMillis: -1, SubscribedTopicNames: []string{e.topics[i].name},
			}))
	}
	return probes
}

func (e *estate) offsetProbes() (probes []probe) {
	for _, group := range e.idle {
		named := &kmsg.OffsetFetchRequest{Group: group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group, MemberEpoch: -1}}}
		for _, t := range e.all() {
			named.Topics = append(named.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.name, Partitions: []int32{0}})
			named.Groups[0].Topics = append(named.Groups[0].Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: []int32{0}})
		}
		probes = append(probes,
			try(group, commitOffsets(group, e.all())),
			try(group, named),
			try(group+" all", &kmsg.OffsetFetchRequest{Group: group, Groups: mapped(e.idle, func(id string) kmsg.OffsetFetchRequestGroup {
				return kmsg.OffsetFetchRequestGroup{Group: id, MemberEpoch: -1}
			})}).since(2),
			try(group, &kmsg.OffsetDeleteRequest{Group: group, Topics: mapped(e.all(), func(t topic) kmsg.OffsetDeleteRequestTopic {
				return kmsg.OffsetDeleteRequestTopic{Topic: t.name, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)}
			})}))
	}
	return probes
}

// transactionProbes act as a producer that has none of the transactions.
func (e *estate) transactionProbes() []probe {
	probes := []probe{
		try("idempotent", initProducer(nil, 0)).forDenial(),
		try("all", &kmsg.ListTransactionsRequest{DurationFilterMillis: -1}),
		try("both", &kmsg.DescribeTransactionsRequest{TransactionalIDs: e.transactions}),
		try("of a broker", &kmsg.AddPartitionsToTxnRequest{Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: e.transactions[1], ProducerID: strangerID, VerifyOnly: true,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: e.topics[1].name, Partitions: []int32{0}}},
		}}}).since(4).forDenial(),
		try("internal", addPartitions(e.transactions[0], []topic{{name: offsetsTopic}})).in(0, 3),
		try("missing", &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{
			{ProducerID: strangerID, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: e.missing[0].name, Partitions: []int32{0}}}},
		}}),
	}
	for _, id := range e.transactions {
		write := produceRequest(0, produceTopic(e.missing[0], 0, records(batch.BuildOptions{Transactional: true, ProducerID: strangerID}, 10)))
		write.TransactionID = &id
		probes = append(probes,
			try(id, write).since(3),
			try(id, initProducer(&id, 0)),
			try(id+" open", addPartitions(id, e.topics[:1])).in(0, 3),
			try(id+" all", addPartitions(id, e.all())).in(0, 3),
			try(id, &kmsg.EndTxnRequest{TransactionalID: id, ProducerID: strangerID}))
		for _, group := range e.idle {
			probes = append(probes,
				try(id+" "+group, &kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: strangerID, Group: group}),
				try(id+" "+group, &kmsg.TxnOffsetCommitRequest{
					TransactionalID: id, ProducerID: strangerID, Group: group, Generation: -1,
					Topics: mapped(e.all(), func(t topic) kmsg.TxnOffsetCommitRequestTopic {
						return kmsg.TxnOffsetCommitRequestTopic{Topic: t.name, TopicID: t.id, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1)}
					}),
				}))
		}
	}
	return probes
}

func (e *estate) settingProbes() (probes []probe) {
	for _, node := range []struct {
		id   int32
		name string
	}{{1, "1"}, {controller, "101"}} {
		changes := []settingsChange{changeOf(kmsg.ConfigResourceTypeBroker, "", "min.insync.replicas=1")}
		for i := range e.topics {
			changes = append(changes,
				changeOf(kmsg.ConfigResourceTypeTopic, e.topics[i].name, "segment.ms=86400000"),
				changeOf(kmsg.ConfigResourceTypeTopic, e.missing[i].name, "segment.ms=86400000"),
				changeOf(kmsg.ConfigResourceTypeGroupConfig, e.idle[i], "consumer.heartbeat.interval.ms=6000"))
		}
		logger := changeOf(kmsg.ConfigResourceTypeBrokerLogger, node.name, "root=INFO")
		describe := &kmsg.DescribeConfigsRequest{Resources: mapped(append(slices.Clone(changes), logger), func(c settingsChange) kmsg.DescribeConfigsRequestResource {
			return kmsg.DescribeConfigsRequestResource{ResourceType: c.ResourceType, ResourceName: c.ResourceName, ConfigNames: []string{"segment.ms"}}
		})}
		alterations := e.s.alterRequests(true, changes...)
		for _, p := range []probe{
			try("settings", describe), try("settings", alterations[0]), try("settings", alterations[len(alterations)-1]),
			try("log levels", e.s.alterRequests(true, logger)[0]),
		} {
			if node.id == controller {
				p = p.atController()
			}
			probes = append(probes, p)
		}
	}
	return append(probes, try("topics", &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeTopic)}}))
}

func (e *estate) clusterProbes() []probe {
	missing, other := e.missing[0].name, new("other")
	quota := alterQuota("nobody", kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: 1})
	quota.ValidateOnly = true
	probes := mapped(append(aclRequests(), describeUser("nobody"), deleteUser("nobody"), describeQuotasOf("nobody"), quota), func(req kmsg.Request) probe {
		return try("access", req)
	})
	for _, req := range []kmsg.Request{
		&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}},
		&kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
			{Dir: "/nowhere", Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: missing, Partitions: []int32{0}}}},
		}},
		&kmsg.ElectLeadersRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: missing, Partitions: []int32{0}}}},
		&kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: missing, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{1}}}},
		}},
		&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis},
		&kmsg.UnregisterBrokerRequest{BrokerID: absentBroker},
		&kmsg.UnregisterControllerRequest{ControllerID: absentBroker},
		&kmsg.UpdateFeaturesRequest{TimeoutMillis: timeoutMillis, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "unknown", MaxVersionLevel: 1, UpgradeType: 1}}},
		&kmsg.AddRaftVoterRequest{ClusterID: other, TimeoutMillis: timeoutMillis, VoterID: absentBroker, AckWhenCommitted: true},
		&kmsg.RemoveRaftVoterRequest{ClusterID: other, VoterID: absentBroker},
		&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}},
	} {
		probes = append(probes, try("cluster", req).forDenial())
	}
	for _, req := range []kmsg.Request{
		&kmsg.BrokerRegistrationRequest{Version: 4, BrokerID: absentBroker, ClusterID: *other},
		&kmsg.BrokerHeartbeatRequest{Version: 1, BrokerID: absentBroker},
		&kmsg.AllocateProducerIDsRequest{BrokerID: absentBroker},
		&kmsg.AlterPartitionRequest{Version: 3, BrokerID: absentBroker},
		&kmsg.EnvelopeRequest{RequestPrincipal: []byte("nobody")},
	} {
		probes = append(probes, try("as a broker", req).since(req.GetVersion()).atController().forDenial())
	}
	return probes
}
