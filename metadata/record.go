package metadata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Record is one change to an Image. Its kinds are the value types of this package.
type Record interface {
	kind() kind
	applyTo(*builder) error
}

// kind numbers a type of record in the stored encodings. A number is never reused.
type kind uint16

const (
	kindSetClusterID kind = 1 + iota
	kindSetFeature
	kindSetVoter
	kindRegisterBroker
	kindChangeBroker
	kindSetNodeConfig
	kindCreateTopic
	kindSetTopicConfig
	kindDeleteTopic
	kindSetPartition
	kindReserveProducerIDs
	kindSetGroupConfig
)

// kinds gives each kind's decoder, and the level of kontiki.metadata.version
// from which every node can read it.
var kinds = map[kind]struct {
	since  int16
	decode func([]byte) ([]Record, error)
}{
	kindSetClusterID:       {1, decodeAs[SetClusterID]},
	kindSetFeature:         {1, decodeAs[SetFeature]},
	kindSetVoter:           {1, decodeAs[SetVoter]},
	kindRegisterBroker:     {1, decodeAs[RegisterBroker]},
	kindChangeBroker:       {1, decodeAs[ChangeBroker]},
	kindSetNodeConfig:      {1, decodeAs[SetNodeConfig]},
	kindCreateTopic:        {1, decodeAs[CreateTopic]},
	kindSetTopicConfig:     {1, decodeAs[SetTopicConfig]},
	kindDeleteTopic:        {1, decodeAs[DeleteTopic]},
	kindSetPartition:       {1, decodePartitionRun},
	kindReserveProducerIDs: {1, decodeAs[ReserveProducerIDs]},
	kindSetGeneration:      {1, decodeAs[SetGeneration]},
	kindSetUnconfirmed:     {1, decodeAs[SetUnconfirmed]},
	kindSetGroupConfig:     {1, decodeAs[SetGroupConfig]},
	kindSetOfflineDirs:     {1, decodeAs[SetOfflineDirs]},
	kindUnregisterBroker:   {1, decodeAs[UnregisterBroker]},
	kindCordonDirectories:  {1, decodeAs[CordonDirectories]},
	kindSetPlan:            {1, decodeAs[SetPlan]},
	kindQueueMoves:         {1, decodeAs[QueueMoves]},
	kindDequeueMoves:       {1, decodeAs[DequeueMoves]},
	kindRemoveVoter:        {1, decodeAs[RemoveVoter]},
	kindSetLease:           {1, decodeAs[SetLease]},
	kindEndLease:           {1, decodeAs[EndLease]},
	kindSetRoll:            {1, decodeAs[SetRoll]},
	kindAddACL:             {1, decodeAs[AddACL]},
	kindRemoveACL:          {1, decodeAs[RemoveACL]},
	kindSetScramCredential: {1, decodeAs[SetScramCredential]},
	kindSetClientQuota:     {1, decodeAs[SetClientQuota]},
	kindSetRemote:          {1, decodeAs[SetRemote]},
}

// SetClusterID names the cluster, once.
type SetClusterID struct {
	ID string `cbor:"1,keyasint"`
}

func (SetClusterID) kind() kind { return kindSetClusterID }

func (r SetClusterID) applyTo(b *builder) error {
	if b.clusterID != "" {
		return fmt.Errorf("cluster %q cannot be renamed %q", b.clusterID, r.ID)
	}
	b.clusterID = r.ID
	return nil
}

// SetFeature finalizes a feature's level. Level 0 turns it off.
type SetFeature struct {
	Name  string `cbor:"1,keyasint"`
	Level int16  `cbor:"2,keyasint"`
}

func (SetFeature) kind() kind { return kindSetFeature }

func (r SetFeature) applyTo(b *builder) error {
	if r.Name == formatFeature && r.Level > latestFormatLevel {
		return fmt.Errorf("%s is %d and this release supports up to %d: upgrade this node", r.Name, r.Level, latestFormatLevel)
	}
	b.features = withEntry(b.features, r.Name, r.Level, r.Level != 0)
	b.featuresEpoch++
	b.delta.Features = true
	return nil
}

