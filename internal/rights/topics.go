package rights

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// NeedCreate is Call.Need for a new topic, which takes CREATE on the cluster or on the topic.
func NeedCreate(c *api.Call, topic string) error {
	if c.May(create, api.Cluster) {
		return nil
	}
	return c.Need(create, Topic(topic))
}

// CreateTopics needs what NeedCreate does, and shows a new topic's settings only with DESCRIBE_CONFIGS on it.
var CreateTopics = api.Audited(api.Check(func(c *api.Call, req *kmsg.CreateTopicsRequest) error {
	api.Withhold(c, req, &req.Topics, func(t *kmsg.CreateTopicsRequestTopic) error { return NeedCreate(c, t.Topic) })
	api.Amend(c, func(resp *kmsg.CreateTopicsResponse) {
		for i := range resp.Topics {
			if t := &resp.Topics[i]; t.ErrorCode == 0 && !c.May(describeConfigs, Topic(t.Topic)) {
				t.ConfigErrorCode, t.NumPartitions, t.ReplicationFactor = kerr.TopicAuthorizationFailed.Code, -1, -1
				t.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
			}
		}
	})
	return nil
}), func(req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse, note api.Note) {
	if req.ValidateOnly {
		return
	}
	for _, t := range resp.Topics {
		note(t.ErrorCode, "topic", t.Topic, "partitions", t.NumPartitions, "replicas", t.ReplicationFactor)
	}
})

// CreatePartitions needs ALTER on each topic.
var CreatePartitions = api.Audited(api.Check(func(c *api.Call, req *kmsg.CreatePartitionsRequest) error {
	api.Withhold(c, req, &req.Topics, func(t *kmsg.CreatePartitionsRequestTopic) error { return c.Need(alter, Topic(t.Topic)) })
	return nil
}), func(req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse, note api.Note) {
	if req.ValidateOnly {
		return
	}
	counts := map[string]int32{}
	for _, t := range req.Topics {
		counts[t.Topic] = t.Count
	}
	for _, t := range resp.Topics {
		note(t.ErrorCode, "topic", t.Topic, "partitions", counts[t.Topic])
	}
})

// DeleteTopics needs DELETE on the cluster, or on each topic.
func DeleteTopics(image Images) api.Rule {
	return api.Audited(api.Check(func(c *api.Call, req *kmsg.DeleteTopicsRequest) error {
		if img := image(); !c.May(remove, api.Cluster) {
			if req.Version < 6 {
				api.Withhold(c, req, &req.TopicNames, func(name *string) error { return needDeleteByName(c, img, *name) })
			} else {
				api.Withhold(c, req, &req.Topics, func(t *kmsg.DeleteTopicsRequestTopic) error { return needDelete(c, img, t) })
			}
		}
		return nil
	}), func(_ *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse, note api.Note) {
		for _, t := range resp.Topics {
			note(t.ErrorCode, "topic", text(t.Topic), "id", metadata.UUID(t.TopicID))
		}
	})
}

func needDeleteByName(c *api.Call, img *metadata.Image, name string) error {
	switch describable := c.May(describe, Topic(name)); {
	case describable && img.Topic(name) == nil:
		return kerr.UnknownTopicOrPartition
	case !describable && c.May(remove, Topic(name)):
		return c.Need(describe, Topic(name))
	}
	return c.Need(remove, Topic(name))
}

// needDelete gives a refused topic its name, if the caller may know that.
func needDelete(c *api.Call, img *metadata.Image, t *kmsg.DeleteTopicsRequestTopic) error {
	switch hasID := t.TopicID != [16]byte{}; {
	case hasID == (t.Topic != nil):
		return wire.Errorf(kerr.InvalidRequest, "a topic must have either a name or an ID")
	case !hasID:
		return needDeleteByName(c, img, *t.Topic)
	}
	topic := img.TopicByID(t.TopicID)
	if topic == nil {
		return kerr.UnknownTopicID
	}
	err := c.Need(remove, Topic(topic.Name))
	if err != nil && c.May(describe, Topic(topic.Name)) {
		t.Topic = new(topic.Name)
	}
	return err
}

func text(nullable *string) string {
	if nullable == nil {
		return ""
	}
	return *nullable
}
