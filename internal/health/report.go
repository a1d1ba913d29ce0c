package health

import (
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Describe asks a broker or a controller for its view.
var Describe = wire.Own[Question, Report]{Key: 10040, Name: "DescribeHealth"}

// Question is the body of Describe.
type Question struct {
	// Census asks for one, which takes a pass over every partition.
	Census bool `cbor:"1,keyasint,omitempty"`
	// Traffic asks a broker for its counts of bytes.
	Traffic bool `cbor:"2,keyasint,omitempty"`
}

// Report is the reply to Describe.
type Report struct {
	Status wire.VoterState `cbor:"1,keyasint"`
	// Offset is that of the node's image.
	Offset int64 `cbor:"2,keyasint"`
	// Listener is the one that a broker was asked through.
	Listener   string     `cbor:"3,keyasint,omitempty"`
	Overridden []Override `cbor:"4,keyasint,omitempty"`
	Census     *Census    `cbor:"5,keyasint,omitempty"`
	// HTTP is the node's HTTP listener as its file gives it.
	HTTP  string  `cbor:"6,keyasint,omitempty"`
	Space []Space `cbor:"20,keyasint,omitempty"`
	// Transactions are the oldest hundred that are open on the partitions that a broker leads, oldest first.
	Transactions []OpenTransaction `cbor:"21,keyasint,omitempty"`
	Damage       []Damage          `cbor:"22,keyasint,omitempty"`
	Tiers        *Tiers            `cbor:"23,keyasint,omitempty"`
	Traffic      *Traffic          `cbor:"24,keyasint,omitempty"`
}

// OpenTransaction is a transaction's records on one partition, which no marker has followed yet.
type OpenTransaction struct {
	Topic         string `cbor:"1,keyasint"`
	Partition     int32  `cbor:"2,keyasint"`
	ProducerID    int64  `cbor:"3,keyasint"`
	ProducerEpoch int16  `cbor:"4,keyasint"`
	FirstOffset   int64  `cbor:"5,keyasint"`
	// Lag is how many offsets lie between FirstOffset and the high watermark.
	Lag       int64 `cbor:"6,keyasint"`
	AgeMillis int64 `cbor:"7,keyasint"`
	// Late says that it is five minutes older than transaction.max.timeout.ms allows.
	Late bool `cbor:"8,keyasint,omitempty"`
}

// Override is a config.Overridden on the wire.
type Override struct {
	Name   string `cbor:"1,keyasint"`
	InFile string `cbor:"2,keyasint"`
	By     string `cbor:"3,keyasint"`
}

// Node is a broker or a controller at one moment.
type Node struct {
	Role         config.Role
	File         *config.Config
	Image        *metadata.Image
	Status       wire.VoterState
	Listener     string
	Space        []Space
	Transactions []OpenTransaction
	Damage       []wire.DamagedRange
	Tiers        *Tiers
}

// Answer serves Describe.
func Answer(q Question, n Node) Report {
	r := Report{Status: n.Status, Offset: n.Image.Offset(), Listener: n.Listener, HTTP: config.HTTPListenerOf(n.Role).Get(n.File)}
	r.Space, r.Transactions, r.Damage, r.Tiers = n.Space, n.Transactions, summarise(n.Damage), n.Tiers
	for _, o := range n.File.WithDynamic(n.Image.ClusterConfig(), nil).OverriddenByCluster() {
		r.Overridden = append(r.Overridden, Override(o))
	}
	if q.Census {
		r.Census = takeCensus(n.Image)
	}
	return r
}
