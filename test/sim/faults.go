//go:build sim

package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
)

type fault struct {
	weight int
	strike func(*world)
}

var faults = []fault{
	{3, func(w *world) { w.crashSoon(w.victim(), ofProcess) }},
	{3, func(w *world) { w.crashSoon(w.victim(), ofPower) }},
	{1, func(w *world) { w.crashSoon(w.victim(), ofDisk) }},
	{2, func(w *world) { w.stop(w.victim()) }},
	{1, (*world).crashAll},
	{1, (*world).pause},
	{3, (*world).partition},
	{1, (*world).isolate},
	{1, (*world).failOver},
	{2, (*world).reassign},
	{1, (*world).electPreferred},
	{1, (*world).changeMinISR},
	{1, (*world).failDisk},
	{1, (*world).moveBetweenDisks},
	{1, (*world).rot},
}

func (w *world) disturb() {
	if w.calm {
		return
	}
	oneOf(w, w.plan.faults...).strike(w)
	w.after(w.awhile(4*w.plan.faultEvery), w.disturb)
}

// becalm ends the faults. Brokers that are down, and a controller, come back in their own time.
func (w *world) becalm() {
	w.note("CALM")
	w.calm, w.cuts = true, nil
	for _, h := range w.hosts {
		h.pauses = 0
	}
	w.mend()
}

// victim favours leaders.
func (w *world) victim() *broker {
	if _, _, p := w.anyPartition(); p != nil && p.Leader != metadata.NoBroker && w.chance(50) {
		return w.brokers[p.Leader-1]
	}
	return oneOf(w, w.brokers...)
}

// anyPartition returns a nil state if there is none.
func (w *world) anyPartition() (topic string, index int32, state *metadata.Partition) {
	topics := slices.Collect(w.image.Topics())
	if len(topics) == 0 {
		return "", 0, nil
	}
	t := oneOf(w, topics...)
	index = w.rand.Int32N(t.PartitionCount())
	return t.Name, index, t.Partition(index)
}

// crashSoon crashes a broker now, or in the midst of its work on the disk: perhaps that of stopping or recovering.
func (w *world) crashSoon(b *broker, lost loss) {
	if w.chance(50) {
		w.crash(b, lost)
		return
	}
	if w.start(b); w.chance(20) {
		w.stop(b)
	}
	b.life.fuse, b.life.doom = 1+w.rand.IntN(12), func(faultfs.Op) error {
		w.count("crash at a call to the disk")
		w.crash(b, lost)
		return nil
	}
}

func (w *world) crashAll() {
	w.count("every broker crashed")
	for _, i := range w.rand.Perm(len(w.brokers)) {
		w.crash(w.brokers[i], ofPower)
	}
	if w.chance(50) {
		w.failOver()
	}
}

// until undoes a fault after a while, unless the calm has.
func (w *world) until(undo func()) {
	w.after(w.awhile(4*time.Second), func() {
		if !w.calm {
			undo()
			w.mend()
		}
	})
}

// pause holds all that a node sends and is sent. Its timers go on.
func (w *world) pause() {
	h := oneOf(w, w.victim().host, w.victim().host, oneOf(w, w.voters...).host)
	w.note("FAULT %s pauses", h.name)
	w.count("pause")
	h.pauses++
	w.until(func() {
		w.note("%s resumes", h.name)
		h.pauses--
	})
}

// partition cuts a broker off from one or all of the others, or from the controllers, one way or both.
func (w *world) partition() {
	var brokers, voters []*host
	for _, b := range w.brokers {
		brokers = append(brokers, b.host)
	}
	for _, v := range w.voters {
		voters = append(voters, v.host)
	}
	ways := oneOf(w, [2]bool{true, true}, [2]bool{true, false}, [2]bool{false, true})
	w.cut(w.victim().host, oneOf(w, brokers, voters, []*host{oneOf(w, brokers...)}), ways[0], ways[1])
}

// isolate leaves a broker only its clients.
func (w *world) isolate() {
	w.cut(w.victim().host, w.hosts[:len(w.voters)+len(w.brokers)], true, true)
}

func (w *world) cut(h *host, others []*host, outward, inward bool) {
	var links [][2]*host
	var names []string
	for _, other := range others {
		if other != h && outward {
			links, names = append(links, [2]*host{h, other}), append(names, h.name+">"+other.name)
		}
		if other != h && inward {
			links, names = append(links, [2]*host{other, h}), append(names, other.name+">"+h.name)
		}
	}
	w.note("FAULT cut %v", names)
	w.count("network partition")
	if w.cuts == nil {
		w.cuts = map[[2]*host]int{}
	}
	for _, link := range links {
		w.cuts[link]++
	}
	w.until(func() {
		w.note("mended %v", names)
		for _, link := range links {
			w.cuts[link]--
		}
	})
}

// administer sends a request once, whatever comes of it.
func (w *world) administer(req kmsg.Request) {
	w.spawn("admin", func(c *client) { c.ask(c.anyBroker(), req) })
}

// reassign moves a partition, changes the target of a move, or cancels one.
func (w *world) reassign() {
	topic, index, state := w.anyPartition()
	if state == nil {
		return
	}
	target := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: index}
	if !state.Moving() || w.chance(50) {
		// Fewer replicas than the minimum ISR would lower it, and with it what may be lost.
		size := oneOf(w, w.plan.replicas, w.plan.replicas, w.plan.minISR+w.rand.IntN(len(w.brokers)-w.plan.minISR+1))
		for _, i := range w.rand.Perm(len(w.brokers))[:size] {
			target.Replicas = append(target.Replicas, w.brokers[i].id)
		}
	}
	w.note("FAULT %s-%d is to move to %v", topic, index, target.Replicas)
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.TimeoutMillis = 2000
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{target}}}
	w.administer(req)
}

func (w *world) electPreferred() {
	req := kmsg.NewPtrElectLeadersRequest()
	req.TimeoutMillis = 2000
	w.administer(req)
}

// changeMinISR never goes below the plan's, on which mayLose relies.
func (w *world) changeMinISR() {
	value := strconv.Itoa(w.plan.minISR + w.rand.IntN(2))
	w.note("FAULT min.insync.replicas is to be %s", value)
	w.administer(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: lastingTopic,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "min.insync.replicas", Value: &value}},
	}}})
}
