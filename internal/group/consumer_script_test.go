package group

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

// TestConsumerScripts runs testdata/consumer, which are laid out as those of TestScripts are.
// consumerScript.send has the requests.
func TestConsumerScripts(t *testing.T) { runConsumerScripts(t, "[a-z]*") }

func TestR39ConsumerGroupsSurviveFailover(t *testing.T) { runConsumerScripts(t, "R39*") }
func TestR41PartitionsMoveOnlyOnceRevoked(t *testing.T) { runConsumerScripts(t, "R41*") }

func runConsumerScripts(t *testing.T, pattern string) {
	replayScripts(t, "consumer/"+pattern, map[string]string{"group.consumer.assignment.interval.ms": "0"}, func(r *rig) func(string) []string {
		return (&consumerScript{script: newScript(r), given: map[string][]string{}}).run
	})
}

// A consumerScript plays members of both protocols. Partitions are written t0, t1, u0.
type consumerScript struct {
	*script
	given map[string][]string // each client's last assignment
}

func (s *consumerScript) run(line string) (lines []string) {
	words := strings.Fields(line)
	e := event{t: s.t, verb: words[0], args: map[string]string{}}
	for _, word := range words[1:] {
		if name, value, ok := strings.Cut(word, "="); ok {
			e.args[name] = value
		} else {
			e.name = word
		}
	}
	s.act(e)
	synctest.Wait()
	if n := len(s.log.Records()); n > s.shown {
		lines, s.shown = append(lines, fmt.Sprintf("log: +%d", n-s.shown)), n
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, reply := range s.replies {
		lines = append(lines, reply.to.name+" <- "+s.take(reply, e.text("reply", "") == "lost"))
	}
	s.replies = nil
	return lines
}

func (s *consumerScript) act(e event) {
	switch e.verb {
	case "wait":
		time.Sleep(e.duration(e.name))
	case "lag", "stall":
		s.log.Lag(e.verb == "stall")
	case "catch-up":
		s.log.CatchUp()
	case "resign":
		s.elect(2)
	case "elect":
		s.elect(1)
	case "create-topic":
		s.createTopic(e.name, e.number("partitions", 2))
	case "grow-topic":
		s.growTopic(e.name)
	case "delete-topic":
		s.deleteTopic(e.name)
	case "configure":
		s.configureGroup(e.name, e.args)
	default:
		s.send(e, s.client(e.name))
	}
}

func (r *rig) growTopic(name string) {
	topic := r.img.Topic(name)
	r.apply(metadata.SetPartition{Topic: topic.ID, Index: topic.PartitionCount(), State: r.ledBy(1)})
}

func (r *rig) configureGroup(id string, settings map[string]string) {
	for name, value := range settings {
		r.apply(metadata.SetGroupConfig{Group: id, Name: name, Value: &value})
	}
}

func (s *consumerScript) send(e event, c *scriptedClient) {
	if instance, ok := e.args["instance"]; ok {
		c.instance = &instance
	}
	id, client := e.text("group", "g"), Client{ID: c.name, Host: "/h"}
	switch e.verb {
	case "enter", "beat", "ack", "exit":
		s.ConsumerHeartbeat(s.caller(c), client, s.heartbeatRequest(e, c))
	case "show":
		s.DescribeConsumers(s.caller(c), &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{id}})
	case "fetch-as":
		s.Fetch(s.caller(c), &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{
			{Group: id, MemberID: &c.id, MemberEpoch: e.number("gen", c.generation)},
		}})
	case "join":
		if _, ok := e.args["metadata"]; !ok {
			e.args["metadata"] = string(embedSubscription(e.list("topics", "t"), e.list("owns", "")))
		}
		e.args["v"], e.args["session"] = e.text("v", "3"), e.text("session", "45s")
		s.script.send(e, c)
	case "sync":
		var shares []string
		for _, share := range e.list("assign", "") {
			name, partitions, _ := strings.Cut(share, ":")
			shares = append(shares, name+":"+string(embedAssignment(strings.Split(partitions, "+"), []byte(e.text("data", "")))))
		}
		e.args["assign"] = strings.Join(shares, ",")
		s.script.send(e, c)
	default:
		s.script.send(e, c)
	}
}

