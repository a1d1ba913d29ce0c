package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// topicRef is a topic as a DeleteTopics request names it.
type topicRef struct {
	name  string
	named bool
	id    metadata.UUID
}

// DeleteTopics deletes topics by name or ID. As in Kafka, a topic that is asked
// for twice, in either way, is refused and stays.
func DeleteTopics(img *metadata.Image, cfg *config.Config, req *kmsg.DeleteTopicsRequest, quotas ...Quota) (d Decision[*kmsg.DeleteTopicsResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.DeleteTopicsResponse)
	disabled := checkDeletionEnabled(inForce(img, cfg), req.Version)
	refs, counts := distinct(topicRefs(req), func(r topicRef) topicRef { return r })
	for _, ref := range refs {
		t, err := findDeletion(img, ref, counts)
		if disabled != nil {
			err = disabled
		}
		if err == nil {
			err = charge(quotas, int(t.PartitionCount()))
		}
		result := kmsg.DeleteTopicsResponseTopic{TopicID: ref.id, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
		if ref.named {
			result.Topic = &ref.name
		}
		if err == nil {
			result.Topic, result.TopicID = new(t.Name), t.ID
			d.Records = append(d.Records, metadata.DeleteTopic{ID: t.ID})
		}
		d.Reply.Topics = append(d.Reply.Topics, result)
	}
	return d
}

func checkDeletionEnabled(cfg *config.Config, version int16) error {
	if config.DeleteTopicEnable.Get(cfg) {
		return nil
	}
	code := kerr.TopicDeletionDisabled
	if version < 3 { // Clients that old do not know the code.
		code = kerr.InvalidRequest
	}
	return wire.Errorf(code, "Topic deletion is disabled: the controller has %s=false.", config.DeleteTopicEnable.Name)
}

func topicRefs(req *kmsg.DeleteTopicsRequest) []topicRef {
	var refs []topicRef
	for _, name := range req.TopicNames {
		refs = append(refs, topicRef{name: name, named: true})
	}
	for _, t := range req.Topics {
		ref := topicRef{id: t.TopicID}
		if t.Topic != nil {
			ref.name, ref.named = *t.Topic, true
		}
		refs = append(refs, ref)
	}
	return refs
}

func findDeletion(img *metadata.Image, ref topicRef, counts map[topicRef]int) (*metadata.Topic, error) {
	hasID := ref.id != metadata.UUID{}
	t, unknown := img.Topic(ref.name), kerr.UnknownTopicOrPartition
	if hasID {
		t, unknown = img.TopicByID(ref.id), kerr.UnknownTopicID
	}
	switch {
	case !ref.named && !hasID:
		return nil, wire.Errorf(kerr.InvalidRequest, "Neither topic name nor id were specified.")
	case ref.named && hasID:
		return nil, wire.Errorf(kerr.InvalidRequest, "You may not specify both topic name and topic id.")
	case counts[ref] > 1 && hasID:
		return nil, wire.Errorf(kerr.InvalidRequest, "Duplicate topic id.")
	case counts[ref] > 1:
		return nil, errDuplicateTopic
	case t == nil:
		return nil, unknown
	case counts[topicRef{id: t.ID}] > 0 && counts[topicRef{name: t.Name, named: true}] > 0:
		return nil, wire.Errorf(kerr.InvalidRequest, "The provided topic name maps to an ID that was already supplied.")
	}
	return t, nil
}
