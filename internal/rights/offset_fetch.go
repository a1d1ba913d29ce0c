package rights

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// OffsetFetch needs DESCRIBE on each group and topic. A request for all of a group's topics is shown those that may be described.
func OffsetFetch(image Images) api.Rule {
	return api.Check(func(c *api.Call, req *kmsg.OffsetFetchRequest) error {
		if req.Version < 8 {
			return fetchOfOneGroup(c, req)
		}
		api.Withhold(c, req, &req.Groups, func(g *kmsg.OffsetFetchRequestGroup) error { return c.Need(describe, group(g.Group)) })
		refused := map[string][]kmsg.OffsetFetchResponseGroupTopic{}
		for i := range req.Groups {
			g := &req.Groups[i]
			g.Topics = slices.DeleteFunc(g.Topics, func(t kmsg.OffsetFetchRequestGroupTopic) bool {
				err := NeedTopic(c, image(), describe, req.Version >= 10, t.Topic, t.TopicID)
				if err != nil {
					refused[g.Group] = append(refused[g.Group], refuseOffsets(t, err))
				}
				return err != nil
			})
		}
		api.Amend(c, func(resp *kmsg.OffsetFetchResponse) {
			for i := range resp.Groups {
				if g := &resp.Groups[i]; g.ErrorCode == 0 {
					// Only a topic that was asked for by its ID lacks its name, and that has been judged.
					hidden := func(t kmsg.OffsetFetchResponseGroupTopic) bool {
						return t.Topic != "" && !c.May(describe, Topic(t.Topic))
					}
					g.Topics = append(slices.DeleteFunc(g.Topics, hidden), refused[g.Group]...)
				}
			}
		})
		return nil
	})
}

func fetchOfOneGroup(c *api.Call, req *kmsg.OffsetFetchRequest) error {
	if err := c.Need(describe, group(req.Group)); err != nil {
		return err
	}
	if req.Topics == nil {
		api.Amend(c, func(resp *kmsg.OffsetFetchResponse) {
			resp.Topics = slices.DeleteFunc(resp.Topics, func(t kmsg.OffsetFetchResponseTopic) bool { return !c.May(describe, Topic(t.Topic)) })
		})
	}
	api.Withhold(c, req, &req.Topics, func(t *kmsg.OffsetFetchRequestTopic) error { return c.Need(describe, Topic(t.Topic)) })
	return nil
}

func refuseOffsets(t kmsg.OffsetFetchRequestGroupTopic, err error) kmsg.OffsetFetchResponseGroupTopic {
	refusal := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
	partition := kmsg.OffsetFetchResponseGroupTopicPartition{Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: wire.Code(err)}
	for _, partition.Partition = range t.Partitions {
		refusal.Partitions = append(refusal.Partitions, partition)
	}
	return refusal
}
