package metadata

import (
	"fmt"
	"slices"
)

const kindUnregisterBroker kind = 17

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
