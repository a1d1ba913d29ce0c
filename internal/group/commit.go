package group

import (
	"cmp"
	"slices"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// offsetRecordBytes is the most that an offset's record takes besides its three strings.
const offsetRecordBytes = 80

// A commit is one OffsetCommit on its way. The parts of resp match those of req, and a
// partition without an error code is one that has not been refused.
type commit struct {
	caller  Caller
	req     *kmsg.OffsetCommitRequest
	resp    kmsg.OffsetCommitResponse
	refusal error

	// Room for the commonest request, which has one topic.
	oneTopic [1]kmsg.OffsetCommitResponseTopic
}

// Commit serves OffsetCommit.
func (s *Service) Commit(caller Caller, req *kmsg.OffsetCommitRequest) {
	c := &commit{caller: caller, req: req}
	var refusal error
	err := s.do(req.Group, func(m *machine, step *coordinator.Step, g *group) {
		known := c.resolve(step.Image)
		if known == 0 {
			step.ReplyAfter(0, c.answer)
			return
		}
		step.Records = slices.Grow(step.Records, known)
		m.changeOffsets(step, g, func() { refusal = c.apply(m, step, g) })
		after := g.membersEnd
		if c.refusal = refusal; refusal == nil {
			after = max(after, g.offsetsEnd)
		}
		step.ReplyAfter(after, c.answer)
	})
	if err != nil {
		c.resolve(s.image.Load())
		c.answer(err)
	}
	s.explain(kmsg.OffsetCommit, req.Group, refusal)
}

func findTopic(img *metadata.Image, byID bool, name string, id metadata.UUID) *metadata.Topic {
	if byID {
		return img.TopicByID(id)
	}
	return img.Topic(name)
}

func (c *commit) topic(img *metadata.Image, i int) *metadata.Topic {
	return findTopic(img, c.req.Version >= 10, c.req.Topics[i].Topic, c.req.Topics[i].TopicID)
}

// resolve lays out the reply, refuses the partitions that do not exist and counts the rest.
func (c *commit) resolve(img *metadata.Image) (known int) {
	c.resp.Topics = c.oneTopic[:0]
	for i := range c.req.Topics {
		asked, topic := &c.req.Topics[i], c.topic(img, i)
		results := make([]kmsg.OffsetCommitResponseTopicPartition, len(asked.Partitions))
		for j := range results {
			result := &results[j]
			switch result.Partition = asked.Partitions[j].Partition; {
			case topic == nil && c.req.Version >= 10:
				result.ErrorCode = kerr.UnknownTopicID.Code
			case topic == nil || topic.Partition(result.Partition) == nil:
				result.ErrorCode = kerr.UnknownTopicOrPartition.Code
			default:
				known++
			}
		}
		c.resp.Topics = append(c.resp.Topics, kmsg.OffsetCommitResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: results})
	}
	return known
}

// each yields the partitions that have not been refused.
func (c *commit) each(img *metadata.Image, f func(topic *metadata.Topic, asked *kmsg.OffsetCommitRequestTopicPartition, code *int16)) {
	for i := range c.req.Topics {
		topic, results := c.topic(img, i), c.resp.Topics[i].Partitions
		for j := range results {
			if results[j].ErrorCode == 0 {
				f(topic, &c.req.Topics[i].Partitions[j], &results[j].ErrorCode)
			}
		}
	}
}

// apply stores the offsets, or returns an error and stores none.
func (c *commit) apply(m *machine, step *coordinator.Step, g *group) error {
	limit := config.OffsetMetadataMaxBytes.Get(step.Config)
	size, err := c.check(m, step, g, limit, false)
	if err == nil {
		c.write(step, g, make([]byte, 0, size), limit, g.putOffset)
	}
	return err
}

// check fences the commit, and returns the most that its records can take.
func (c *commit) check(m *machine, step *coordinator.Step, g *group, limit int, transactional bool) (size int, err error) {
	req := c.req
	switch {
	case m.holds(g) || req.Generation < 0:
	case req.Version >= 9:
		return 0, kerr.GroupIDNotFound
	default:
		return 0, kerr.IllegalGeneration
	}
	owns, err := g.members.CheckCommit(step, member.Committer{
		MemberID: req.MemberID, InstanceID: req.InstanceID, Generation: req.Generation, Version: req.Version, Transactional: transactional,
	})
	if err = cmp.Or(err, step.Stalled); err != nil {
		return 0, err
	}
	c.each(step.Image, func(topic *metadata.Topic, asked *kmsg.OffsetCommitRequestTopicPartition, _ *int16) {
		if note := text(asked.Metadata); fits(note, limit) {
			size += offsetRecordBytes + len(g.id) + len(topic.Name) + len(note)
			if owns != nil && err == nil {
				err = owns(topic.ID, asked.Partition)
			}
		}
	})
	return size, cmp.Or(err, checkRecordBytes(step, size, kerr.InvalidCommitOffsetSize))
}

// checkRecordBytes bounds what one request writes. Each record repeats the group's ID,
// so that can be far more than the request's own size.
func checkRecordBytes(step *coordinator.Step, size int, code *kerr.Error) error {
	// Most are too small to be worth looking up the limit for.
	if size > 64<<10 && size > member.MaxBytes(step) {
		return wire.Errorf(code, "the request's records would have %d bytes; the limit is %d", size, member.MaxBytes(step))
	}
	return nil
}

// write cuts all the records from buffer, and gives each offset to put.
func (c *commit) write(step *coordinator.Step, g *group, buffer []byte, limit int, put func(topicPartition, committed)) {
	value := committed{at: step.Now.UnixMilli(), expires: noExpiry}
	if c.req.Version <= 4 && c.req.RetentionTimeMillis != -1 {
		value.expires = value.at + min(max(c.req.RetentionTimeMillis, 0), 1<<62)
	}
	c.each(step.Image, func(topic *metadata.Topic, asked *kmsg.OffsetCommitRequestTopicPartition, code *int16) {
		if value.metadata = text(asked.Metadata); !fits(value.metadata, limit) {
			*code = kerr.OffsetMetadataTooLarge.Code
			return
		}
		value.offset, value.leaderEpoch, value.topicID = asked.Offset, asked.LeaderEpoch, topic.ID
		put(topicPartition{topic.Name, asked.Partition}, value)
		key := appendOffsetKey(buffer, g.id, topic.Name, asked.Partition)
		encoded := value.appendValue(key[len(key):])
		step.Write(key, encoded)
		buffer = encoded[len(encoded):]
	})
}

func (c *commit) answer(lost error) {
	if code := wire.Code(cmp.Or(lost, c.refusal)); code != 0 {
		for _, topic := range c.resp.Topics {
			for i := range topic.Partitions {
				topic.Partitions[i].ErrorCode = cmp.Or(topic.Partitions[i].ErrorCode, code)
			}
		}
	}
	c.caller.Reply(&c.resp)
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// fits counts UTF-16 units, as Kafka does for offset.metadata.max.bytes.
func fits(note string, limit int) bool {
	if len(note) > member.MaxTextBytes {
		return false
	}
	return len(note) <= limit || len(utf16.Encode([]rune(note))) <= limit
}
