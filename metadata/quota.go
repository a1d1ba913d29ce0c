package metadata

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"strconv"
	"strings"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// QuotaName is one part of a QuotaEntity: absent (the zero value), a name, which may be empty, or the default,
// which stands for each user, client or address without a quota of its own.
type QuotaName struct {
	Default bool   `cbor:"1,keyasint,omitempty"`
	Named   bool   `cbor:"2,keyasint,omitempty"`
	Name    string `cbor:"3,keyasint,omitempty"`
}

// Present reports whether the entity has this part.
func (n QuotaName) Present() bool { return n.Default || n.Named }

// QuotaEntity is whom a quota is for: a user (without "User:"), a client ID, both, or an address. An address
// is as it was given, so it is to be parsed before it is compared.
type QuotaEntity struct {
	User     QuotaName `cbor:"1,keyasint,omitempty"`
	ClientID QuotaName `cbor:"2,keyasint,omitempty"`
	IP       QuotaName `cbor:"3,keyasint,omitempty"`
}

// String is such as `user "alice", default client-id`.
func (e QuotaEntity) String() string {
	var parts []string
	for i, part := range [...]QuotaName{e.User, e.ClientID, e.IP} {
		switch label := [...]string{"user", "client-id", "ip"}[i]; {
		case part.Default:
			parts = append(parts, "default "+label)
		case part.Named:
			parts = append(parts, label+" "+strconv.Quote(part.Name))
		}
	}
	return strings.Join(parts, ", ")
}

func (e QuotaEntity) appendKey(key []byte) []byte {
	for _, part := range [...]QuotaName{e.IP, e.User, e.ClientID} {
		switch {
		case part.Default:
			key = append(key, 1)
		case part.Named:
			key = append(binary.AppendUvarint(append(key, 2), uint64(len(part.Name))), part.Name...)
		default:
			key = append(key, 0)
		}
	}
	return key
}

// ClientQuota is the quotas of one entity, by their names.
type ClientQuota struct {
	Entity QuotaEntity
	Values map[string]float64
}

// ClientQuotas is all the quotas of an image. Those of two images are == if no record touched them in between.
type ClientQuotas struct{ tree *iradix.Tree[ClientQuota] }

// ClientQuotas returns all the quotas. It does not allocate, nor does their Get while the names together are under 500 bytes.
func (img *Image) ClientQuotas() ClientQuotas { return img.quotas }

// Get returns the quotas set for exactly that entity, or nil.
func (q ClientQuotas) Get(e QuotaEntity) map[string]float64 {
	var room [keyRoom]byte
	quota, _ := q.tree.Get(e.appendKey(room[:0]))
	return quota.Values
}

// Len counts the entities that have a quota.
func (q ClientQuotas) Len() int { return q.tree.Len() }

// All yields every entity that has a quota, in an order that depends only on the entities.
func (q ClientQuotas) All() iter.Seq[ClientQuota] {
	return func(yield func(ClientQuota) bool) {
		q.tree.Root().Walk(func(_ []byte, quota ClientQuota) bool { return !yield(quota) })
	}
}

// SetClientQuota changes one quota of an entity. A nil Value removes it.
type SetClientQuota struct {
	Entity QuotaEntity `cbor:"1,keyasint"`
	Name   string      `cbor:"2,keyasint"`
	Value  *float64    `cbor:"3,keyasint"`
}

func (SetClientQuota) kind() kind { return kindSetClientQuota }

func (r SetClientQuota) applyTo(b *builder) error {
	var value float64
	if r.Value != nil {
		value = *r.Value
	}
	if math.IsNaN(value) {
		return errors.New("a quota must be a number")
	}
	key, all := r.Entity.appendKey(nil), b.access.quotas.edit(b.quotas.tree)
	old, _ := all.Get(key)
	values := withEntry(old.Values, r.Name, value, r.Value != nil)
	putOrDelete(all, key, ClientQuota{r.Entity, values}, len(values) > 0)
	return nil
}
