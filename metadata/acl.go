package metadata

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL allows or denies a principal an operation on some resources, from some hosts. It is its own identity.
type ACL struct {
	Resource kmsg.ACLResourceType `cbor:"1,keyasint"`
	// Pattern is literal or prefixed. The literal Name "*" stands for every resource of the type.
	Pattern   kmsg.ACLResourcePatternType `cbor:"2,keyasint"`
	Name      string                      `cbor:"3,keyasint"`
	Principal string                      `cbor:"4,keyasint"`
	// Host is "*", an address or a range in CIDR notation. Other text matches no caller.
	Host       string                 `cbor:"5,keyasint"`
	Operation  kmsg.ACLOperation      `cbor:"6,keyasint"`
	Permission kmsg.ACLPermissionType `cbor:"7,keyasint"`
}

const (
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
)

// ACLRule is an ACL with its host parsed.
type ACLRule struct {
	ACL
	network netip.Prefix
}

func newACLRule(acl ACL) ACLRule {
	if addr, err := netip.ParseAddr(acl.Host); err == nil {
		addr = addr.Unmap()
		return ACLRule{acl, netip.PrefixFrom(addr, addr.BitLen())}
	}
	network, _ := netip.ParsePrefix(acl.Host) // The zero Prefix contains nothing.
	return ACLRule{acl, network}
}

// AppliesFrom reports whether the rule holds for a caller at addr.
func (r *ACLRule) AppliesFrom(addr netip.Addr) bool {
	return r.Host == "*" || r.network.Contains(addr.Unmap().WithZone(""))
}

// ACLs is all the ACLs of an image. Those of two images are == if no record touched them in between.
type ACLs struct {
	rules    *iradix.Tree[[]ACLRule] // By ruleKey, and then in the order of findRule.
	patterns *iradix.Tree[int]       // How many ACLs each pattern has, by the ruleKey of no principal.
	count    int
}

// ACLs returns all the ACLs. It does not allocate, nor do their lookups while principal and name together are under 500 bytes.
func (img *Image) ACLs() ACLs { return img.acls }

// ruleKey ends with the name, so that the prefixed patterns that match a resource are the prefixes of its key.
func ruleKey(key []byte, resource kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType, principal, name string) []byte {
	key = binary.AppendUvarint(append(key, byte(resource), byte(pattern)), uint64(len(principal)))
	return append(append(key, principal...), name...)
}

func findRule(rules []ACLRule, acl ACL) (int, bool) {
	return slices.BinarySearchFunc(rules, acl, func(r ACLRule, acl ACL) int {
		return cmp.Or(cmp.Compare(r.Host, acl.Host), cmp.Compare(r.Operation, acl.Operation), cmp.Compare(r.Permission, acl.Permission))
	})
}

// Len counts the ACLs.
func (a ACLs) Len() int { return a.count }

// Has reports whether acl is among them.
func (a ACLs) Has(acl ACL) bool {
	var room [keyRoom]byte
	rules, _ := a.rules.Get(ruleKey(room[:0], acl.Resource, acl.Pattern, acl.Principal, acl.Name))
	_, found := findRule(rules, acl)
	return found
}

// All yields every ACL, in an order that depends only on the ACLs.
func (a ACLs) All() iter.Seq[ACL] {
	return func(yield func(ACL) bool) {
		a.rules.Root().Walk(func(_ []byte, rules []ACLRule) bool {
			return slices.ContainsFunc(rules, func(r ACLRule) bool { return !yield(r.ACL) })
		})
	}
}

// Matching visits the rules that name exactly this principal and whose pattern matches a resource, a pattern at a time.
func (a ACLs) Matching(principal string, resource kmsg.ACLResourceType, name string, visit func([]ACLRule)) {
	var room [keyRoom]byte
	if rules, ok := a.rules.Get(ruleKey(room[:0], resource, literal, principal, "*")); ok && name != "*" {
		visit(rules)
	}
	key := ruleKey(room[:0], resource, literal, principal, name)
	if rules, ok := a.rules.Get(key); ok {
		visit(rules)
	}
	key[1] = byte(prefixed)
	for {
		found, rules, ok := a.rules.Root().LongestPrefix(key)
		if !ok {
			return
		}
		visit(rules)
		key = key[:len(found)-1]
	}
}

// OfPrincipal visits the rules that name exactly this principal for any resource of a type, a pattern at a
// time, until visit returns false.
func (a ACLs) OfPrincipal(principal string, resource kmsg.ACLResourceType, visit func([]ACLRule) bool) {
	var room [keyRoom]byte
	more := true
	step := func(_ []byte, rules []ACLRule) bool {
		more = visit(rules)
		return !more
	}
	a.rules.Root().WalkPrefix(ruleKey(room[:0], resource, literal, principal, ""), step)
	if more {
		a.rules.Root().WalkPrefix(ruleKey(room[:0], resource, prefixed, principal, ""), step)
	}
}

// Govern reports whether the pattern of any ACL, whoever it is for, matches a resource.
func (a ACLs) Govern(resource kmsg.ACLResourceType, name string) bool {
	var room [keyRoom]byte
	_, all := a.patterns.Get(ruleKey(room[:0], resource, literal, "", "*"))
	key := ruleKey(room[:0], resource, literal, "", name)
	_, exactly := a.patterns.Get(key)
	key[1] = byte(prefixed)
	_, _, byPrefix := a.patterns.Root().LongestPrefix(key)
	return all || exactly || byPrefix
}

// AddACL adds an ACL, unless it is there.
type AddACL struct {
	ACL ACL `cbor:"1,keyasint"`
}

func (AddACL) kind() kind { return kindAddACL }

func (r AddACL) applyTo(b *builder) error { return b.setACL(r.ACL, true) }

// RemoveACL removes an ACL, if it is there.
type RemoveACL struct {
	ACL ACL `cbor:"1,keyasint"`
}

func (RemoveACL) kind() kind { return kindRemoveACL }

func (r RemoveACL) applyTo(b *builder) error { return b.setACL(r.ACL, false) }

func (b *builder) setACL(acl ACL, present bool) error {
	if acl.Pattern != literal && acl.Pattern != prefixed {
		return fmt.Errorf("an ACL cannot have pattern type %d", acl.Pattern)
	}
	key, all := ruleKey(nil, acl.Resource, acl.Pattern, acl.Principal, acl.Name), b.access.rules.edit(b.acls.rules)
	rules, _ := all.Get(key)
	i, found := findRule(rules, acl)
	if found == present {
		return nil
	}
	change := +1
	if present {
		rules = slices.Concat(rules[:i], []ACLRule{newACLRule(acl)}, rules[i:])
	} else {
		rules, change = slices.Concat(rules[:i], rules[i+1:]), -1
	}
	putOrDelete(all, key, rules, len(rules) > 0)

	key, patterns := ruleKey(nil, acl.Resource, acl.Pattern, "", acl.Name), b.access.patterns.edit(b.acls.patterns)
	count, _ := patterns.Get(key)
	putOrDelete(patterns, key, count+change, count+change > 0)
	b.acls.count += change
	return nil
}
