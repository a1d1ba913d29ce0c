package txn

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A simulation runs rival producers of one transactional ID over a network that delays,
// repeats and loses what it carries, while coordinators and leaders change.
type simulation struct {
	*rig
	random *rand.Rand
	// bumpingOnly says that all speak version 2. Otherwise nothing sent for one
	// transaction arrives during the next, as the older protocol cannot tell them apart.
	bumpingOnly  bool
	clients      []*simClient
	transactions []*simTransaction
	inTransit    []message
	requests     int

	mu         sync.Mutex
	partitions [3]simPartition
	arrived    []message
}

// A message is a request or a reply on its way. Its number orders those that set out together.
type message struct {
	number  int
	owner   *simClient
	deliver func()
}

type simTransaction struct {
	commitAsked, commitConfirmed bool
	// stored has the fate of each write that a partition took: open, committed or aborted.
	stored map[int32]string
}

// A simPartition keeps the rules that a log keeps.
type simPartition struct {
	answer    int16 // to markers
	loses     bool  // the reply, after taking a marker
	producers map[int64]*simProducerState
	// late has a copy of each marker that it was sent.
	late []marker
}

type simProducerState struct {
	epoch            int16
	coordinatorEpoch int32
	markers          int
	open             []*simTransaction
}

func (p *simPartition) state(id int64) *simProducerState {
	if p.producers[id] == nil {
		p.producers[id] = &simProducerState{}
	}
	return p.producers[id]
}

func (s *simulation) takeMarker(index int32, m marker) int16 {
	state := s.partitions[index].state(m.ProducerID)
	switch {
	case m.ProducerEpoch < state.epoch, m.TransactionVersion >= bumping && m.ProducerEpoch == state.epoch && len(state.open) > 0:
		return kerr.InvalidProducerEpoch.Code
	case m.CoordinatorEpoch < state.coordinatorEpoch:
		return kerr.TransactionCoordinatorFenced.Code
	}
	for _, t := range state.open {
		t.stored[index] = map[bool]string{true: "committed", false: "aborted"}[m.Committed]
	}
	*state = simProducerState{epoch: m.ProducerEpoch, coordinatorEpoch: m.CoordinatorEpoch, markers: state.markers + 1}
	return 0
}