// RegisterBroker adds a broker, or replaces its registration with a newer one.
type RegisterBroker struct {
	Broker Broker `cbor:"1,keyasint"`
}

func (RegisterBroker) kind() kind { return kindRegisterBroker }

func (r RegisterBroker) applyTo(b *builder) error {
	broker := r.Broker
	if old := b.Broker(broker.ID); old != nil && broker.Epoch <= old.Epoch {
		return fmt.Errorf("epoch %d of broker %d is not above its last, %d", broker.Epoch, broker.ID, old.Epoch)
	}
	if broker.RegisteredAt == 0 {
		broker.RegisteredAt = b.offset
	}
	b.lastBrokerEpoch = max(b.lastBrokerEpoch, broker.Epoch)
	b.putBroker(&broker)
	return nil
}

// ChangeBroker sets the state of a registration.
type ChangeBroker struct {
	ID           BrokerID    `cbor:"1,keyasint"`
	Epoch        BrokerEpoch `cbor:"2,keyasint"`
	Fenced       bool        `cbor:"3,keyasint,omitempty"`
	ShuttingDown bool        `cbor:"4,keyasint,omitempty"`
}

func (ChangeBroker) kind() kind { return kindChangeBroker }

func (r ChangeBroker) applyTo(b *builder) error {
	old := b.Broker(r.ID)
	if old == nil || old.Epoch != r.Epoch {
		return fmt.Errorf("broker %d is not registered with epoch %d", r.ID, r.Epoch)
	}
	broker := *old
	broker.Fenced, broker.ShuttingDown = r.Fenced, r.ShuttingDown
	b.putBroker(&broker)
	return nil
}

// ControllerFile stands, in SetNodeConfig and BrokerConfig, for the file of the active controller. The
// image holds what that says of the settings that it applies for the whole cluster, so that brokers can report them.
const ControllerFile BrokerID = -2

// SetNodeConfig changes a setting of one broker or, for NoBroker, the cluster
// default. A nil Value removes it.
type SetNodeConfig struct {
	Broker BrokerID `cbor:"1,keyasint"`
	Name   string   `cbor:"2,keyasint"`
	Value  *string  `cbor:"3,keyasint"`
}

func (SetNodeConfig) kind() kind { return kindSetNodeConfig }

func (r SetNodeConfig) applyTo(b *builder) error {
	settings := withSetting(b.nodeConfigs[r.Broker], r.Name, r.Value)
	b.nodeConfigs = withEntry(b.nodeConfigs, r.Broker, settings, len(settings) > 0)
	b.delta.NodeConfigs = true
	return nil
}

// SetGroupConfig changes a setting of a group, which need not exist. A nil Value removes it.
type SetGroupConfig struct {
	Group string  `cbor:"1,keyasint"`
	Name  string  `cbor:"2,keyasint"`
	Value *string `cbor:"3,keyasint"`
}

func (SetGroupConfig) kind() kind { return kindSetGroupConfig }

func (r SetGroupConfig) applyTo(b *builder) error {
	if settings := withSetting(b.GroupConfig(r.Group), r.Name, r.Value); len(settings) > 0 {
		b.groupConfigs, _, _ = b.groupConfigs.Insert([]byte(r.Group), settings)
	} else {
		b.groupConfigs, _, _ = b.groupConfigs.Delete([]byte(r.Group))
	}
	b.delta.GroupConfigs = append(b.delta.GroupConfigs, r.Group)
	return nil
}

// CreateTopic adds a topic, whose partitions follow as SetPartition records.
type CreateTopic struct {
	ID     UUID              `cbor:"1,keyasint"`
	Name   string            `cbor:"2,keyasint"`
	Config map[string]string `cbor:"3,keyasint,omitempty"`
}

