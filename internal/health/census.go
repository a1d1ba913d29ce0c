package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

const maxExamples = 3

// Census sums up one image.
type Census struct {
	Brokers    []*metadata.Broker `cbor:"1,keyasint,omitempty"`
	Leases     []*metadata.Lease  `cbor:"2,keyasint,omitempty"`
	Roll       *metadata.Roll     `cbor:"3,keyasint,omitempty"`
	Topics     int                `cbor:"4,keyasint"`
	Partitions int                `cbor:"5,keyasint"`
	Moving     int                `cbor:"6,keyasint"`
	// Troubles has the worst first, and then the largest.
	Troubles []*Trouble `cbor:"7,keyasint,omitempty"`

	RestorePending bool   `cbor:"25,keyasint,omitempty"`
	Unconfirmed    Sample `cbor:"26,keyasint"`

	SingleReplica Sample `cbor:"8,keyasint"`
	HighMinISR    Sample `cbor:"9,keyasint"`
	Throttled     Sample `cbor:"10,keyasint"`

	// Plan is nil unless one is running.
	Plan     *metadata.Plan      `cbor:"17,keyasint,omitempty"`
	Cordoned []metadata.BrokerID `cbor:"18,keyasint,omitempty"`
}

// Sample counts things, and names the first few.
type Sample struct {
	Count    int      `cbor:"1,keyasint"`
	Examples []string `cbor:"2,keyasint,omitempty"`
}

func (s *Sample) add(format string, args ...any) {
	if s.Count++; len(s.Examples) < maxExamples {
		s.Examples = append(s.Examples, fmt.Sprintf(format, args...))
	}
}

// Condition is how badly off a partition is. Each has only its worst.
type Condition int

// The conditions, worst first.
const (
	Offline Condition = iota
	UnderMinISR
	UnderReplicated
)

// Trouble is the partitions that have one condition for one cause.
type Trouble struct {
	Condition Condition `cbor:"1,keyasint"`
	// Down and Behind are the brokers whose replicas are missed: those that are
	// fenced or stopping, and those that run.
	Down       []metadata.BrokerID `cbor:"2,keyasint,omitempty"`
	Behind     []metadata.BrokerID `cbor:"3,keyasint,omitempty"`
	Partitions Sample              `cbor:"4,keyasint"`
	// Diskless are the brokers that run, but have the replica in a failed log directory.
	Diskless []metadata.BrokerID `cbor:"5,keyasint,omitempty"`
}

// takeCensus visits every partition once.
func takeCensus(img *metadata.Image) *Census {
	c := &Census{Brokers: slices.Collect(img.Brokers()), Leases: slices.Collect(img.Leases()), Roll: img.Roll()}
	c.RestorePending = img.Generation().Pending
	c.countMoves(img)
	if hasRate(img.ClusterConfig()) {
		c.Throttled.add("the cluster's default")
	}
	for _, b := range c.Brokers {
		if hasRate(img.BrokerConfig(b.ID)) {
			c.Throttled.add("broker %d", b.ID)
		}
	}
	troubles := map[string]*Trouble{}
	for topic := range img.Topics() {
		c.countTopic(img, topic, troubles)
	}
	for _, cause := range slices.Sorted(maps.Keys(troubles)) {
		c.Troubles = append(c.Troubles, troubles[cause])
	}
	slices.SortStableFunc(c.Troubles, func(a, b *Trouble) int {
		return cmp.Or(cmp.Compare(a.Condition, b.Condition), cmp.Compare(b.Partitions.Count, a.Partitions.Count))
	})
	return c
}

func hasRate(settings map[string]string) bool {
	return settings[config.LeaderThrottledRate.Name] != "" || settings[config.FollowerThrottledRate.Name] != ""
}

func (c *Census) countTopic(img *metadata.Image, topic *metadata.Topic, troubles map[string]*Trouble) {
	c.Topics++
	if topic.Unconfirmed {
		c.Unconfirmed.add("%s", topic.Name)
	}
	fewest := topic.Partition(0).ReplicationFactor()
	for index, p := range topic.Partitions() {
		c.Partitions++
		if p.Moving() {
			c.Moving++
		}
		fewest = min(fewest, p.ReplicationFactor())
		if t := troubleOf(img, topic, p); t != nil {
			cause := fmt.Sprint(t.Condition, t.Down, t.Behind, t.Diskless)
			troubles[cause] = cmp.Or(troubles[cause], t)
			troubles[cause].Partitions.add("%s-%d", topic.Name, index)
		}
	}
	if fewest == 1 {
		c.SingleReplica.add("%s", topic.Name)
	}
	name := config.MinInsyncReplicas.Name
	if asked, _ := strconv.Atoi(cmp.Or(topic.Config[name], img.ClusterConfig()[name])); asked > fewest {
		c.HighMinISR.add("%s (%d > %d)", topic.Name, asked, fewest)
	}
	if topic.Config[config.LeaderThrottledReplicas] != "" || topic.Config[config.FollowerThrottledReplicas] != "" {
		c.Throttled.add("topic %s", topic.Name)
	}
}

// troubleOf returns nil for a partition that has none. A replica that a move is adding is not missed.
func troubleOf(img *metadata.Image, topic *metadata.Topic, p *metadata.Partition) *Trouble {
	if p.Leader != metadata.NoBroker && len(p.ISR) >= p.ReplicationFactor() {
		return nil
	}
	t := &Trouble{Condition: UnderReplicated}
	if p.Leader == metadata.NoBroker {
		t.Condition = Offline
	} else if len(p.ISR) < img.MinISR(topic, p) {
		t.Condition = UnderMinISR
	}
	for _, id := range slices.Sorted(slices.Values(p.Replicas)) {
		switch {
		case t.Condition != Offline && (slices.Contains(p.ISR, id) || slices.Contains(p.Adding, id)):
		case img.Broker(id).Active() && p.IsOffline(id):
			t.Diskless = append(t.Diskless, id)
		case img.Broker(id).Active():
			t.Behind = append(t.Behind, id)
		default:
			t.Down = append(t.Down, id)
		}
	}
	return t
}
