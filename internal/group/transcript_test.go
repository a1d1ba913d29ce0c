package group

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/classic"
)

// results puts what has happened since the last call into words: the records, and then the replies.
func (s *script) results() (lines []string) {
	s.mu.Lock()
	replies := s.replies
	s.replies = nil
	s.mu.Unlock()
	for _, reply := range replies {
		if joined, ok := reply.resp.(*kmsg.JoinGroupResponse); ok {
			reply.to.id = joined.MemberID
			if joined.ErrorCode == 0 {
				reply.to.generation = joined.Generation
			}
		}
	}
	records := s.entries()
	for _, record := range records[s.shown:] {
		lines = append(lines, s.showEntry(record))
	}
	s.shown = len(records)
	for _, reply := range replies {
		lines = append(lines, strings.TrimSpace(reply.to.name+" <- "+s.showReply(reply.resp)))
	}
	return lines
}

// nameOf says "?" for an ID that no client has now.
func (s *script) nameOf(id string) string {
	for name, c := range s.clients {
		if c.id == id && id != "" {
			return name
		}
	}
	return "?"
}

func (s *script) showRecord(record coordinator.Record) string {
	if record.Key[1] == classic.KeyType {
		var key kmsg.GroupMetadataKey
		var value kmsg.GroupMetadataValue
		if err := decode(record, &key, &value); err != nil || record.Value == nil {
			return fmt.Sprintf("log: %s deleted%s", key.Group, showFault(err))
		}
		return fmt.Sprintf("log: %s generation %d %v", key.Group, value.Generation, each(value.Members, func(m kmsg.GroupMetadataValueMember) string {
			return s.nameOf(m.MemberID) + ":" + string(m.Assignment)
		}))
	}
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if err := decode(record, &key, &value); err != nil || record.Value == nil {
		return fmt.Sprintf("log: %s %s/%d deleted%s", key.Group, key.Topic, key.Partition, showFault(err))
	}
	return fmt.Sprintf("log: %s %s/%d:%d", key.Group, key.Topic, key.Partition, value.Offset)
}

func showFault(err error) string {
	if err != nil {
		return " (unreadable: " + err.Error() + ")"
	}
	return ""
}

func (s *script) showReply(resp kmsg.Response) string {
	switch resp := resp.(type) {
	case *kmsg.JoinGroupResponse:
		return "join " + outcome(resp.ErrorCode, func() string { return s.showJoined(resp) })
	case *kmsg.SyncGroupResponse:
		return "sync " + outcome(resp.ErrorCode, func() string { return fmt.Sprintf("%q", resp.MemberAssignment) })
	case *kmsg.HeartbeatResponse:
		return codeName(resp.ErrorCode)
	case *kmsg.LeaveGroupResponse:
		return outcome(resp.ErrorCode, func() string { return codeName(resp.Members[0].ErrorCode) })
	case *kmsg.OffsetCommitResponse:
		return strings.Join(each(resp.Topics, func(t kmsg.OffsetCommitResponseTopic) string { return codeName(t.Partitions[0].ErrorCode) }), " ")
	case *kmsg.TxnOffsetCommitResponse:
		return strings.Join(each(resp.Topics, func(t kmsg.TxnOffsetCommitResponseTopic) string { return codeName(t.Partitions[0].ErrorCode) }), " ")
	case *kmsg.EndTxnResponse:
		return codeName(resp.ErrorCode)
	case *kmsg.OffsetFetchResponse:
		return outcome(resp.Groups[0].ErrorCode, func() string { return showOffsets(resp.Groups[0].Topics) })
	case *kmsg.OffsetDeleteResponse:
		return outcome(resp.ErrorCode, func() string { return codeName(resp.Topics[0].Partitions[0].ErrorCode) })
	case *kmsg.DeleteGroupsResponse:
		return codeName(resp.Groups[0].ErrorCode)
	case *kmsg.DescribeGroupsResponse:
		g := resp.Groups[0]
		return outcome(g.ErrorCode, func() string {
			return fmt.Sprintf("%s %q %q %v", g.State, g.ProtocolType, g.Protocol, each(g.Members, func(m kmsg.DescribeGroupsResponseGroupMember) string {
				return m.ClientID + ":" + string(m.MemberAssignment)
			}))
		})
	case *kmsg.ListGroupsResponse:
		return outcome(resp.ErrorCode, func() string {
			return fmt.Sprint(each(resp.Groups, func(g kmsg.ListGroupsResponseGroup) string { return g.Group + ":" + g.GroupState }))
		})
	}
	return fmt.Sprintf("%+v", resp)
}

func (s *script) showJoined(resp *kmsg.JoinGroupResponse) string {
	out := fmt.Sprintf("generation %d, %s, led by %s", resp.Generation, *resp.Protocol, s.nameOf(resp.LeaderID))
	if len(resp.Members) > 0 {
		out += fmt.Sprint(", members ", each(resp.Members, func(m kmsg.JoinGroupResponseMember) string { return s.nameOf(m.MemberID) }))
	}
	if resp.SkipAssignment {
		out += ", skip assignment"
	}
	return out
}

func showOffsets(topics []fetchedTopic) string {
	var items []string
	for _, topic := range topics {
		for _, p := range topic.Partitions {
			item := fmt.Sprintf("%s/%d:%d", topic.Topic, p.Partition, p.Offset)
			if p.LeaderEpoch != -1 || *p.Metadata != "" {
				item += fmt.Sprintf("(epoch %d, %q)", p.LeaderEpoch, *p.Metadata)
			}
			if p.ErrorCode != 0 {
				item += " " + codeName(p.ErrorCode)
			}
			items = append(items, item)
		}
	}
	return fmt.Sprint(items)
}

func outcome(code int16, success func() string) string {
	if code != 0 {
		return codeName(code)
	}
	return success()
}

func codeName(code int16) string {
	if code == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(code).Message
}

func each[T any](items []T, show func(T) string) []string {
	shown := make([]string, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return shown
}