func (CreateTopic) kind() kind { return kindCreateTopic }

func (r CreateTopic) applyTo(b *builder) error {
	if r.Name == "" || r.ID == (UUID{}) {
		return errors.New("a topic needs a name and an ID")
	}
	return b.addTopic(&Topic{ID: r.ID, Name: r.Name, Config: r.Config})
}

// SetTopicConfig changes a setting of a topic. A nil Value removes it.
type SetTopicConfig struct {
	Topic UUID    `cbor:"1,keyasint"`
	Name  string  `cbor:"2,keyasint"`
	Value *string `cbor:"3,keyasint"`
}

func (SetTopicConfig) kind() kind { return kindSetTopicConfig }

func (r SetTopicConfig) applyTo(b *builder) error {
	t, err := b.edit(r.Topic)
	if err != nil {
		return err
	}
	t.Config = withSetting(t.Config, r.Name, r.Value)
	b.delta.TopicConfigs = append(b.delta.TopicConfigs, r.Topic)
	return nil
}

// DeleteTopic removes a topic and its partitions.
type DeleteTopic struct {
	ID UUID `cbor:"1,keyasint"`
}

func (DeleteTopic) kind() kind { return kindDeleteTopic }

func (r DeleteTopic) applyTo(b *builder) error { return b.removeTopic(r.ID) }

// SetPartition gives the whole state of a partition. An Index equal to the
// topic's partition count adds one.
type SetPartition struct {
	Topic UUID
	Index int32
	State Partition
}

func (SetPartition) kind() kind { return kindSetPartition }

func (r SetPartition) applyTo(b *builder) error {
	t, err := b.edit(r.Topic)
	if err != nil {
		return err
	}
	if r.Index < 0 || r.Index > t.count {
		return fmt.Errorf("topic %q has %d partitions, so %d cannot be the next", t.Name, t.count, r.Index)
	}
	old, p := t.Partition(r.Index), new(r.State)
	if err := p.checkFollows(old); err != nil {
		return fmt.Errorf("partition %d of topic %q: %w", r.Index, t.Name, err)
	}
	// Equal lists share memory, and are clipped so that a reader's append copies.
	p.Replicas, p.ISR = slices.Clip(p.Replicas), slices.Clip(p.ISR)
	p.ELR, p.LastKnownELR = slices.Clip(p.ELR), slices.Clip(p.LastKnownELR)
	p.Adding, p.Removing = slices.Clip(p.Adding), slices.Clip(p.Removing)
	p.Offline = slices.Clip(p.Offline)
	if old != nil && slices.Equal(old.Replicas, p.Replicas) {
		p.Replicas = old.Replicas
	} else {
		b.addLoad(old, -1)
		b.addLoad(p, +1)
	}
	if slices.Equal(p.ISR, p.Replicas) {
		p.ISR = p.Replicas
	}
	t.put(r.Index, p)
	return nil
}

// ReserveProducerIDs gives away the producer IDs below Next that were still free.
type ReserveProducerIDs struct {
	Next int64 `cbor:"1,keyasint"`
}

func (ReserveProducerIDs) kind() kind { return kindReserveProducerIDs }

func (r ReserveProducerIDs) applyTo(b *builder) error {
	if r.Next < b.nextProducerID {
		return fmt.Errorf("the next producer ID goes back from %d to %d", b.nextProducerID, r.Next)
	}
	b.nextProducerID = r.Next
	return nil
}

// withEntry returns a copy of m in which key has value if present, and is absent otherwise.
func withEntry[K comparable, V any](m map[K]V, key K, value V, present bool) map[K]V {
	next := make(map[K]V, len(m)+1)
	maps.Copy(next, m)
	if present {
		next[key] = value
	} else {
		delete(next, key)
	}
	return next
}

func withSetting(settings map[string]string, name string, value *string) map[string]string {
	if value == nil {
		return withEntry(settings, name, "", false)
	}
	return withEntry(settings, name, *value, true)
}