// heartbeatRequest: enter joins, ack says that it owns just what it was last given, and exit leaves.
func (s *consumerScript) heartbeatRequest(e event, c *scriptedClient) *kmsg.ConsumerGroupHeartbeatRequest {
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: int16(e.number("v", 1)), Group: e.text("group", "g"), MemberID: e.text("id", c.name), MemberEpoch: c.generation,
		InstanceID: c.instance, RebalanceTimeoutMillis: -1,
	}
	owns, claims := e.list("owns", ""), e.text("owns", "-") != "-"
	switch e.verb {
	case "enter":
		req.MemberEpoch, claims, e.args["rebalance"] = 0, true, e.text("rebalance", "20s")
		if e.text("regex", "") == "" {
			e.args["topics"] = e.text("topics", "t")
		}
	case "ack":
		owns, claims = s.given[c.name], true
	case "exit":
		req.MemberEpoch = -1
	}
	req.MemberEpoch, req.RebalanceTimeoutMillis = e.number("epoch", req.MemberEpoch), e.millis("rebalance", "-1ms")
	if claims {
		req.Topics = claimOf(s.img, owns)
	}
	if _, ok := e.args["topics"]; ok {
		req.SubscribedTopicNames = append([]string{}, e.list("topics", "")...)
	}
	for name, field := range map[string]**string{"regex": &req.SubscribedTopicRegex, "assignor": &req.ServerAssignor, "rack": &req.RackID} {
		if value, ok := e.args[name]; ok {
			*field = &value
		}
	}
	if e.text("static", "") == "unsaid" {
		req.InstanceID = nil
	}
	return req
}

// take words a reply, and lets its client learn from it unless it is lost.
func (s *consumerScript) take(reply scriptedReply, lost bool) string {
	c := reply.to
	switch resp := reply.resp.(type) {
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if resp.ErrorCode != 0 {
			return codeName(resp.ErrorCode) + ": " + *resp.ErrorMessage
		}
		out, given := fmt.Sprintf("epoch %d", resp.MemberEpoch), s.given[c.name]
		if resp.Assignment != nil {
			given = assignedBy(s.img, resp.Assignment)
			out += fmt.Sprint(" ", given)
		}
		if !lost {
			c.id, c.generation, s.given[c.name] = *resp.MemberID, resp.MemberEpoch, given
		}
		return fmt.Sprintf("%s, next in %d ms", out, resp.HeartbeatIntervalMillis)
	case *kmsg.ConsumerGroupDescribeResponse:
		return outcome(resp.Groups[0].ErrorCode, func() string { return showConsumers(&resp.Groups[0]) })
	case *kmsg.JoinGroupResponse:
		if c.id = resp.MemberID; resp.ErrorCode == 0 {
			c.generation = resp.Generation
		}
	case *kmsg.SyncGroupResponse:
		return "sync " + outcome(resp.ErrorCode, func() string { return fmt.Sprint(readAssignment(s.t, resp.MemberAssignment)) })
	case *kmsg.DescribeGroupsResponse:
		g := resp.Groups[0]
		return fmt.Sprintf("%s %q %q %v", g.State, g.ProtocolType, g.Protocol, slices.Sorted(slices.Values(each(g.Members, func(m kmsg.DescribeGroupsResponseGroupMember) string {
			return fmt.Sprint(m.ClientID, readSubscription(s.t, m.ProtocolMetadata).Topics, readAssignment(s.t, m.MemberAssignment))
		}))))
	case *kmsg.ListGroupsResponse:
		return fmt.Sprint(each(resp.Groups, func(g kmsg.ListGroupsResponseGroup) string { return g.Group + ":" + g.GroupType + ":" + g.GroupState }))
	}
	return s.showReply(reply.resp)
}

func showConsumers(g *kmsg.ConsumerGroupDescribeResponseGroup) string {
	flat := func(a kmsg.Assignment) (partitions []string) {
		for _, t := range a.TopicPartitions {
			partitions = append(partitions, partitionNames(t.Topic, t.Partitions)...)
		}
		return partitions
	}
	members := each(g.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) string {
		out := fmt.Sprintf("%s@%d %v", m.ClientID, m.MemberEpoch, flat(m.Assignment))
		if target := flat(m.TargetAssignment); !slices.Equal(target, flat(m.Assignment)) {
			out += fmt.Sprint("->", target)
		}
		if m.MemberType == 0 {
			out += " classic"
		}
		return out
	})
	slices.Sort(members)
	return strings.Join(append([]string{fmt.Sprintf("%s %d/%d %s", g.State, g.AssignmentEpoch, g.Epoch, g.AssignorName)}, members...), "; ")
}
