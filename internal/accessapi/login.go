package accessapi

import (
	"sync"

	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/metadata"
)

// Logins finds what SCRAM logins are checked against. The zero value works, and is safe for concurrent use.
type Logins struct {
	mu       sync.Mutex
	imitated metadata.Credentials
	decoys   *sasl.Decoys
}

// Credential is a sasl.Credentials, given an image with the users and the DecoyKey.
func (l *Logins) Credential(clusterID string, img *metadata.Image, mechanism, user string) (sasl.Credential, bool) {
	all, secret := img.Credentials(), []byte(clusterID)
	if key := DecoyKey(img); key != nil {
		secret = append(secret, key.Directories[0][:]...)
	}
	// It is made for a real user too, who would otherwise be answered sooner.
	decoy := l.decoysLike(all).For(secret, mechanism, user)
	c := all.Get(user, metadata.ScramMechanismNamed(mechanism))
	if c == nil {
		return decoy, false
	}
	return sasl.Credential{Salt: c.Salt, StoredKey: c.StoredKey, ServerKey: c.ServerKey, Iterations: int(c.Iterations)}, true
}

// decoysLike goes through the users only when they have changed.
func (l *Logins) decoysLike(all metadata.Credentials) *sasl.Decoys {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.imitated != all {
		l.imitated, l.decoys = all, new(sasl.Decoys)
		for set := range all.All() {
			l.decoys.Imitate(set.Mechanism.String(), set.Credential.Salt, int(set.Credential.Iterations))
		}
	}
	return l.decoys
}

// DecoyKey is the broker whose first directory's ID keys the salts of unknown users, or nil. That ID is random,
// outlives restarts, and is known to every node, but is in no configuration file and no client's metadata.
func DecoyKey(img *metadata.Image) *metadata.Broker {
	for broker := range img.Brokers() {
		if len(broker.Directories) > 0 {
			return broker
		}
	}
	return nil
}
