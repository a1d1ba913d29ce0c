package accessapi

import (
	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/metadata"
)

// Credential finds what a SCRAM login is checked against.
func Credential(all metadata.Credentials, mechanism, user string) (sasl.Credential, bool) {
	c := all.Get(user, metadata.ScramMechanismNamed(mechanism))
	if c == nil {
		return sasl.Credential{}, false
	}
	return sasl.Credential{Salt: c.Salt, StoredKey: c.StoredKey, ServerKey: c.ServerKey, Iterations: int(c.Iterations)}, true
}
