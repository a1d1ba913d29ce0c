//go:build interop

package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// distinct draws up to three of the choices, none twice.
func distinct[T any](s session, choices ...T) []T {
	drawn := slices.Clone(choices)
	s.rand.Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	return drawn[:1+s.rand.IntN(min(3, len(drawn)))]
}

func drawPartitions(s session) []int32 { return distinct[int32](s, 0, 1, 2, 3, -1) }

func drawCommit(s session, group string, topics []topic) *kmsg.OffsetCommitRequest {
	req := &kmsg.OffsetCommitRequest{
		Version: s.anyVersion(kmsg.OffsetCommit), Group: group, Generation: pick[int32](s, -1, -1, -1, -1, -5, 0), MemberID: pick(s, "", "", "nobody"),
		RetentionTimeMillis: pick[int64](s, -1, -1, 86_400_000),
	}
	for _, t := range distinct(s, topics...) {
		asked := kmsg.OffsetCommitRequestTopic{Topic: t.name, TopicID: t.id}
		for _, index := range drawPartitions(s) {
			asked.Partitions = append(asked.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: index, Offset: pick(s, s.rand.Int64(), 0, -1, -7), LeaderEpoch: pick[int32](s, -1, 0, 9, -2),
				Metadata: pick(s, nil, new(""), new("note"), new(strings.Repeat("é", 4096)), new(strings.Repeat("x", 4097))),
			})
		}
		req.Topics = append(req.Topics, asked)
	}
	return req
}

func drawOffsetFetch(s session, groups []string, topics []topic) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Version: s.anyVersion(kmsg.OffsetFetch), RequireStable: pick(s, true, false)}
	for _, group := range distinct(s, groups...) {
		asked := kmsg.OffsetFetchRequestGroup{Group: group, MemberID: pick(s, nil, new("nobody")), MemberEpoch: pick[int32](s, -1, 3)}
		req.Group, req.Topics = group, nil
		if req.Version == 1 || s.rand.IntN(3) > 0 {
			asked.Topics, req.Topics = []kmsg.OffsetFetchRequestGroupTopic{}, []kmsg.OffsetFetchRequestTopic{}
			for _, t := range distinct(s, topics...)[s.rand.IntN(2):] {
				partitions := drawPartitions(s)
				asked.Topics = append(asked.Topics, kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: partitions})
				req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: t.name, Partitions: partitions})
			}
		}
		req.Groups = append(req.Groups, asked)
	}
	return req
}

func drawOffsetDelete(s session, group string, topics []topic) *kmsg.OffsetDeleteRequest {
	req := &kmsg.OffsetDeleteRequest{Group: group}
	for _, t := range distinct(s, topics...) {
		asked := kmsg.OffsetDeleteRequestTopic{Topic: t.name}
		for _, index := range drawPartitions(s) {
			asked.Partitions = append(asked.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: index})
		}
		req.Topics = append(req.Topics, asked)
	}
	return req
}

func init() {
	scenario("CommittedOffsets", func(s session) {
		a, b := s.createTopic("a", [][]int32{{1}, {2}, {1}}), s.createTopic("b", [][]int32{{2}, {1}})
		topics := []topic{a, b, {s.name("absent"), absentID}}
		g, h, elsewhere := s.newGroup("g", a).group, s.newGroup("h", a).group, s.on(2).group("elsewhere")
		for range 200 {
			ask(s, drawCommit(s, pick(s, g, g, h, h, elsewhere), topics))
			ask(s, drawOffsetFetch(s, []string{g, h, elsewhere, s.group("absent")}, topics))
			if s.rand.IntN(4) == 0 {
				ask(s, drawOffsetDelete(s, pick(s, g, g, h, elsewhere, s.group("absent"), ""), topics))
			}
		}

		tool := classicMember{group: g, generation: -1}
		ask(s, tool.commitRequest(10, a))
		ask(s.about("repeated"), &kmsg.OffsetFetchRequest{Version: 7, Group: g, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: a.name, Partitions: []int32{0, 0}}}})
		ask(s, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: timeoutMillis, TopicNames: []string{a.name}})
		await(s.about("deleted topic"), &kmsg.OffsetFetchRequest{Version: 7, Group: g}, func(r *kmsg.OffsetFetchResponse) bool {
			return !slices.ContainsFunc(r.Topics, func(t kmsg.OffsetFetchResponseTopic) bool { return t.Topic == a.name })
		})
	})
}
