package metadata

import (
	"fmt"
	"iter"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// ScramMechanism is Kafka's number for a variant of SCRAM.
type ScramMechanism int8

// The mechanisms.
const (
	ScramSHA256 ScramMechanism = 1
	ScramSHA512 ScramMechanism = 2
)

// ScramMechanismNamed returns the mechanism with that SASL name, or 0.
func ScramMechanismNamed(name string) ScramMechanism {
	for _, m := range [...]ScramMechanism{ScramSHA256, ScramSHA512} {
		if m.String() == name {
			return m
		}
	}
	return 0
}

// String is the SASL name.
func (m ScramMechanism) String() string {
	switch m {
	case ScramSHA256:
		return "SCRAM-SHA-256"
	case ScramSHA512:
		return "SCRAM-SHA-512"
	}
	return "UNKNOWN"
}

// ScramCredential is what a server needs to check a password (RFC 5802). It is not enough to log in with, but
// passwords can be guessed against it, so it prints without its bytes.
type ScramCredential struct {
	Salt       []byte `cbor:"1,keyasint" json:"-"`
	StoredKey  []byte `cbor:"2,keyasint" json:"-"`
	ServerKey  []byte `cbor:"3,keyasint" json:"-"`
	Iterations int32  `cbor:"4,keyasint"`
}

// Format hides the bytes from every verb.
func (c ScramCredential) Format(f fmt.State, _ rune) {
	fmt.Fprintf(f, "(hidden, %d iterations)", c.Iterations)
}

// Credentials is all the SCRAM credentials of an image. Those of two images are == if no record touched them in between.
type Credentials struct {
	tree *iradix.Tree[*ScramCredential] // By mechanism and user.
}

// Credentials returns all the SCRAM credentials. It does not allocate, nor does their Get for a name under 500 bytes.
func (img *Image) Credentials() Credentials { return img.credentials }

func credentialKey(key []byte, user string, m ScramMechanism) []byte {
	return append(append(key, byte(m)), user...)
}

// Get returns a user's credential, or nil. The pointer changes only when the credential is set or a snapshot is read.
func (c Credentials) Get(user string, m ScramMechanism) *ScramCredential {
	var room [keyRoom]byte
	credential, _ := c.tree.Get(credentialKey(room[:0], user, m))
	return credential
}

// Len counts the credentials.
func (c Credentials) Len() int { return c.tree.Len() }

// All yields the record that sets each credential, by mechanism and then user.
func (c Credentials) All() iter.Seq[SetScramCredential] {
	return func(yield func(SetScramCredential) bool) {
		c.tree.Root().Walk(func(key []byte, credential *ScramCredential) bool {
			return !yield(SetScramCredential{string(key[1:]), ScramMechanism(key[0]), credential})
		})
	}
}

// SetScramCredential changes a user's credential for one mechanism. A nil Credential removes it.
type SetScramCredential struct {
	User       string           `cbor:"1,keyasint"`
	Mechanism  ScramMechanism   `cbor:"2,keyasint"`
	Credential *ScramCredential `cbor:"3,keyasint"`
}

func (SetScramCredential) kind() kind { return kindSetScramCredential }

func (r SetScramCredential) applyTo(b *builder) error {
	if r.Mechanism != ScramSHA256 && r.Mechanism != ScramSHA512 {
		return fmt.Errorf("SCRAM has no mechanism %d", r.Mechanism)
	}
	putOrDelete(b.access.credentials.edit(b.credentials.tree), credentialKey(nil, r.User, r.Mechanism), r.Credential, r.Credential != nil)
	return nil
}
