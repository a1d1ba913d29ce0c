package metadata

import (
	"fmt"
	"slices"
)

const kindCordonDirectories kind = 18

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

// Cordoned reports whether a broker is to get no new replica. A live cordoned.log.dirs of
// all or none counts at once, even if the broker is down; only the broker can read paths.
func (img *Image) Cordoned(id BrokerID) bool {
	if text, ok := img.BrokerConfig(id)["cordoned.log.dirs"]; ok && (text == "*" || text == "") {
		return text == "*"
	}
	b := img.Broker(id)
	return b != nil && len(b.Cordoned) > 0 &&
		!slices.ContainsFunc(b.Directories, func(dir UUID) bool { return !slices.Contains(b.Cordoned, dir) })
}