func (s *simulation) markerSent(_ int, m marker, to partition) int16 {
	if !s.isPrepared(m) {
		s.t.Errorf("marker %+v was sent before its prepare record had committed", m)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &s.partitions[to.index]
	if !slices.ContainsFunc(p.late, func(l marker) bool { return l.ProducerID == m.ProducerID && l.ProducerEpoch == m.ProducerEpoch }) {
		p.late = append(p.late, m)
	}
	if p.answer != 0 {
		return p.answer
	}
	if code := s.takeMarker(to.index, m); !p.loses {
		return code
	}
	return kerr.RequestTimedOut.Code
}

func (s *simulation) isPrepared(m marker) bool {
	progress, _ := s.log.Progress()
	for _, b := range slices.Backward(s.log.Batches()) {
		if b.NextOffset() > int64(progress.Committed) {
			continue
		}
		var last record
		var confirms bool
		for stored, err := range b.Records(maxValueBytes) {
			if err != nil {
				return false
			}
			last, _ = decodeValue(stored.Value)
			confirms = string(stored.Key) == string(encodeKey(""))
		}
		if confirms {
			continue
		}
		return last.isEnding() && last.producer == producer{m.ProducerID, m.ProducerEpoch} && last.commits() == m.Committed
	}
	return false
}

type simClient struct {
	producer
	version int16
	// plan is the requests still to succeed. The first is sent until it does.
	plan    []call
	turn    int
	current *simTransaction
	fenced  bool
}

func (s *simulation) newClient() {
	c := &simClient{producer: nobody, version: 5, plan: []call{{verb: "init"}}}
	if !s.bumpingOnly && s.random.IntN(3) > 0 {
		c.version = 4
	}
	s.clients = append(s.clients, c)
}

func (s *simulation) begin(c *simClient) {
	if !s.bumpingOnly {
		s.inTransit = slices.DeleteFunc(s.inTransit, func(m message) bool { return m.owner == c })
	}
	c.current = &simTransaction{stored: map[int32]string{}}
	s.transactions = append(s.transactions, c.current)
	for _, index := range s.random.Perm(3)[:1+s.random.IntN(3)] {
		target := partitionSet{{"t", int32(index)}}
		if c.version < endBumps {
			c.plan = append(c.plan, call{verb: "add", partitions: target}, call{verb: "verify", partitions: target})
		} else {
			c.plan = append(c.plan, call{verb: "enlist", partitions: target})
		}
	}
	c.plan = append(c.plan, call{verb: "commit"})
}

// speak sends a client's next request, again if need be. Sometimes it gives up and aborts.
func (s *simulation) speak(c *simClient) {
	if len(c.plan) == 0 {
		s.begin(c)
	} else if c.current != nil && !c.current.commitAsked && c.plan[0].verb != "abort" && s.random.IntN(25) == 0 {
		c.plan, c.turn = []call{{verb: "abort"}}, c.turn+1
	}
	req, turn, t := c.plan[0], c.turn, c.current
	req.name, req.from, req.version, req.timeout = "x", c.producer, c.version, 20_000
	if req.verb == "commit" {
		t.commitAsked = true
	}
	s.inTransit = append(s.inTransit, message{owner: c, deliver: func() {
		s.handle(req, t, func(res result) {
			s.inTransit = append(s.inTransit, message{owner: c, deliver: func() { s.hear(c, turn, res) }})
		})
	}})
}

// handle gives a request to the coordinator. A write is appended only when the coordinator's answer is back.
func (s *simulation) handle(req call, t *simTransaction, reply func(result)) {
	then := reply
	if req.verb == "enlist" || req.verb == "verify" {
		index := req.partitions[0].index
		s.mu.Lock()
		state := s.partitions[index].state(req.from.id)
		markers := state.markers
		s.mu.Unlock()
		then = func(res result) {
			s.mu.Lock()
			switch {
			case res.codes[0] != 0, t.stored[index] != "":
			case req.from.epoch < state.epoch:
				res.codes = []int16{kerr.InvalidProducerEpoch.Code}
			case req.verb == "verify" && state.markers != markers:
				res.codes = []int16{kerr.InvalidTxnState.Code}
			default:
				state.epoch, state.open, t.stored[index] = req.from.epoch, append(state.open, t), "open"
			}
			s.mu.Unlock()
			reply(res)
		}
	}
	s.requests++
	number := s.requests
	s.send(req, func(res result) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.arrived = append(s.arrived, message{number: number, deliver: func() { then(res) }})
	})
}

func (s *simulation) hear(c *simClient, turn int, res result) {
	err := kerr.TypedErrorForCode(res.codes[0])
	if turn != c.turn || c.fenced || err != nil && (err.Retriable || err.Code == kerr.ConcurrentTransactions.Code) {
		return
	}
	verb := c.plan[0].verb
	switch c.turn++; {
	case err != nil && verb == "bump":
		c.fenced = true
	case err != nil:
		c.plan, c.current = []call{{verb: "bump"}}, nil
	default:
		if c.plan = c.plan[1:]; res.producer != nobody {
			c.producer = res.producer
		}
		if verb == "commit" {
			c.current.commitConfirmed = true
		}
	}
}

// failOver loses some of what had not committed.
func (s *simulation) failOver() {
	s.elect(2)
	progress, _ := s.log.Progress()
	kept := int64(progress.Committed)
	for _, b := range s.log.Batches() {
		if b.NextOffset() > kept {
			if s.random.IntN(2) == 0 {
				break
			}
			kept = b.NextOffset()
		}
	}
	s.log.Replace(s.log.Records()[:kept])
	s.elect(1)
}

func (s *simulation) step() {
	s.clients = slices.DeleteFunc(s.clients, func(c *simClient) bool { return c.fenced })
	switch n := s.random.IntN(1000); {
	case len(s.clients) == 0 || n < 3:
		s.newClient()
	case n < 170 || len(s.inTransit) == 0:
		s.speak(s.clients[s.random.IntN(len(s.clients))])
	case n < 800:
		s.carry()
	case n < 880:
		s.log.Commit()
	case n < 920:
		time.Sleep(time.Duration(s.random.IntN(200)) * time.Millisecond)
	default:
		s.disturb()
	}
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	slices.SortFunc(s.arrived, func(a, b message) int { return cmp.Compare(a.number, b.number) })
	s.inTransit, s.arrived = append(s.inTransit, s.arrived...), nil
}

