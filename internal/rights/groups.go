package rights

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
)

// The requests of a classic group's members need READ on the group.
var (
	JoinGroup  = api.Check(func(c *api.Call, req *kmsg.JoinGroupRequest) error { return c.Need(read, group(req.Group)) })
	SyncGroup  = api.Check(func(c *api.Call, req *kmsg.SyncGroupRequest) error { return c.Need(read, group(req.Group)) })
	Heartbeat  = api.Check(func(c *api.Call, req *kmsg.HeartbeatRequest) error { return c.Need(read, group(req.Group)) })
	LeaveGroup = api.Check(func(c *api.Call, req *kmsg.LeaveGroupRequest) error { return c.Need(read, group(req.Group)) })
)

// ConsumerGroupHeartbeat needs READ on the group, and DESCRIBE on each topic that it names. The
// coordinator keeps the topics that an expression matches to those that may be described.
var ConsumerGroupHeartbeat = api.Check(func(c *api.Call, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	err := c.Need(read, group(req.Group))
	for i := 0; err == nil && i < len(req.SubscribedTopicNames); i++ {
		err = c.Need(describe, Topic(req.SubscribedTopicNames[i]))
	}
	return err
})

// FindCoordinator needs DESCRIBE on each group or transactional ID. The handler refuses other types of key.
var FindCoordinator = api.Check(func(c *api.Call, req *kmsg.FindCoordinatorRequest) error {
	resource := group
	if req.CoordinatorType == 1 {
		resource = transaction
	} else if req.CoordinatorType != 0 {
		return nil
	}
	if req.Version < 4 {
		return c.Need(describe, resource(req.CoordinatorKey))
	}
	api.Withhold(c, req, &req.CoordinatorKeys, func(key *string) error { return c.Need(describe, resource(*key)) })
	return nil
})

// ListGroups shows all groups with DESCRIBE on the cluster, and otherwise those that may be described.
var ListGroups = api.Check(func(c *api.Call, _ *kmsg.ListGroupsRequest) error {
	if !c.May(describe, api.Cluster) {
		api.Amend(c, func(resp *kmsg.ListGroupsResponse) {
			resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !c.May(describe, group(g.Group)) })
		})
	}
	return nil
})

// DescribeGroups needs DESCRIBE on each group. The coordinator refuses a consumer group that holds hidden topics.
var DescribeGroups = api.Check(func(c *api.Call, req *kmsg.DescribeGroupsRequest) error {
	api.Withhold(c, req, &req.Groups, func(id *string) error { return c.Need(describe, group(*id)) })
	api.Amend(c, func(resp *kmsg.DescribeGroupsResponse) {
		for i := range resp.Groups {
			if g := &resp.Groups[i]; req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
				g.AuthorizedOperations = Operations(c, group(g.Group))
			}
		}
	})
	return nil
})

// ConsumerGroupDescribe is like DescribeGroups.
var ConsumerGroupDescribe = api.Check(func(c *api.Call, req *kmsg.ConsumerGroupDescribeRequest) error {
	api.Withhold(c, req, &req.Groups, func(id *string) error { return c.Need(describe, group(*id)) })
	api.Amend(c, func(resp *kmsg.ConsumerGroupDescribeResponse) {
		for i := range resp.Groups {
			if g := &resp.Groups[i]; req.IncludeAuthorizedOperations && g.ErrorCode == 0 {
				g.AuthorizedOperations = Operations(c, group(g.Group))
			}
		}
	})
	return nil
})

// DeleteGroups needs DELETE on each group.
var DeleteGroups = api.Audited(api.Check(func(c *api.Call, req *kmsg.DeleteGroupsRequest) error {
	api.Withhold(c, req, &req.Groups, func(id *string) error { return c.Need(remove, group(*id)) })
	return nil
}), func(_ *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse, note api.Note) {
	for _, g := range resp.Groups {
		note(g.ErrorCode, "group", g.Group)
	}
})

// OffsetCommit needs READ on the group and on each topic.
func OffsetCommit(image Images) api.Rule {
	return api.Check(func(c *api.Call, req *kmsg.OffsetCommitRequest) error {
		if err := c.Need(read, group(req.Group)); err != nil {
			return err
		}
		api.Withhold(c, req, &req.Topics, func(t *kmsg.OffsetCommitRequestTopic) error {
			return NeedTopic(c, image(), read, req.Version >= 10, t.Topic, t.TopicID)
		})
		return nil
	})
}

// OffsetDelete needs DELETE on the group, and READ on each topic.
var OffsetDelete = api.Audited(api.Check(func(c *api.Call, req *kmsg.OffsetDeleteRequest) error {
	if err := c.Need(remove, group(req.Group)); err != nil {
		return err
	}
	api.Withhold(c, req, &req.Topics, func(t *kmsg.OffsetDeleteRequestTopic) error { return c.Need(read, Topic(t.Topic)) })
	return nil
}), func(req *kmsg.OffsetDeleteRequest, resp *kmsg.OffsetDeleteResponse, note api.Note) {
	if resp.ErrorCode != 0 {
		note(resp.ErrorCode, "group", req.Group)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			note(p.ErrorCode, "group", req.Group, "topic", t.Topic, "partition", p.Partition)
		}
	}
})
