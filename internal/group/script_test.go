package group

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/transcript"
)

// TestScripts runs testdata/scripts. A line is a setting, or an event with the records
// and replies that it causes indented below it. script.send has the requests.
func TestScripts(t *testing.T) { runScripts(t, "[a-z]*") }

func TestR38RepliesWaitForTheirOwnGroup(t *testing.T) { runScripts(t, "R38*") }
func TestR39FailoverKeepsWhatWasStored(t *testing.T)  { runScripts(t, "R39*") }
func TestR41CommitsAreFenced(t *testing.T)            { runScripts(t, "R41*") }

func runScripts(t *testing.T, pattern string) {
	replayScripts(t, "scripts/"+pattern, nil, func(r *rig) func(string) []string { return newScript(r).run })
}

// replayScripts gives each script a rig with the settings of its "set" lines, on top of defaults.
func replayScripts(t *testing.T, pattern string, defaults map[string]string, player func(*rig) func(event string) []string) {
	transcript.Each(t, "testdata/"+pattern, func(t *testing.T, text string) (replayed string) {
		settings := map[string]string{}
		maps.Copy(settings, defaults)
		for line := range strings.Lines(text) {
			if setting, ok := strings.CutPrefix(strings.TrimSpace(line), "set "); ok {
				name, value, _ := strings.Cut(setting, "=")
				settings[name] = value
			}
		}
		withRig(t, settings, func(_ *testing.T, r *rig) {
			play := player(r)
			replayed = transcript.Replay(text, func(event string) []string {
				if strings.HasPrefix(event, "set ") {
					return nil
				}
				return play(event)
			})
		})
		return replayed
	})
}

// A script plays clients that are known by name. Each remembers its ID and generation.
type script struct {
	*rig
	clients map[string]*scriptedClient
	shown   int // records

	mu         sync.Mutex
	replies    []scriptedReply
	unanswered int
}

type scriptedClient struct {
	name, id   string
	generation int32
	instance   *string
}

type scriptedReply struct {
	to   *scriptedClient
	resp kmsg.Response
}

// An event is a verb, a name and arguments, as in "join a v=3".
type event struct {
	t          tester
	verb, name string
	args       map[string]string
}

func newScript(r *rig) *script { return &script{rig: r, clients: map[string]*scriptedClient{}} }

func (e event) text(name, otherwise string) string {
	if value, ok := e.args[name]; ok {
		return value
	}
	return otherwise
}

func (e event) list(name, otherwise string) []string {
	return strings.FieldsFunc(e.text(name, otherwise), func(r rune) bool { return r == ',' })
}

func (e event) number(name string, otherwise int32) int32 {
	return e.parse(e.text(name, fmt.Sprint(otherwise)))
}

func (e event) parse(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		e.t.Fatalf("%v", err)
	}
	return int32(n)
}

func (e event) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		e.t.Fatalf("%v", err)
	}
	return d
}

func (e event) millis(name, otherwise string) int32 {
	return int32(e.duration(e.text(name, otherwise)).Milliseconds())
}

func (s *script) client(name string) *scriptedClient {
	if s.clients[name] == nil {
		s.clients[name] = &scriptedClient{name: name, generation: -1}
	}
	return s.clients[name]
}

func (s *script) run(line string) (lines []string) {
	words := strings.Fields(line)
	e := event{t: s.t, verb: words[0], args: map[string]string{}}
	for _, word := range words[1:] {
		if name, value, ok := strings.Cut(word, "="); ok {
			e.args[name] = value
		} else {
			e.name = word
		}
	}
	switch e.verb {
	case "hold-enlistments":
		s.holdsEnlistments = true
	case "enlist":
		lines = append(lines, s.answerEnlistment(e.name))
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
		s.createTopic(e.name, 3)
	case "delete-topic":
		s.deleteTopic(e.name)
	default:
		s.send(e, s.client(e.name))
	}
	synctest.Wait()
	return append(lines, s.results()...)
}

func (s *script) caller(c *scriptedClient) Caller {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered++
	answered := false
	return callerFunc(func(resp kmsg.Response) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if answered {
			s.t.Errorf("%s got a second reply to one request: %+v", c.name, resp)
		}
		answered, s.unanswered, s.replies = true, s.unanswered-1, append(s.replies, scriptedReply{c, resp})
	})
}

