package decide

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/configapi"
	"github.com/kontiki-log/kontiki/internal/transcript"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR6OnlyADefiniteRefusalSaysIneligible(t *testing.T)     { runScript(t, "isr_retries") }
func TestR7ISRChangesAreCheckedAgainstEveryEpoch(t *testing.T)  { runScript(t, "isr_epochs") }
func TestR8ReplicasDroppedBelowMinISRStayEligible(t *testing.T) { runScript(t, "eligible_leaders") }
func TestR8NewMinISRClearsTheELR(t *testing.T)                  { runScript(t, "min_isr_changes") }
func TestR10AllowingUncleanElectionElectsAtOnce(t *testing.T)   { runScript(t, "unclean_turned_on") }
func TestR9UncleanRegistrationLeavesISRAndELR(t *testing.T)     { runScript(t, "unclean_restart") }
func TestR10MostCompleteLogIsElected(t *testing.T)              { runScript(t, "all_crashed") }
func TestR10UncleanElectionIsOptIn(t *testing.T)                { runScript(t, "unclean_election") }
func TestR16OneCaughtUpIncarnationAtATime(t *testing.T)         { runScript(t, "registration") }
func TestR17ControlledShutdownHandsOverFirst(t *testing.T)      { runScript(t, "controlled_shutdown") }
func TestR21DamagedLogWaitsForEveryReplica(t *testing.T)        { runScript(t, "damaged_log") }
func TestR32ProducerIDBlocksNeverOverlap(t *testing.T)          { runScript(t, "producer_ids") }
func TestR45StaleReplicaDoesNotLead(t *testing.T)               { runScript(t, "isolated_leader") }
func TestPreferredLeadersReturn(t *testing.T)                   { runScript(t, "preferred_leaders") }

// runScript runs the commands of testdata/name.txt and compares what they print,
// which is the reply and then all that changed, with the indented lines below each.
func runScript(t *testing.T, name string) {
	transcript.Each(t, "testdata/"+name+".txt", func(t *testing.T, text string) string {
		s := &script{t: t}
		return transcript.Replay(text, func(event string) []string {
			s.out = nil
			s.run(strings.Fields(event))
			return s.out
		})
	})
}

type script struct {
	*cluster
	t     *testing.T
	out   []string
	facts Facts
	links Links

	args     []string          // The command's plain words.
	options  map[string]string // Its name=value words.
	settings map[string]string // Those of them whose name has a dot.
}

// In these, a partition P is written topic-0, and a LIST as 1,2,3.
var commands = map[string]func(*script){
	"cluster":      (*script).doCluster,   // BROKERS [setting=value...]; starts afresh
	"controller":   (*script).doTakeOver,  // [setting=value...]; another, with that file, takes over
	"create":       (*script).doCreate,    // TOPIC LIST... [setting=value...]
	"set":          (*script).doSet,       // TOPIC|default setting=value...; no value deletes
	"register":     (*script).doRegister,  // ID [clean|again] [in-session] [stopped=EPOCH] [disks=LIST]
	"heartbeat":    (*script).doHeartbeat, // ID [behind|fence|shutdown] [seen] [epoch=N]
	"restart":      (*script).doRestart,   // register, then heartbeat
	"fence":        (*script).doFence,     // ID [epoch=N]
	"alter":        (*script).doAlter,     // P LIST [v2] [from=ID] [epoch=N] [leader-epoch=N] [partition-epoch=N] [MEMBER=EPOCH...]
	"report":       (*script).doReport,    // P ID END [EPOCH@START...] [damaged] [epoch=N] [leader-epoch=N]
	"fail-disk":    (*script).doFailDisk,  // P ID [epoch=N]
	"recover":      (*script).doRecover,   // [wait-over]
	"elect":        (*script).doElect,     // TYPE [P...]; type 0 is preferred and 1 unclean
	"producer-ids": (*script).doAllocate,  // ID [epoch=N]
	"links":        (*script).doLinks,     // ID [UNREACHABLE LIST] [epoch=N] [their-epoch=N]
	"rebalance":    func(s *script) { s.commit(Rebalance(s.img, s.links.Unreachable(s.img))) },
}

func (s *script) run(words []string) {
	s.args, s.options, s.settings = nil, map[string]string{}, map[string]string{}
	for _, word := range words[1:] {
		switch name, value, ok := strings.Cut(word, "="); {
		case !ok:
			s.args = append(s.args, word)
		case strings.Contains(name, "."):
			s.settings[name] = value
		default:
			s.options[name] = value
		}
	}
	if words[0] == "cluster" {
		commands[words[0]](s)
		return
	}
	before := s.img
	commands[words[0]](s)
	s.printChanges(before)
	s.printLeaseChanges(before)
}

