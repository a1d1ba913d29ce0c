package decide

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// CreatePartitions grows topics, with as many replicas as their first partition has.
func CreatePartitions(
	img *metadata.Image, cfg *config.Config, req *kmsg.CreatePartitionsRequest, quotas ...Quota,
) (d Decision[*kmsg.CreatePartitionsResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.CreatePartitionsResponse)
	topics, counts := distinct(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	var total int64
	for _, asked := range topics {
		if t := img.Topic(asked.Topic); t != nil {
			total += max(0, int64(asked.Count)-int64(t.PartitionCount()))
		}
	}
	excess := checkPartitionTotal(total, "additional partitions")

	pl, limits := newPlacer(img), policyOf(inForce(img, cfg))
	for _, asked := range topics {
		var records []metadata.Record
		err := excess
		if counts[asked.Topic] > 1 {
			err = errDuplicateTopic
		}
		if err == nil {
			records, err = grow(pl, limits, img.Topic(asked.Topic), &asked)
		}
		if err == nil {
			err = charge(quotas, int(asked.Count-img.Topic(asked.Topic).PartitionCount()))
		}
		if err == nil && !req.ValidateOnly {
			d.Records = append(d.Records, records...)
		}
		d.Reply.Topics = append(d.Reply.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: asked.Topic, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err),
		})
	}
	return d
}

func grow(pl *placer, limits policy, t *metadata.Topic, asked *kmsg.CreatePartitionsRequestTopic) ([]metadata.Record, error) {
	if t == nil {
		return nil, kerr.UnknownTopicOrPartition
	}
	has := t.PartitionCount()
	if asked.Count == has {
		return nil, wire.Errorf(kerr.InvalidPartitions, "Topic already has %d partition(s).", has)
	}
	if asked.Count < has {
		return nil, wire.Errorf(kerr.InvalidPartitions, "The topic %s currently has %d partition(s); %d would not be an increase.",
			t.Name, has, asked.Count)
	}
	if metadata.IsInternalTopic(t.Name) {
		return nil, wire.Errorf(kerr.InvalidPartitions,
			"%s must keep its %d partition(s): their number decides where each ID's state is found.", t.Name, has)
	}
	if err := limits.checkSize(t.Name, int(asked.Count)); err != nil {
		return nil, err
	}
	assignments, err := assignMore(pl, t, int(asked.Count-has), asked.Assignment)
	if err != nil {
		return nil, err
	}
	return pl.newPartitions(t.ID, has, assignments), nil
}

func assignMore(pl *placer, t *metadata.Topic, count int, asked []kmsg.CreatePartitionsRequestTopicAssignment) ([][]metadata.BrokerID, error) {
	factor := t.Partition(0).ReplicationFactor()
	if asked == nil {
		return pl.place(t, count, factor)
	}
	if len(asked) != count {
		return nil, wire.Errorf(kerr.InvalidReplicaAssignment,
			"Attempted to add %d additional partition(s), but only %d assignment(s) were specified.", count, len(asked))
	}
	assignments := make([][]metadata.BrokerID, count)
	for i, a := range asked {
		assignments[i] = convertIDs[metadata.BrokerID](a.Replicas)
	}
	return assignments, pl.accept(assignments, t.PartitionCount(), factor)
}