func (s *script) send(e event, c *scriptedClient) {
	if instance, ok := e.args["instance"]; ok {
		c.instance = &instance
	}
	id, member, generation := e.text("group", "g"), e.text("id", c.id), e.number("gen", c.generation)
	version := func(newest int32) int16 { return int16(e.number("v", newest)) }
	switch caller := s.caller(c); e.verb {
	case "join":
		s.Join(caller, Client{ID: c.name, Host: "/h"}, joinRequest(e, &kmsg.JoinGroupRequest{Version: version(9), Group: id, MemberID: member, InstanceID: c.instance}))
	case "sync":
		req := &kmsg.SyncGroupRequest{Version: version(4), Group: id, Generation: generation, MemberID: member, InstanceID: c.instance}
		if protocol, ok := e.args["protocol"]; ok {
			req.ProtocolType, req.Protocol = new("consumer"), &protocol
		}
		for _, pair := range e.list("assign", "") {
			name, bytes, _ := strings.Cut(pair, ":")
			req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: s.client(name).id, MemberAssignment: []byte(bytes)})
		}
		s.Sync(caller, req)
	case "heartbeat":
		s.Heartbeat(caller, &kmsg.HeartbeatRequest{Version: version(4), Group: id, Generation: generation, MemberID: member, InstanceID: c.instance})
	case "leave":
		s.Leave(caller, &kmsg.LeaveGroupRequest{
			Version: version(5), Group: id, MemberID: member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: member, InstanceID: c.instance}},
		})
	case "commit":
		s.Commit(caller, s.commitRequest(e, &kmsg.OffsetCommitRequest{Version: version(9), Group: id, Generation: generation, MemberID: member, InstanceID: c.instance}))
	case "txn-commit":
		plain := &kmsg.OffsetCommitRequest{Version: version(6), Group: id, Generation: generation, MemberID: member, InstanceID: c.instance}
		s.CommitInTransaction(caller, txnCommitRequest(e, s.commitRequest(e, plain)))
	case "mark":
		s.mark(e, caller)
	case "fetch", "fetch-stable":
		s.Fetch(caller, fetchRequest(e, id))
	case "delete-offset":
		s.DeleteOffsets(caller, &kmsg.OffsetDeleteRequest{Group: id, Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: e.text("topic", "t"), Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: e.number("partition", 0)}}},
		}})
	case "delete":
		s.Delete(caller, &kmsg.DeleteGroupsRequest{Version: 3, Groups: []string{id}})
	case "describe":
		s.Describe(caller, &kmsg.DescribeGroupsRequest{Version: version(6), Groups: []string{id}})
	case "list":
		s.List(caller, &kmsg.ListGroupsRequest{Version: 5, StatesFilter: e.list("states", ""), TypesFilter: e.list("types", "")})
	default:
		s.t.Fatalf("unknown event %q", e.verb)
	}
}

func joinRequest(e event, req *kmsg.JoinGroupRequest) *kmsg.JoinGroupRequest {
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis = e.millis("session", "10s"), e.millis("rebalance", "60s")
	req.ProtocolType = e.text("type", "consumer")
	subscription := (&kmsg.ConsumerMemberMetadata{Topics: e.list("topics", "t")}).AppendTo(nil)
	if raw, ok := e.args["metadata"]; ok {
		subscription = []byte(raw)
	}
	subscription = append(subscription, make([]byte, e.number("padding", 0))...)
	for _, name := range e.list("protocols", "range") {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: subscription})
	}
	return req
}

// commitRequest reads offsets=TOPIC/PARTITION:OFFSET,...
func (s *script) commitRequest(e event, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitRequest {
	req.RetentionTimeMillis = int64(e.millis("retention", "-1ms"))
	for _, item := range e.list("offsets", "t/0:1") {
		name, rest, _ := strings.Cut(item, "/")
		partition, offset, _ := strings.Cut(rest, ":")
		asked := kmsg.OffsetCommitRequestTopic{Topic: name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: e.parse(partition), Offset: int64(e.parse(offset)), LeaderEpoch: e.number("epoch", -1), Metadata: new(e.text("note", ""))},
		}}
		if topic := s.img.Topic(name); topic != nil {
			asked.TopicID = topic.ID
		}
		req.Topics = append(req.Topics, asked)
	}
	return req
}