func (s *script) printf(format string, args ...any) {
	s.out = append(s.out, fmt.Sprintf(format, args...))
}

func (s *script) printChanges(before *metadata.Image) {
	if s.img == before {
		s.printf("no change")
	}
	for b := range s.img.Brokers() {
		if b != before.Broker(b.ID) {
			state := map[bool]string{true: "fenced", false: "unfenced"}[b.Fenced] + map[bool]string{true: ", shutting down"}[b.ShuttingDown]
			s.printf("broker %d: epoch %d, %s", b.ID, b.Epoch, state)
		}
	}
	for t := range s.img.Topics() {
		for i, p := range t.Partitions() {
			if p != before.Partition(metadata.PartitionID{Topic: t.ID, Index: i}) {
				s.printf("%s-%d: leader=%d isr=%v elr=%v last-known=%v leader-epoch=%d partition-epoch=%d",
					t.Name, i, p.Leader, p.ISR, p.ELR, p.LastKnownELR, p.LeaderEpoch, p.Epoch)
				s.printMove(t, before.Partition(metadata.PartitionID{Topic: t.ID, Index: i}), p)
			}
		}
	}
}

func codeName(code int16) string {
	if code == 0 {
		return "ok"
	}
	return kerr.TypedErrorForCode(code).Message
}

func (s *script) has(word string) bool { return slices.Contains(s.args, word) }

func (s *script) number(text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		s.t.Fatal(err)
	}
	return int32(n)
}

func (s *script) list(text string) (numbers []int32) {
	for part := range strings.SplitSeq(text, ",") {
		numbers = append(numbers, s.number(part))
	}
	return numbers
}

func (s *script) broker(arg int) metadata.BrokerID { return metadata.BrokerID(s.number(s.args[arg])) }

func (s *script) partition() metadata.PartitionID {
	name, index, _ := strings.Cut(s.args[0], "-")
	return metadata.PartitionID{Topic: s.img.Topic(name).ID, Index: s.number(index)}
}

// override sets a field if the command has an option of that name.
func override[N ~int32 | ~int64](s *script, name string, field *N) {
	if text, ok := s.options[name]; ok {
		*field = N(s.number(text))
	}
}

func (s *script) doCluster() {
	s.links = Links{}
	s.cluster = newCluster(s.t, s.settings).start(make([]string, s.number(s.args[0]))...)
}

func (s *script) doTakeOver() {
	s.configure(s.settings)
	s.reports = Reports{}
	s.commit(Bootstrap(s.img, s.cfg, testClusterID, newestLevels()))
	s.commit(ElectLeaderless(s.img, s.cfg))
}

func (s *script) doCreate() {
	var partitions [][]int32
	for _, text := range s.args[1:] {
		partitions = append(partitions, s.list(text))
	}
	topic := assigned(s.args[0], partitions...)
	for name, value := range s.settings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	s.create(topic)
}

func (s *script) doSet() {
	resource := configapi.Resource{Type: configapi.Topic, Name: s.args[0]}
	if s.args[0] == "default" {
		resource = configapi.Resource{Type: configapi.Broker}
	}
	if err := s.set(resource, s.settings); err != nil {
		s.printf("%s: %v", codeName(wire.Code(err)), err)
	}
}

func (s *script) doRegister() {
	id := s.broker(0)
	req := s.registration(id)
	if s.has("clean") {
		req.PreviousBrokerEpoch = s.epoch(id)
	}
	if s.has("again") {
		req.IncarnationID = s.img.Broker(id).Incarnation
	}
	override(s, "stopped", &req.PreviousBrokerEpoch)
	if disks, ok := s.options["disks"]; ok { // A broker's usual disk has its own number.
		req.LogDirs = nil
		for _, n := range s.list(disks) {
			req.LogDirs = append(req.LogDirs, [16]byte{0xd1, byte(n)})
		}
	}
	if d := s.register(req, s.has("in-session")); d.Reply.ErrorCode != 0 {
		s.printf("%s: %v", codeName(d.Reply.ErrorCode), d.Reason)
	} else if s.has("again") || d.Reply.BrokerEpoch != s.epoch(id) {
		s.printf("epoch %d", d.Reply.BrokerEpoch)
	}
}

func (s *script) doRestart() {
	s.doRegister()
	s.heartbeat(s.beat(s.broker(0)), false)
}

func (s *script) doHeartbeat() {
	req := s.beat(s.broker(0))
	req.WantFence, req.WantShutdown = s.has("fence"), s.has("shutdown")
	if s.has("behind") {
		req.CurrentMetadataOffset = s.img.Broker(s.broker(0)).RegisteredAt
	}
	override(s, "epoch", &req.BrokerEpoch)
	r := s.heartbeat(req, s.has("seen"))
	s.printf("%s caught-up=%v fenced=%v should-shut-down=%v", codeName(r.ErrorCode), r.IsCaughtUp, r.IsFenced, r.ShouldShutdown)
}