// carry mostly takes the newest message, so that some grow very old.
func (s *simulation) carry() {
	i := len(s.inTransit) - 1
	if s.random.IntN(8) == 0 {
		i = s.random.IntN(len(s.inTransit))
	}
	m, fate := s.inTransit[i], s.random.IntN(10)
	if s.inTransit = slices.Delete(s.inTransit, i, i+1); fate == 0 {
		s.inTransit = slices.Insert(s.inTransit, 0, m)
	}
	if fate != 1 {
		m.deliver()
	}
}

func (s *simulation) disturb() {
	index := s.random.Int32N(3)
	switch n := s.random.IntN(80); {
	case n < 2:
		time.Sleep(25 * time.Second)
	case n < 8:
		s.failOver()
	case n < 14:
		s.log.Lag(n == 13)
	case n < 26:
		s.log.CatchUp()
	case n < 30:
		s.lead(partition{"t", index}, 1+s.random.IntN(3))
	case n < 34 && !s.bumpingOnly:
		s.setLevel(s.random.IntN(3))
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		p := &s.partitions[index]
		if p.answer, p.loses = 0, n < 38; n >= 76 {
			p.answer = kerr.NotLeaderForPartition.Code
		}
		if s.bumpingOnly && len(p.late) > 0 {
			s.takeMarker(index, p.late[max(0, len(p.late)-1-s.random.IntN(3))])
		}
	}
}

// settle heals all faults, delivers what is left, and lets every timeout pass.
func (s *simulation) settle() {
	s.mu.Lock()
	for i := range s.partitions {
		s.partitions[i].answer, s.partitions[i].loses = 0, false
	}
	s.mu.Unlock()
	s.log.CatchUp()
	for len(s.inTransit) > 0 {
		m := s.inTransit[0]
		s.inTransit = s.inTransit[1:]
		m.deliver()
		synctest.Wait()
	}
	time.Sleep(time.Minute)
	synctest.Wait()
	for _, m := range s.arrived {
		m.deliver()
	}
}

// check returns the numbers of transactions that were committed and aborted.
func (s *simulation) check() (commits, aborts int) {
	if state := s.stateOf("x"); state == "Ongoing" || state == "PrepareCommit" || state == "PrepareAbort" {
		s.t.Errorf("the coordinator is left in state %s", state)
	}
	for i, t := range s.transactions {
		fates := slices.Compact(slices.Sorted(maps.Values(t.stored)))
		isCommitted := slices.Equal(fates, []string{"committed"})
		switch {
		case slices.Contains(fates, "open"), len(fates) > 1:
			s.t.Errorf("transaction %d hangs, or is half committed: %v", i, t.stored)
		case t.commitConfirmed && !isCommitted:
			s.t.Errorf("the commit of transaction %d was confirmed, and its writes are %v", i, t.stored)
		case isCommitted && !t.commitAsked:
			s.t.Errorf("transaction %d was committed, which nobody had asked for", i)
		case isCommitted:
			commits++
		case len(fates) > 0:
			aborts++
		}
	}
	return commits, aborts
}

func TestR50NoTransactionHangsOrIsHalfCommitted(t *testing.T) {
	var commits, aborts int
	for seed := range *simulations {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withRig(t, nil, func(_ *testing.T, r *rig) {
				s := &simulation{rig: r, random: rand.New(rand.NewPCG(seed, 0)), bumpingOnly: seed%2 == 0}
				for i := range s.partitions {
					s.partitions[i].producers = map[int64]*simProducerState{}
				}
				r.onMarker = s.markerSent
				r.load(r.idleAt("x", lastUsableEpoch-int16(s.random.IntN(20))))
				for range 1500 {
					s.step()
				}
				s.settle()
				c, a := s.check()
				commits, aborts = commits+c, aborts+a
			})
		})
	}
	if t.Logf("%d commits and %d aborts", commits, aborts); commits == 0 || aborts == 0 {
		t.Error("the simulation is too harsh or too mild to show anything")
	}
}

var simulations = flag.Uint64("simulations", 40, "how many seeds to simulate transactions with")
