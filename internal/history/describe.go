package history

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// Describe tells what the entry at offset did in turning before into after.
func Describe(offset int64, entry metadata.Entry, before, after *metadata.Image, delta metadata.Delta) Event {
	d := describer{before: before, after: after}
	for _, record := range entry.Records {
		switch r := record.(type) {
		case metadata.SetPartition: // The delta has it.
		case metadata.SetRemote:
			d.remote(r)
		default:
			d.changes = append(d.changes, d.record(record))
		}
	}
	d.partitions(delta.Partitions)
	return Event{Offset: offset, TimeMillis: entry.Time.UnixMilli(), Cause: entry.Cause, Changes: d.changes}
}

type describer struct {
	before, after *metadata.Image
	changes       []Change
}

// record words the records of nodes, topics and settings. It passes others on to operation, then access, then general.
func (d *describer) record(record metadata.Record) Change {
	switch r := record.(type) {
	case metadata.SetClusterID:
		return Change{Text: "cluster " + r.ID + " was founded"}
	case metadata.SetFeature:
		return Change{Text: fmt.Sprintf("feature %s went from level %d to %d", r.Name, d.before.Features()[r.Name], r.Level)}
	case metadata.SetVoter:
		if r.Directory == (metadata.UUID{}) {
			return ofNode(r.ID, "controller", "is a voter, whose directory is not known yet")
		}
		return ofNode(r.ID, "controller", "is a voter, with directory "+r.Directory.String())
	case metadata.RemoveVoter:
		return ofNode(r.ID, "controller", "is no longer a voter")
	case metadata.RegisterBroker:
		return ofNode(r.Broker.ID, "broker", d.registration(r.Broker))
	case metadata.ChangeBroker:
		return ofNode(r.ID, "broker", d.brokerState(r))
	case metadata.UnregisterBroker:
		return ofNode(r.ID, "broker", "was unregistered")
	case metadata.SetNodeConfig:
		return d.nodeSetting(r)
	case metadata.SetGroupConfig:
		return Change{Text: fmt.Sprintf("group %.200q: %s", r.Group, setting(r.Name, d.before.GroupConfig(r.Group), r.Value))}
	case metadata.CreateTopic:
		return d.creation(r)
	case metadata.SetTopicConfig:
		t := d.topic(r.Topic)
		return Change{Text: setting(r.Name, t.Config, r.Value), Topics: []Target{{Topic: t.Name}}}
	case metadata.DeleteTopic:
		t := d.topic(r.ID)
		return Change{Text: "deleted, with " + count(int(t.PartitionCount()), "partition"), Topics: []Target{{Topic: t.Name}}, Nodes: holders(t)}
	case metadata.ReserveProducerIDs:
		return Change{Text: fmt.Sprintf("the producer IDs from %d to %d were given out", d.before.NextProducerID(), r.Next-1)}
	}
	return d.operation(record)
}

func ofNode(id metadata.BrokerID, role, what string) Change {
	return Change{Text: fmt.Sprintf("%s %d %s", role, id, what), Nodes: []int32{int32(id)}}
}

// topic finds a topic as it was, or else as it became.
func (d *describer) topic(id metadata.UUID) *metadata.Topic {
	if t := d.findTopic(id); t != nil {
		return t
	}
	return &metadata.Topic{Name: id.String()}
}

func (d *describer) findTopic(id metadata.UUID) *metadata.Topic {
	if t := d.before.TopicByID(id); t != nil {
		return t
	}
	return d.after.TopicByID(id)
}

func (d *describer) registration(b metadata.Broker) string {
	what := "registered"
	if old := d.before.Broker(b.ID); old != nil && slices.Equal(old.Directories, b.Directories) {
		what = "restarted"
	} else if old != nil {
		what = "restarted on other log directories"
	}
	what += fmt.Sprintf(", with epoch %d", b.Epoch)
	if len(b.Endpoints) > 0 {
		what += " at " + b.Endpoints[0].Address()
	}
	return what
}

func (d *describer) brokerState(r metadata.ChangeBroker) string {
	old := d.before.Broker(r.ID)
	switch {
	case r.Fenced && old != nil && old.ShuttingDown:
		return "finished shutting down"
	case r.Fenced:
		return "was fenced: it may neither lead nor be in an ISR"
	case r.ShuttingDown:
		return "began to shut down"
	}
	return "was unfenced, and serves clients"
}

func (d *describer) nodeSetting(r metadata.SetNodeConfig) Change {
	text := setting(r.Name, d.before.BrokerConfig(r.Broker), r.Value)
	switch r.Broker {
	case metadata.NoBroker:
		return Change{Text: "cluster default: " + text}
	case metadata.ControllerFile:
		return Change{Text: "active controller's file: " + text}
	}
	return Change{Text: fmt.Sprintf("broker %d: %s", r.Broker, text), Nodes: []int32{int32(r.Broker)}}
}

func setting(name string, old map[string]string, value *string) string {
	text := name + " was removed"
	if value != nil {
		text = name + " was set to " + settingValue(name, *value)
	}
	if was, ok := old[name]; ok && config.MayShow(name) {
		text += " (it was " + settingValue(name, was) + ")"
	}
	return text
}

func settingValue(name, value string) string {
	const most = 200
	switch {
	case !config.MayShow(name):
		return hidden
	case len(value) > most:
		return strconv.Quote(value[:most]) + "..."
	}
	return strconv.Quote(value)
}

func (d *describer) creation(r metadata.CreateTopic) Change {
	c := Change{Text: "created", Topics: []Target{{Topic: r.Name}}}
	if t := d.after.TopicByID(r.ID); t != nil && t.PartitionCount() > 0 {
		c.Nodes = holders(t)
		c.Text += fmt.Sprintf(" with %s of %s", count(int(t.PartitionCount()), "partition"), count(len(t.Partition(0).Replicas), "replica"))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Config)) {
		c.Text += ", " + name + "=" + settingValue(name, r.Config[name])
	}
	return c
}

// holders lists the brokers that have a replica of t.
func holders(t *metadata.Topic) (nodes []int32) {
	for _, p := range t.Partitions() {
		nodes = withNodes(nodes, p.Replicas...)
	}
	return nodes
}

// withNodes adds to a sorted set, and leaves out the ID of nobody.
func withNodes(nodes []int32, ids ...metadata.BrokerID) []int32 {
	for _, id := range ids {
		if i, found := slices.BinarySearch(nodes, int32(id)); !found && id >= 0 {
			nodes = slices.Insert(nodes, i, int32(id))
		}
	}
	return nodes
}

func list[N ~int32](numbers []N) string {
	if len(numbers) == 0 {
		return "none"
	}
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = strconv.Itoa(int(n))
	}
	return strings.Join(texts, ",")
}

func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}