func (s *script) doFence() {
	epoch := metadata.BrokerEpoch(s.epoch(s.broker(0)))
	override(s, "epoch", &epoch)
	s.commit(Fence(s.img, s.cfg, s.broker(0), epoch))
}

func (s *script) doAlter() {
	req := s.proposal(s.partition(), convertIDs[metadata.BrokerID](s.list(s.args[1])))
	change := &req.Topics[0].Partitions[0]
	override(s, "from", &req.BrokerID)
	req.BrokerEpoch = s.epoch(metadata.BrokerID(req.BrokerID))
	override(s, "epoch", &req.BrokerEpoch)
	override(s, "leader-epoch", &change.LeaderEpoch)
	override(s, "partition-epoch", &change.PartitionEpoch)
	for i, member := range change.NewEpochISR {
		override(s, fmt.Sprint(member.BrokerID), &change.NewEpochISR[i].BrokerEpoch)
	}
	if s.has("v2") {
		req.Version, change.NewISR, change.NewEpochISR = 2, s.list(s.args[1]), nil
	}
	reply := s.alter(req)
	if reply.ErrorCode != 0 {
		s.printf("whole request: %s", codeName(reply.ErrorCode))
	} else if r := reply.Topics[0].Partitions[0]; r.ErrorCode != 0 {
		s.printf("%s", codeName(r.ErrorCode))
	} else if p := s.img.Partition(s.partition()); r.LeaderID != int32(p.Leader) || r.LeaderEpoch != int32(p.LeaderEpoch) ||
		r.PartitionEpoch != p.Epoch || !slices.Equal(r.ISR, convertIDs[int32](p.ISR)) {
		s.t.Errorf("reply %+v differs from the new state %+v", r, *p)
	}
}

func (s *script) doReport() {
	id := s.partition()
	log := wire.LogReport{
		TopicID: id.Topic, Partition: id.Index, LeaderEpoch: int32(s.img.Partition(id).LeaderEpoch),
		EndOffset: int64(s.number(s.args[2])), Damaged: s.has("damaged"),
	}
	for _, arg := range s.args {
		if epoch, start, ok := strings.Cut(arg, "@"); ok {
			log.Epochs = append(log.Epochs, wire.EpochStart{Epoch: s.number(epoch), Offset: int64(s.number(start))})
		}
	}
	override(s, "leader-epoch", &log.LeaderEpoch)
	from := wire.LogReports{BrokerID: int32(s.broker(1)), BrokerEpoch: s.epoch(s.broker(1)), Logs: []wire.LogReport{log}}
	override(s, "epoch", &from.BrokerEpoch)
	if err := s.reports.Add(s.img, from); err != nil {
		s.printf("%s", codeName(wire.Code(err)))
	}
	s.doRecover()
}

func (s *script) doRecover() {
	s.commit(ElectMostComplete(s.img, s.reports, func(metadata.PartitionID) bool { return s.has("wait-over") }))
	if s.reports.Prune(s.img); len(s.reports) > 0 && len(slices.Collect(s.img.Leaderless())) == 0 {
		s.t.Errorf("reports outlive their elections: %v", s.reports)
	}
}

func (s *script) doElect() {
	req := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: int8(s.number(s.args[0]))}
	for _, arg := range s.args[1:] {
		name, index, _ := strings.Cut(arg, "-")
		req.Topics = append(req.Topics, kmsg.ElectLeadersRequestTopic{Topic: name, Partitions: []int32{s.number(index)}})
	}
	d := ElectLeaders(s.img, req, s.reports)
	s.commit(d.Records)
	if d.Reply.ErrorCode != 0 {
		s.printf("whole request: %s", codeName(d.Reply.ErrorCode))
	}
	for _, t := range d.Reply.Topics {
		for _, p := range t.Partitions {
			s.printf("%s-%d %s", t.Topic, p.Partition, codeName(p.ErrorCode))
		}
	}
}

func (s *script) doAllocate() {
	req := &kmsg.AllocateProducerIDsRequest{BrokerID: int32(s.broker(0)), BrokerEpoch: s.epoch(s.broker(0))}
	override(s, "epoch", &req.BrokerEpoch)
	d := AllocateProducerIDs(s.img, req)
	s.commit(d.Records)
	s.printf("%s start=%d count=%d", codeName(d.Reply.ErrorCode), d.Reply.ProducerIDStart, d.Reply.ProducerIDLen)
}
