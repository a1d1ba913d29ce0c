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
		api.Parked(3, 13, b.produce).AdvertisedFrom(0),
		api.Parked(4, 18, b.fetch),
		api.Blocking(1, 11, b.listOffsets),
		api.Quick(2, 4, b.offsetForLeaderEpoch),
		api.Blocking(0, 5, b.initProducerID),
		api.Blocking(0, 2, b.deleteRecords),
		api.Parked(1, 2, b.writeTxnMarkers),
		api.Blocking(0, 0, b.describeProducers),

		api.Blocking(0, 13, b.metadata),
		api.Quick(0, 0, b.describeTopicPartitions),
		api.Quick(0, 2, b.describeCluster),
		api.Blocking(1, 4, b.describeConfigs),
		api.Blocking(0, 2, b.alterConfigs),
		api.Blocking(0, 1, b.incrementalAlterConfigs),
		api.Blocking(0, 1, b.listConfigResources),
		api.Blocking(1, 5, b.describeLogDirs),
		api.Blocking(1, 2, b.alterReplicaLogDirs),

		api.Blocking(0, 6, b.findCoordinator).MaxFrame(groupListBytes),
		api.Parked(0, 9, b.joinGroup),
		api.Parked(0, 5, coordinated(b.groups.Sync)),
		api.Parked(0, 4, coordinated(b.groups.Heartbeat)),
		api.Parked(0, 5, coordinated(b.groups.Leave)).MaxFrame(groupListBytes),
		api.Parked(2, 10, coordinated(b.groups.Commit)),
		api.Parked(0, 6, inTurn(b.groups.CommitInTransaction)),
		api.Parked(1, 10, inTurn(b.groups.Fetch)).MaxFrame(groupListBytes),
		api.Parked(0, 0, inTurn(b.groups.DeleteOffsets)).MaxFrame(groupListBytes),
		api.Parked(0, 5, inTurn(b.groups.List)),
		api.Parked(0, 6, b.describeGroups).MaxFrame(groupListBytes),
		api.Parked(0, 3, b.deleteGroups).MaxFrame(groupListBytes),
		api.Parked(0, 1, b.consumerGroupHeartbeat).MaxFrame(groupListBytes),
		api.Parked(0, 1, b.consumerGroupDescribe).MaxFrame(groupListBytes),

		api.Parked(0, 5, coordinated(b.transactions.AddPartitions)).MaxFrame(groupListBytes),
		api.Parked(0, 4, b.addOffsetsToTxn),
		api.Parked(0, 5, coordinated(b.transactions.End)),
		api.Blocking(0, 0, b.describeTransactions).MaxFrame(groupListBytes),
		api.Blocking(0, 2, b.listTransactions),

		api.Forwarded[*kmsg.CreateTopicsRequest](2, 7, b.controller),
		api.Forwarded[*kmsg.DeleteTopicsRequest](1, 6, b.controller),
		api.Forwarded[*kmsg.CreatePartitionsRequest](0, 3, b.controller),
		api.Forwarded[*kmsg.ElectLeadersRequest](0, 2, b.controller),
		api.Forwarded[*kmsg.AlterPartitionAssignmentsRequest](0, 1, b.controller),
		api.Forwarded[*kmsg.ListPartitionReassignmentsRequest](0, 0, b.controller),
		api.Forwarded[*kmsg.UnregisterBrokerRequest](0, 0, b.controller),
		api.Forwarded[*kmsg.UpdateFeaturesRequest](0, 2, b.controller).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.AddRaftVoterRequest](0, 1, b.controller).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.RemoveRaftVoterRequest](0, 0, b.controller).MaxFrame(64 << 10),
		api.Forwarded[*kmsg.UnregisterControllerRequest](0, 0, b.controller),
		api.Forwarded[*kmsg.DescribeQuorumRequest](0, 2, b.controller).MaxFrame(64 << 10),

		api.OwnRoute(restore.CopyImage, b.copyImage),
		api.OwnRoute(wire.WakeFetch, b.wakeFetch),
		api.OwnRoute(wire.ReadVerified, b.readVerified).MaxFrame(repairRequestBytes),
		api.OwnRoute(wire.AbandonDamage, b.abandonDamage).MaxFrame(repairRequestBytes),
		api.OwnRoute(wire.VoterStatus, b.voterStatus),
		api.OwnRoute(health.Describe, b.describeHealth),
	}
}
