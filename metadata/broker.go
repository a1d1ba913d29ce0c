package metadata

import (
	"net"
	"slices"
	"strconv"
)

// Broker is a broker's latest registration and its present state.
type Broker struct {
	ID          BrokerID                `cbor:"1,keyasint"`
	Epoch       BrokerEpoch             `cbor:"2,keyasint"`
	Incarnation UUID                    `cbor:"3,keyasint"`
	Rack        string                  `cbor:"4,keyasint,omitempty"`
	Endpoints   []Endpoint              `cbor:"5,keyasint,omitempty"`
	Directories []UUID                  `cbor:"6,keyasint,omitempty"`
	Features    map[string]VersionRange `cbor:"7,keyasint,omitempty"`
	Fenced      bool                    `cbor:"8,keyasint,omitempty"`
	// ShuttingDown lasts from the start of a controlled shutdown until the next registration.
	ShuttingDown bool `cbor:"9,keyasint,omitempty"`
	// RegisteredAt is the offset of the entry that registered this epoch. A new
	// record leaves it 0, since its offset is not known until it is in the log.
	RegisteredAt int64 `cbor:"10,keyasint,omitempty"`
	// Cordoned lists the directories that it last reported as closed to new replicas. See Image.Cordoned.
	Cordoned []UUID `cbor:"25,keyasint,omitempty"`
	// OfflineDirs has the paths of the log directories that have failed, sorted.
	OfflineDirs []string `cbor:"20,keyasint,omitempty"`
	// LostDirectory says that it has once come back with only some of its directories.
	// From then on, a log that it lacks may be on a disk that can still be found.
	LostDirectory bool `cbor:"21,keyasint,omitempty"`
}

// Endpoint is an advertised listener.
type Endpoint struct {
	Listener string `cbor:"1,keyasint"`
	Host     string `cbor:"2,keyasint"`
	Port     int    `cbor:"3,keyasint"`
	// Protocol is Kafka's number for the security protocol; 0 is PLAINTEXT.
	Protocol int16 `cbor:"4,keyasint,omitempty"`
}

// Address is the endpoint as host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, strconv.Itoa(e.Port)) }

// Endpoint finds the address that b advertises for a listener.
func (b *Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, e := range b.Endpoints {
		if e.Listener == listener {
			return e, true
		}
	}
	return Endpoint{}, false
}

// Active reports whether b may lead a partition or join an ISR (KIP-841). It is
// false for nil, so an unregistered broker needs no check of its own.
func (b *Broker) Active() bool { return b != nil && !b.Fenced && !b.ShuttingDown }

// Load counts what is assigned to a broker.
type Load struct {
	Replicas int
	// Preferred counts the partitions whose first replica it is.
	Preferred int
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
