//go:build sim

package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/internal/txn"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// txnTopic is what transactions write to, and what groups keep offsets for.
	txnTopic      = "payments"
	txnPartitions = 2
)

var expectedOfCoordinators = []string{
	"transaction committed", "transaction aborted", "producer fenced", "zombie", "marker that ends nothing",
	"reader held back", "record read as committed", "record read as aborted",
	"classic member assigned", "consumer member heard", "member left to time out", "partition changed hands",
	"offset committed in a transaction", "coordinator's log compacted", "coordinator moved",
}

// rareOfCoordinators takes ten times as many seeds.
var rareOfCoordinators = []string{
	"transaction left to time out", "write refused", "member's commit fenced", "offset unstable", "coordinator ambushed",
	"transactional ID expired", "transaction's record compacted away", "open transaction's records deleted",
}

// coordinated is the workload of transactions and groups.
type coordinated struct {
	w    *world
	book *book
	// pace is the longest that a client rests.
	pace time.Duration
	// producers counts the transactional IDs that belong to no group.
	producers int
	group     *consumerGroup // nil if there is none
	// compacts is for the coordinators' topics, and cleanup for the one that transactions write to.
	compacts bool
	cleanup  cleanup
	// forgets says that idle transactional IDs expire within the run.
	forgets bool
	// ambushes is the percentage of transactions whose coordinator is struck as they end.
	ambushes int

	readers []*committedReader
	// running counts the clients that write, or have yet to start others.
	running int
}

type cleanup int

const (
	keeping cleanup = iota
	compacting
	deleting
)

// A seat is where one process after another runs, under one transactional or instance ID.
type seat struct {
	name    string
	static  bool
	run     func(s *seat, c *client, process string)
	started int
	// process is the newest.
	process string
}

func newCoordinated(w *world) workload {
	x := &coordinated{w: w, pace: oneOf[time.Duration](w, 150, 400) * time.Millisecond, compacts: w.chance(35), ambushes: oneOf(w, 0, 15)}
	x.cleanup, x.forgets = oneOf(w, keeping, keeping, compacting, deleting), w.chance(15)
	x.book = &book{w: w, holders: map[producerEpoch]string{}}
	switch kind := w.rand.IntN(200); { // Four worlds in five go without, since one costs three times as much with it.
	case kind < 16:
		x.producers = oneOf(w, 1, 2, 2)
	case kind < 40:
		x.group = &consumerGroup{name: "billing", transactional: kind < 28, classicPercent: oneOf(w, 0, 50, 100)}
	default:
		return nil
	}
	return x
}

func (x *coordinated) transacts() bool { return x.group == nil || x.group.transactional }

func (x *coordinated) settings(file map[string]string) {
	session := fmt.Sprint(memberSession.Milliseconds())
	file["offsets.topic.num.partitions"], file["transaction.state.log.num.partitions"] = "1", "1"
	file["offsets.commit.timeout.ms"] = oneOf(x.w, "300", "5000")
	file["group.initial.rebalance.delay.ms"] = oneOf(x.w, "0", "200")
	file["group.min.session.timeout.ms"], file["group.consumer.min.session.timeout.ms"], file["group.consumer.session.timeout.ms"] = session, session, session
	file["group.consumer.min.heartbeat.interval.ms"], file["group.consumer.heartbeat.interval.ms"] = "500", "500"
	file["group.consumer.assignment.interval.ms"] = oneOf(x.w, "0", "500")
	file["group.consumer.assignors"] = oneOf(x.w, "uniform", "range")
	if x.compacts || x.cleanup == compacting {
		file["log.cleaner.backoff.ms"] = "700"
	}
	if x.forgets {
		file["transactional.id.expiration.ms"] = "700"
	}
}

func (x *coordinated) start() {
	x.run("organizer", func(c *client) {
		settings := map[string]string{"internal.segment.bytes": oneOf(x.w, "200", "200", "100000")}
		if x.cleanup == compacting {
			settings["cleanup.policy"], settings["min.cleanable.dirty.ratio"] = "compact", "0"
		}
		if c.createTopic(txnTopic, txnPartitions, settings) == nil {
			return
		}
		if x.transacts() && !x.startTransactions(c) || x.group != nil && !x.startGroup(c) {
			return
		}
		for i := range x.producers {
			x.fill(&seat{name: fmt.Sprint("payer", i), run: x.runProducer})
		}
	})
}

func (x *coordinated) startTransactions(c *client) bool {
	if !x.createStateTopic(c, txn.Topic, 1) {
		return false
	}
	for index := range int32(txnPartitions) {
		x.readers = append(x.readers, &committedReader{coordinated: x, audit: x.book.follow(place{txnTopic, index})})
	}
	x.w.spawn("reader", x.runReaders)
	if x.cleanup == deleting {
		x.run("pruner", x.runPruner)
	}
	return true
}

func (x *coordinated) startGroup(c *client) bool {
	if !x.createStateTopic(c, group.Topic, 0) {
		return false
	}
	x.book.follow(x.home(group.Topic, x.group.name))
	for i := range oneOf(x.w, 2, 2, 3) {
		x.fill(&seat{name: fmt.Sprint("clerk", i), static: x.w.chance(30), run: x.runMember})
	}
	x.w.spawn("watcher", x.runWatcher)
	return true
}

