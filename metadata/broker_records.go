package metadata

import (
	"fmt"
	"slices"
)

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
	return b.changeBroker(r.ID, r.Epoch, func(broker *Broker) { broker.Fenced, broker.ShuttingDown = r.Fenced, r.ShuttingDown })
}

// SetOfflineDirs names the log directories that a registration cannot use.
type SetOfflineDirs struct {
	ID    BrokerID    `cbor:"1,keyasint"`
	Epoch BrokerEpoch `cbor:"2,keyasint"`
	Paths []string    `cbor:"3,keyasint"`
}

func (SetOfflineDirs) kind() kind { return kindSetOfflineDirs }

func (r SetOfflineDirs) applyTo(b *builder) error {
	return b.changeBroker(r.ID, r.Epoch, func(broker *Broker) { broker.OfflineDirs = r.Paths })
}

// CordonDirectories records which of its directories a broker reports as cordoned (KIP-1066).
type CordonDirectories struct {
	Broker      BrokerID `cbor:"1,keyasint"`
	Directories []UUID   `cbor:"2,keyasint,omitempty"`
}

func (CordonDirectories) kind() kind { return kindCordonDirectories }

func (r CordonDirectories) applyTo(b *builder) error {
	old := b.Broker(r.Broker)
	if old == nil {
		return fmt.Errorf("broker %d is not registered", r.Broker)
	}
	broker := *old
	broker.Cordoned = r.Directories
	b.putBroker(&broker)
	return nil
}

// UnregisterBroker forgets a broker that holds no replica. Its ID may register again.
type UnregisterBroker struct {
	ID BrokerID `cbor:"1,keyasint"`
}

func (UnregisterBroker) kind() kind { return kindUnregisterBroker }

func (r UnregisterBroker) applyTo(b *builder) error {
	i, found := b.findBroker(r.ID)
	if !found {
		return fmt.Errorf("broker %d is not registered", r.ID)
	}
	if replicas := b.loads[r.ID].Replicas + b.loadChanges[r.ID].Replicas; replicas > 0 {
		return fmt.Errorf("broker %d holds %d replicas", r.ID, replicas)
	}
	b.brokers = slices.Concat(b.brokers[:i], b.brokers[i+1:])
	b.delta.Brokers = append(b.delta.Brokers, r.ID)
	return nil
}

// changeBroker replaces a registration with a changed copy.
func (b *builder) changeBroker(id BrokerID, epoch BrokerEpoch, change func(*Broker)) error {
	old := b.Broker(id)
	if old == nil || old.Epoch != epoch {
		return fmt.Errorf("broker %d is not registered with epoch %d", id, epoch)
	}
	broker := *old
	change(&broker)
	b.putBroker(&broker)
	return nil
}

func (b *builder) putBroker(broker *Broker) {
	i, found := b.findBroker(broker.ID)
	rest := b.brokers[i:]
	if found {
		rest = rest[1:]
	}
	b.brokers = slices.Concat(b.brokers[:i], []*Broker{broker}, rest)
	b.delta.Brokers = append(b.delta.Brokers, broker.ID)
}
