package decide

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// The values of ElectLeadersRequest.ElectionType (KIP-460).
const (
	preferredElection = 0
	uncleanElection   = 1
)

// maxExplainedRefusals is how many of a reply's error codes come with a message,
// which can be 70 times the size of the partition number that asks for it.
const maxExplainedRefusals = 10_000

// ElectLeaders holds the elections that an operator asks for. An unclean one
// waits for no reports, but makes use of those that there are.
func ElectLeaders(img *metadata.Image, req *kmsg.ElectLeadersRequest, reports Reports) (d Decision[*kmsg.ElectLeadersResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.ElectLeadersResponse)
	if req.Topics != nil && len(req.Topics) == 0 {
		return d
	}
	if req.ElectionType != preferredElection && req.ElectionType != uncleanElection {
		d.Reply.ErrorCode = kerr.InvalidRequest.Code
	}
	e := elections{img: img, kind: req.ElectionType, reports: reports, held: map[metadata.PartitionID]bool{}}
	if req.Topics == nil && d.Reply.ErrorCode == 0 {
		for t := range img.Topics() {
			d.Reply.Topics = append(d.Reply.Topics, e.holdAll(t))
		}
	}
	for _, asked := range req.Topics {
		result := kmsg.ElectLeadersResponseTopic{Topic: asked.Topic}
		for _, index := range asked.Partitions {
			result.Partitions = append(result.Partitions, e.result(index, e.holdNamed(asked.Topic, index)))
		}
		d.Reply.Topics = append(d.Reply.Topics, result)
	}
	d.Records = e.records
	return d
}

type elections struct {
	img       *metadata.Image
	kind      int8
	reports   Reports
	held      map[metadata.PartitionID]bool
	records   []metadata.Record
	explained int
}

// holdAll leaves out the partitions that needed no election, as Kafka does when
// a request names none.
func (e *elections) holdAll(t *metadata.Topic) kmsg.ElectLeadersResponseTopic {
	result := kmsg.ElectLeadersResponseTopic{Topic: t.Name}
	for index := range t.PartitionCount() {
		if err := e.hold(t, index); !errors.Is(err, kerr.ElectionNotNeeded) {
			result.Partitions = append(result.Partitions, e.result(index, err))
		}
	}
	return result
}

func (e *elections) holdNamed(topic string, index int32) error {
	t := e.img.Topic(topic)
	switch {
	case e.kind != preferredElection && e.kind != uncleanElection:
		return wire.Errorf(kerr.InvalidRequest, "Unknown election type %d", e.kind)
	case t == nil:
		return wire.Errorf(kerr.UnknownTopicOrPartition, "No such topic as %.300s", topic)
	case t.Partition(index) == nil:
		return wire.Errorf(kerr.UnknownTopicOrPartition, "No such partition as %s-%d", topic, index)
	}
	return e.hold(t, index)
}

func (e *elections) hold(t *metadata.Topic, index int32) error {
	id, p := metadata.PartitionID{Topic: t.ID, Index: index}, t.Partition(index)
	if e.held[id] {
		return nil
	}
	if p.Leader == p.Replicas[0] || e.kind == uncleanElection && p.Leader != metadata.NoBroker {
		return kerr.ElectionNotNeeded
	}
	c := changeOf(e.img, t, index)
	if e.kind == uncleanElection {
		leader := c.bestGuess(e.reports[id])
		if leader == metadata.NoBroker {
			return kerr.EligibleLeadersNotAvailable
		}
		c.restartFrom(leader)
	} else if !c.electPreferred() {
		return kerr.PreferredLeaderNotAvailable
	}
	e.held[id] = true
	e.records = append(e.records, c.record())
	return nil
}

func (e *elections) result(index int32, err error) kmsg.ElectLeadersResponseTopicPartition {
	result := kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: wire.Code(err)}
	if err != nil && e.explained < maxExplainedRefusals {
		e.explained++
		result.ErrorMessage = wire.Message(err)
	}
	return result
}
