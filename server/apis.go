package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// routes is every API that a broker serves, with its lowest and highest version.
func (b *Broker) routes() []api.Route {
	return []api.Route{
		api.Parked(3, 13, b.produce).Needs(api.Open).AdvertisedFrom(0),
		api.Parked(4, 18, b.fetch).Needs(api.Open),
		api.Blocking(1, 11, b.listOffsets).Needs(api.Open),
		api.Quick(2, 4, b.offsetForLeaderEpoch).Needs(api.Open),
		api.Blocking(0, 5, b.initProducerID).Needs(api.Open),
		api.Blocking(0, 2, b.deleteRecords).Needs(api.Open),
		api.Parked(1, 2, b.writeTxnMarkers).Needs(api.Open),
		api.Blocking(0, 0, b.describeProducers).Needs(api.Open),

		api.Blocking(0, 13, b.metadata).Needs(api.Open),
		api.Quick(0, 0, b.describeTopicPartitions).Needs(api.Open),
		api.Quick(0, 2, b.describeCluster).Needs(api.Open),
		api.Blocking(1, 4, b.describeConfigs).Needs(api.Open),
		api.Blocking(0, 2, b.alterConfigs).Needs(api.Open),
		api.Blocking(0, 1, b.incrementalAlterConfigs).Needs(api.Open),
		api.Blocking(0, 1, b.listConfigResources).Needs(api.Open),
		api.Blocking(1, 5, b.describeLogDirs).Needs(api.Open),
		api.Blocking(1, 2, b.alterReplicaLogDirs).Needs(api.Open),

		api.Blocking(0, 6, b.findCoordinator).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(0, 9, b.joinGroup).Needs(api.Open),
		api.Parked(0, 5, coordinated(b.groups.Sync)).Needs(api.Open),
		api.Parked(0, 4, coordinated(b.groups.Heartbeat)).Needs(api.Open),
		api.Parked(0, 5, coordinated(b.groups.Leave)).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(2, 10, coordinated(b.groups.Commit)).Needs(api.Open),
		api.Parked(0, 6, inTurn(b.groups.CommitInTransaction)).Needs(api.Open),
		api.Parked(1, 10, inTurn(b.groups.Fetch)).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(0, 0, inTurn(b.groups.DeleteOffsets)).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(0, 5, inTurn(b.groups.List)).Needs(api.Open),
		api.Parked(0, 6, b.describeGroups).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(0, 3, b.deleteGroups).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(0, 1, b.consumerGroupHeartbeat).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(0, 1, b.consumerGroupDescribe).Needs(api.Open).MaxFrame(groupListBytes),

		api.Parked(0, 5, coordinated(b.transactions.AddPartitions)).Needs(api.Open).MaxFrame(groupListBytes),
		api.Parked(0, 4, b.addOffsetsToTxn).Needs(api.Open),
		api.Parked(0, 5, coordinated(b.transactions.End)).Needs(api.Open),
		api.Blocking(0, 0, b.describeTransactions).Needs(api.Open).MaxFrame(groupListBytes),
		api.Blocking(0, 2, b.listTransactions).Needs(api.Open),

		api.Forwarded[*kmsg.CreateTopicsRequest](2, 7, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.DeleteTopicsRequest](1, 6, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.CreatePartitionsRequest](0, 3, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.ElectLeadersRequest](0, 2, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.AlterPartitionAssignmentsRequest](0, 1, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.ListPartitionReassignmentsRequest](0, 0, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.UnregisterBrokerRequest](0, 0, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.UpdateFeaturesRequest](0, 2, b.controller).Needs(api.Open).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.AddRaftVoterRequest](0, 1, b.controller).Needs(api.Open).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.RemoveRaftVoterRequest](0, 0, b.controller).Needs(api.Open).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.UnregisterControllerRequest](0, 0, b.controller).Needs(api.Open),
		api.Forwarded[*kmsg.DescribeQuorumRequest](0, 2, b.controller).Needs(api.Open).MaxFrame(64 << 10),

		api.OwnRoute(restore.CopyImage, b.copyImage).Needs(api.Open),
		api.OwnRoute(wire.WakeFetch, b.wakeFetch).Needs(api.Open),
		api.OwnRoute(wire.ReadVerified, b.readVerified).Needs(api.Open).MaxFrame(repairRequestBytes),
		api.OwnRoute(wire.AbandonDamage, b.abandonDamage).Needs(api.Open).MaxFrame(repairRequestBytes),
		api.OwnRoute(wire.VoterStatus, b.voterStatus).Needs(api.Open),
		api.OwnRoute(health.Describe, b.describeHealth).Needs(api.Open),
	}
}
