package metadata

import "fmt"

const kindSetOfflineDirs kind = 28

// SetOfflineDirs names the log directories that a registration cannot use.
type SetOfflineDirs struct {
	ID    BrokerID    `cbor:"1,keyasint"`
	Epoch BrokerEpoch `cbor:"2,keyasint"`
	Paths []string    `cbor:"3,keyasint"`
}

func (SetOfflineDirs) kind() kind { return kindSetOfflineDirs }

func (r SetOfflineDirs) applyTo(b *builder) error {
	old := b.Broker(r.ID)
	if old == nil || old.Epoch != r.Epoch {
		return fmt.Errorf("broker %d is not registered with epoch %d", r.ID, r.Epoch)
	}
	broker := *old
	broker.OfflineDirs = r.Paths
	b.putBroker(&broker)
	return nil
}
