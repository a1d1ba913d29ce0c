//go:build interop

package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func init() {
	scenario("ApiVersions", func(s session) {
		clusterID := ask(s, metadataRequest(12)).(*kmsg.MetadataResponse).ClusterID
		for _, node := range []int32{1, controller} {
			s := s.on(node).about(fmt.Sprint("node ", node))
			for _, version := range append(slices.Clone(s.versions(kmsg.ApiVersions)), 99) {
				for _, name := range []string{"client-1.x", "", "a b", "-a"} {
					ask(s, &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: name, ClientSoftwareVersion: "1", NodeID: -1})
				}
			}
			for _, cluster := range []*string{nil, clusterID, new("other")} {
				for _, id := range []int32{-1, node, absentBroker} {
					ask(s, &kmsg.ApiVersionsRequest{Version: 5, ClientSoftwareName: "a", ClientSoftwareVersion: "1", ClusterID: cluster, NodeID: id})
				}
			}
		}
	})

	scenario("UnservedVersions", func(s session) {
		for key, versions := range s.run.advertised {
			for _, version := range []int16{versions[0] - 1, versions[len(versions)-1] + 1} {
				if req := key.Request(); version >= 0 && key != kmsg.Produce {
					req.SetVersion(version)
					ask(s, req)
				}
			}
		}
	})

	scenario("DescribeCluster", func(s session) {
		for _, version := range s.versions(kmsg.DescribeCluster) {
			for _, node := range []int32{1, 2, controller} {
				for endpoints := range int8(4) {
					for _, include := range []bool{false, true} {
						ask(s.on(node).about(fmt.Sprint("node ", node)), &kmsg.DescribeClusterRequest{
							Version: version, EndpointType: endpoints, IncludeClusterAuthorizedOperations: include, IncludeFencedBrokers: include,
						})
					}
				}
			}
		}
	})

	scenario("DescribeQuorum", func(s session) {
		// The logs hold different records, and each directory has a random ID.
		s = s.ignoring("LeaderEpoch", "HighWatermark", "LogEndOffset", "ReplicaDirectoryID")
		log := func(name string, partitions ...int32) kmsg.DescribeQuorumRequestTopic {
			asked := kmsg.DescribeQuorumRequestTopic{Topic: name}
			for _, index := range partitions {
				asked.Partitions = append(asked.Partitions, kmsg.DescribeQuorumRequestTopicPartition{Partition: index})
			}
			return asked
		}
		const name = "__cluster_metadata"
		for _, version := range s.versions(kmsg.DescribeQuorum) {
			for what, topics := range map[string][]kmsg.DescribeQuorumRequestTopic{
				"the log": {log(name, 0)}, "nothing": nil, "no partition": {log(name)}, "other partition": {log(name, 1)},
				"other topic": {log("other", 0)}, "two partitions": {log(name, 0, 1)}, "two topics": {log(name, 0), log("other", 0)},
			} {
				for _, node := range []int32{1, controller} {
					ask(s.on(node).about(what), &kmsg.DescribeQuorumRequest{Version: version, Topics: topics})
				}
			}
		}
	})
}
