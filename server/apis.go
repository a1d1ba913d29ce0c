package server

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/rights"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// accessListBytes has room for as many ACLs, users or quotas as one request may change.
const accessListBytes = 4 << 20

// routes is every API that a broker serves, with its lowest and highest version and its rule.
func (b *Broker) routes() []api.Route {
	image := b.image.Load
	return []api.Route{
		api.Parked(3, 13, b.produce).Needs(rights.Produce(image)).AdvertisedFrom(0),
		api.Parked(4, 18, b.fetch).Needs(rights.Fetch),
		api.Blocking(1, 11, b.listOffsets).Needs(rights.ListOffsets),
		api.Blocking(2, 4, b.offsetForLeaderEpoch).Needs(rights.OffsetForLeaderEpoch),
		api.Blocking(0, 5, b.initProducerID).Needs(rights.InitProducerID),
		api.Blocking(0, 2, b.deleteRecords).Needs(rights.DeleteRecords),
		api.Parked(1, 2, b.writeTxnMarkers).Needs(rights.WriteTxnMarkers),
		api.Blocking(0, 0, b.describeProducers).Needs(rights.DescribeProducers),

		api.Blocking(0, 13, b.metadata).Needs(api.ByHandler),
		api.Quick(0, 0, b.describeTopicPartitions).Needs(api.ByHandler),
		api.Quick(0, 2, b.describeCluster).Needs(api.ByHandler),
		api.Blocking(1, 4, b.describeConfigs).Needs(rights.DescribeConfigs),
		api.Blocking(0, 2, b.alterConfigs).Needs(rights.AlterConfigs),
		api.Blocking(0, 1, b.incrementalAlterConfigs).Needs(rights.IncrementalAlterConfigs),
		api.Blocking(0, 1, b.listConfigResources).Needs(rights.ListConfigResources),
		api.Blocking(1, 5, b.describeLogDirs).Needs(rights.Describe),
		api.Blocking(1, 2, b.alterReplicaLogDirs).Needs(rights.AlterReplicaLogDirs),
		api.Blocking(1, 3, b.describeACLs).Needs(rights.DescribeACLs),
		api.Blocking(0, 0, b.describeScramCredentials).Needs(rights.Describe).MaxFrame(accessListBytes),
		api.Blocking(0, 1, b.describeClientQuotas).Needs(rights.DescribeClientQuotas).MaxFrame(accessListBytes),

		api.Blocking(0, 6, b.findCoordinator).Needs(rights.FindCoordinator).MaxFrame(groupListBytes),
		api.Parked(0, 9, b.joinGroup).Needs(rights.JoinGroup),
		api.Parked(0, 5, coordinated(b.groups.Sync)).Needs(rights.SyncGroup),
		api.Parked(0, 4, coordinated(b.groups.Heartbeat)).Needs(rights.Heartbeat),
		api.Parked(0, 5, coordinated(b.groups.Leave)).Needs(rights.LeaveGroup).MaxFrame(groupListBytes),
		api.Parked(2, 10, coordinated(b.groups.Commit)).Needs(rights.OffsetCommit(image)),
		api.Parked(0, 6, inTurn(b.groups.CommitInTransaction)).Needs(rights.TxnOffsetCommit(image)),
		api.Parked(1, 10, inTurn(b.groups.Fetch)).Needs(rights.OffsetFetch(image)).MaxFrame(groupListBytes),
		api.Parked(0, 0, inTurn(b.groups.DeleteOffsets)).Needs(rights.OffsetDelete).MaxFrame(groupListBytes),
		api.Parked(0, 5, inTurn(b.groups.List)).Needs(rights.ListGroups),
		api.Parked(0, 6, b.describeGroups).Needs(rights.DescribeGroups).MaxFrame(groupListBytes),
		api.Parked(0, 3, b.deleteGroups).Needs(rights.DeleteGroups).MaxFrame(groupListBytes),
		api.Parked(0, 1, b.consumerGroupHeartbeat).Needs(rights.ConsumerGroupHeartbeat).MaxFrame(groupListBytes),
		api.Parked(0, 1, b.consumerGroupDescribe).Needs(rights.ConsumerGroupDescribe).MaxFrame(groupListBytes),

		api.Parked(0, 5, coordinated(b.transactions.AddPartitions)).Needs(rights.AddPartitionsToTxn(image)).MaxFrame(groupListBytes),
		api.Parked(0, 4, b.addOffsetsToTxn).Needs(rights.AddOffsetsToTxn),
		api.Parked(0, 5, coordinated(b.transactions.End)).Needs(rights.EndTxn),
		api.Blocking(0, 0, b.describeTransactions).Needs(rights.DescribeTransactions).MaxFrame(groupListBytes),
		api.Blocking(0, 2, b.listTransactions).Needs(rights.ListTransactions),

		api.Forwarded[*kmsg.CreateTopicsRequest](2, 7, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.DeleteTopicsRequest](1, 6, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.CreatePartitionsRequest](0, 3, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.ElectLeadersRequest](0, 2, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.AlterPartitionAssignmentsRequest](0, 1, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.ListPartitionReassignmentsRequest](0, 0, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.UnregisterBrokerRequest](0, 0, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.UpdateFeaturesRequest](0, 2, b.controller).Needs(api.ByController).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.AddRaftVoterRequest](0, 1, b.controller).Needs(api.ByController).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.RemoveRaftVoterRequest](0, 0, b.controller).Needs(api.ByController).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.UnregisterControllerRequest](0, 0, b.controller).Needs(api.ByController),
		api.Forwarded[*kmsg.DescribeQuorumRequest](0, 2, b.controller).Needs(api.ByController).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.CreateACLsRequest](1, 3, b.controller).Needs(api.ByController).MaxFrame(accessListBytes),
		api.Forwarded[*kmsg.DeleteACLsRequest](1, 3, b.controller).Needs(api.ByController).MaxFrame(accessListBytes),
		api.Forwarded[*kmsg.AlterUserSCRAMCredentialsRequest](0, 0, b.controller).Needs(api.ByController).MaxFrame(accessListBytes),
		api.Forwarded[*kmsg.AlterClientQuotasRequest](0, 1, b.controller).Needs(api.ByController).MaxFrame(accessListBytes),

		api.OwnRoute(restore.CopyImage, b.copyImage).Needs(rights.CopyImage),
		api.OwnRoute(wire.WakeFetch, b.wakeFetch).Needs(api.Nodes),
		api.OwnRoute(wire.ReadVerified, b.readVerified).Needs(api.Nodes).MaxFrame(repairRequestBytes),
		api.OwnRoute(wire.ReadStart, b.readStart).Needs(api.Nodes).MaxFrame(repairRequestBytes),
		api.OwnRoute(wire.DescribeTiers, b.describeTiers).Needs(rights.DescribeTiers),
		api.OwnRoute(wire.AbandonDamage, b.abandonDamage).Needs(rights.AbandonDamage).MaxFrame(repairRequestBytes),
		api.OwnRoute(wire.VoterStatus, b.voterStatus).Needs(rights.VoterStatus),
		api.OwnRoute(health.Describe, b.describeHealth).Needs(rights.DescribeHealth),
	}
}

// withoutRepeats is for a request's list, whose repeats would multiply the size of the reply.
func withoutRepeats[T comparable](list []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(list, func(item T) bool {
		repeat := seen[item]
		seen[item] = true
		return repeat
	})
}
