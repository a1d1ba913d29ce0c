package rights

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
)

var (
	// Describe needs DESCRIBE on the cluster.
	Describe = api.OnCluster(describe)
	// DescribeControllers needs ALTER on the cluster, which is what Kafka asks for DescribeCluster on a controller.
	DescribeControllers = api.OnCluster(alter)
)

// altering needs ALTER on the cluster.
func altering[R kmsg.Request, A kmsg.Response](tell func(R, A, api.Note)) api.Rule {
	return api.Audited(api.OnCluster(alter), tell)
}

// ElectLeaders needs ALTER on the cluster.
var ElectLeaders = altering(func(req *kmsg.ElectLeadersRequest, resp *kmsg.ElectLeadersResponse, note api.Note) {
	unclean := req.ElectionType != 0
	if len(resp.Topics) == 0 {
		note(resp.ErrorCode, "unclean", unclean)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			note(p.ErrorCode, "topic", t.Topic, "partition", p.Partition, "unclean", unclean)
		}
	}
})

type partition struct {
	topic string
	index int32
}

// Reassign is the rule of AlterPartitionReassignments, which needs ALTER on the cluster.
var Reassign = altering(func(req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse, note api.Note) {
	codes := map[partition]int16{}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			codes[partition{t.Topic, p.Partition}] = p.ErrorCode
		}
	}
	for _, t := range req.Topics {
		for _, p := range t.Partitions {
			note(cmp.Or(resp.ErrorCode, codes[partition{t.Topic, p.Partition}]), "topic", t.Topic, "partition", p.Partition, "replicas", p.Replicas)
		}
	}
})

// AlterReplicaLogDirs needs ALTER on the cluster.
var AlterReplicaLogDirs = altering(func(req *kmsg.AlterReplicaLogDirsRequest, resp *kmsg.AlterReplicaLogDirsResponse, note api.Note) {
	dirs := map[partition]string{}
	for _, dir := range req.Dirs {
		for _, t := range dir.Topics {
			for _, index := range t.Partitions {
				dirs[partition{t.Topic, index}] = dir.Dir
			}
		}
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			note(p.ErrorCode, "topic", t.Topic, "partition", p.Partition, "dir", dirs[partition{t.Topic, p.Partition}])
		}
	}
})

// UpdateFeatures needs ALTER on the cluster.
var UpdateFeatures = altering(func(req *kmsg.UpdateFeaturesRequest, resp *kmsg.UpdateFeaturesResponse, note api.Note) {
	if req.ValidateOnly {
		return
	}
	codes := map[string]int16{}
	for _, result := range resp.Results {
		codes[result.Feature] = result.ErrorCode
	}
	for _, update := range req.FeatureUpdates {
		note(cmp.Or(resp.ErrorCode, codes[update.Feature]), "feature", update.Feature, "level", update.MaxVersionLevel)
	}
})

// Changes of the cluster's members need ALTER on it.
var (
	UnregisterBroker = altering(func(req *kmsg.UnregisterBrokerRequest, resp *kmsg.UnregisterBrokerResponse, note api.Note) {
		note(resp.ErrorCode, "node", req.BrokerID)
	})
	UnregisterController = altering(func(req *kmsg.UnregisterControllerRequest, resp *kmsg.UnregisterControllerResponse, note api.Note) {
		note(resp.ErrorCode, "node", req.ControllerID)
	})
	AddRaftVoter = altering(func(req *kmsg.AddRaftVoterRequest, resp *kmsg.AddRaftVoterResponse, note api.Note) {
		note(resp.ErrorCode, "node", req.VoterID, "directory", metadata.UUID(req.VoterDirectoryID))
	})
	RemoveRaftVoter = altering(func(req *kmsg.RemoveRaftVoterRequest, resp *kmsg.RemoveRaftVoterResponse, note api.Note) {
		note(resp.ErrorCode, "node", req.VoterID, "directory", metadata.UUID(req.VoterDirectoryID))
	})
)