// createStateTopic leaves it to the brokers, unless the topic is to be compacted within seconds.
func (x *coordinated) createStateTopic(c *client, name string, coordinatorType int8) bool {
	if x.compacts {
		return c.createTopic(name, 1, map[string]string{"cleanup.policy": "compact", "segment.ms": "600", "min.cleanable.dirty.ratio": "0"}) != nil
	}
	for x.w.image.Topic(name) == nil {
		c.ask(c.anyBroker(), &kmsg.FindCoordinatorRequest{CoordinatorType: coordinatorType, CoordinatorKeys: []string{"any"}})
		if !c.sleep(x.w.upTo(x.pace)) {
			return false
		}
	}
	return true
}

func (x *coordinated) run(name string, run func(*client)) {
	x.running++
	x.w.spawn(name, func(c *client) {
		run(c)
		x.running--
	})
}

func (x *coordinated) fill(s *seat) {
	s.started++
	process := fmt.Sprint(s.name, ".", s.started)
	s.process = process
	x.run(process, func(c *client) { s.run(s, c, process) })
}

// replace starts a seat's next process, and reports whether the last is to stop.
func (x *coordinated) replace(s *seat) (stop bool) {
	if x.fill(s); x.w.chance(50) {
		return true
	}
	x.w.count("zombie")
	return false
}

// done requires that no transaction hang: the readers must reach the ends of their partitions.
func (x *coordinated) done() bool {
	if x.running > 0 {
		return false
	}
	x.book.catchUp()
	return !x.book.hasOpen() && !slices.ContainsFunc(x.readers, func(r *committedReader) bool { return r.position < r.audit.ledger.end() })
}

func (x *coordinated) verify() {
	x.book.close()
	for _, name := range []string{txn.Topic, group.Topic} {
		topic := x.w.image.Topic(name)
		if topic == nil {
			continue
		}
		state := topic.Partition(0)
		if state.LeaderEpoch > 0 {
			x.w.count("coordinator moved")
		}
		leader := x.w.brokers[state.Leader-1].copyOf(metadata.PartitionID{Topic: topic.ID})
		if first, _ := read(leader.log, 0, leader.end); len(first) > 0 && leader.ledger.at[0] != nil && !slices.Equal(first[:crcOffset+4], leader.ledger.at[0][:crcOffset+4]) {
			x.w.count("coordinator's log compacted")
		}
	}
}

// ambush at times strikes a coordinator while it works on the request that is about to be sent.
func (x *coordinated) ambush(home place) {
	w := x.w
	leader := w.image.Partition(w.idOf(home)).Leader
	if leader == metadata.NoBroker || !x.rarely(x.ambushes) {
		return
	}
	w.after(w.upTo(3*w.plan.latency), func() {
		if w.calm {
			return
		}
		w.count("coordinator ambushed")
		if b := w.brokers[leader-1]; w.chance(70) {
			w.crash(b, oneOf(w, ofProcess, ofPower))
		} else {
			w.cut(b.host, w.hosts[:len(w.voters)+len(w.brokers)], true, true)
		}
	})
}

// rarely is a chance of misbehaving, which is none in the calm.
func (x *coordinated) rarely(percent int) bool { return x.w.mishap(10 * percent) }

func (x *coordinated) anyPlace() place { return place{txnTopic, x.w.rand.Int32N(txnPartitions)} }

// home is the partition of a state topic that holds a key.
func (x *coordinated) home(topic, key string) place {
	return place{topic, coordinator.PartitionFor(key, x.w.image.Topic(topic).PartitionCount())}
}

// errUnknown is a request that may or may not have taken effect.
var errUnknown = errors.New("no final answer came")

func isAmong(err error, kinds []*kerr.Error) bool {
	return slices.ContainsFunc(kinds, func(kind *kerr.Error) bool { return errors.Is(err, kind) })
}

// expect reports whether a request succeeded, and fails the run on a refusal that its sender has not earned.
func (x *coordinated) expect(req kmsg.Request, err error, earned ...*kerr.Error) bool {
	if x.forgets && errors.Is(err, kerr.InvalidProducerIDMapping) {
		x.w.count("transactional ID expired")
	} else if err != nil && !errors.Is(err, errUnknown) && !isAmong(err, earned) {
		x.w.fail("%s was refused with %v", kmsg.NameForKey(req.Key()), err)
	}
	return err == nil
}

// once asks a partition's leader. What is worth asking again is errUnknown.
func once[R kmsg.Response](c *client, to place, req kmsg.Request, code func(R) int16) (R, error) {
	leader := c.leaderOf(to.topic, to.index)
	asked := leader
	if c.w.mishap(150) {
		// FindCoordinator names no epoch, so a client can go back to a deposed one.
		asked = c.anyBroker()
	}
	resp, ok := c.ask(asked, req).(R)
	if !ok {
		return resp, errUnknown
	}
	err := kerr.ErrorForCode(code(resp))
	// A deposed leader lacks the latest batches, and sessions here are too short for it to doubt in time.
	strayed := asked != leader && errors.Is(err, kerr.OutOfOrderSequenceNumber)
	if kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions) || strayed {
		err = errUnknown
	}
	return resp, err
}

// insist asks until there is an answer, or the world ends.
func insist[R kmsg.Response](c *client, to place, req kmsg.Request, code func(R) int16) (R, error) {
	for {
		if resp, err := once(c, to, req, code); !errors.Is(err, errUnknown) || !c.sleep(c.w.upTo(retryPause)) {
			return resp, err
		}
	}
}

// try is insist for a client that may give up.
func try[R kmsg.Response](c *client, to place, req kmsg.Request, code func(R) int16) (R, error) {
	for {
		if resp, err := once(c, to, req, code); !errors.Is(err, errUnknown) || c.w.chance(15) || !c.sleep(c.w.upTo(retryPause)) {
			return resp, err
		}
	}
}
