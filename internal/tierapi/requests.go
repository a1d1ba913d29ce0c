// Package tierapi is the request by which a partition's leader has the controller
// record what is in the remote store.
package tierapi

import (
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// CommitRemote changes a partition's metadata.Remote. A repeat changes nothing more.
var CommitRemote = wire.Own[Commit, struct{}]{Key: 10120, Name: "CommitRemote"}

// Commit is the body of CommitRemote.
type Commit struct {
	Leader      wire.Registration    `cbor:"1,keyasint"`
	Topic       metadata.UUID        `cbor:"2,keyasint"`
	Index       int32                `cbor:"3,keyasint"`
	LeaderEpoch metadata.LeaderEpoch `cbor:"4,keyasint"`
	// Start deletes the records before it.
	Start int64 `cbor:"5,keyasint,omitempty"`
	// Next, if set, takes the place of the Remote that has the version Base.
	Next *metadata.Remote `cbor:"6,keyasint,omitempty"`
	Base int64            `cbor:"7,keyasint,omitempty"`
}
