//go:build interop

package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var (
	absentID     = [16]byte{0xab, 15: 1}
	invalidNames = []string{"", ".", "a b", "é", strings.Repeat("x", 250)}
)

// metadataRequest asks for all topics if it names none.
func metadataRequest(version int16, names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: version}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func init() {
	scenario("Metadata", func(s session) {
		a, b := s.createTopic("a", [][]int32{{1, 2}, {2, 1}}), s.createTopic("b", [][]int32{{2}})
		for _, version := range s.versions(kmsg.Metadata) {
			ask(s.about("all"), metadataRequest(version))
			ask(s.about("empty"), &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}})
			ask(s.about("invalid"), metadataRequest(version, invalidNames...))
			names := []string{a.name, b.name, "a b"}
			if version >= 4 { // Earlier versions would create them.
				names = append(names, s.name("absent"), "__share_group_state", "__cluster_metadata")
			}
			for range 15 {
				req := &kmsg.MetadataRequest{
					Version: version, IncludeClusterAuthorizedOperations: pick(s, true, false), IncludeTopicAuthorizedOperations: pick(s, true, false),
				}
				req.Topics = some(s, 1, 3, func() kmsg.MetadataRequestTopic {
					if version >= 10 && s.rand.IntN(4) == 0 {
						return kmsg.MetadataRequestTopic{Topic: pick(s, nil, new(""), &b.name), TopicID: pick(s, a.id, b.id, absentID)}
					}
					return kmsg.MetadataRequestTopic{Topic: new(pick(s, names...))}
				})
				ask(s.on(pick[int32](s, 1, 2)), req)
			}
			if version >= 10 {
				ask(s.about("neither name nor ID"), &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{}}})
			}
		}
	})

	scenario("MetadataCreates", func(s session) {
		s = s.ignoring("Leader", "Replicas", "ISR")
		for base, version := range map[string]int16{"old": 1, "new": 12} {
			req := metadataRequest(version, s.name(base), "a b")
			req.AllowAutoTopicCreation = true
			ask(s.about("first use"), req)
			await(s, req, func(r *kmsg.MetadataResponse) bool {
				return len(r.Topics[0].Partitions)+len(r.Topics[1].Partitions) > 0
			})
		}
	})

	scenario("DescribeTopicPartitions", func(s session) {
		names := []string{
			s.createTopic("a", [][]int32{{1, 2}, {2, 1}, {1, 2}}).name, s.createTopic("c", [][]int32{{2}}).name,
			s.createTopic("e", [][]int32{{1}, {2}}).name, s.name("b"), s.name("z"), "a b",
		}
		for range 300 {
			req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: pick[int32](s, -1, 0, 1, 2, 3, 4, 6, 2000, 2000)}
			req.Topics = some(s, 0, 4, func() kmsg.DescribeTopicPartitionsRequestTopic {
				return kmsg.DescribeTopicPartitionsRequestTopic{Topic: pick(s, names...)}
			})
			if pick(s, true, false) {
				req.Cursor = &kmsg.DescribeTopicPartitionsRequestCursor{Topic: pick(s, names...), Partition: pick[int32](s, -1, 0, 0, 1, 2, 3, 7)}
			}
			ask(s, req)
		}
	})
}
