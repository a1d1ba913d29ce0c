// Package acl decides what a caller may do, by the rules of Kafka's StandardAuthorizer.
//
// An Authorizer holds only a node's settings. Each check is given the image whose ACLs apply, so there is
// nothing to keep up to date, and no check takes a lock or allocates.
package acl

import (
	"net/netip"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// ClusterName is the name of the one resource of the cluster type.
	ClusterName = "kafka-cluster"
	// everyone is the principal that stands for all.
	everyone = "User:*"
	// Wildcard is the host, and the literal resource name, that stands for all.
	Wildcard = "*"
)

// Caller is who asks.
type Caller struct {
	Principal string // such as "User:alice"
	Host      netip.Addr
}

// Authorizer answers checks. A nil Authorizer allows everything.
type Authorizer struct {
	superUsers      map[string]bool
	allowUngoverned bool
}

// New takes super.users and allow.everyone.if.no.acl.found.
func New(superUsers []string, allowUngoverned bool) *Authorizer {
	a := &Authorizer{superUsers: map[string]bool{}, allowUngoverned: allowUngoverned}
	for _, principal := range superUsers {
		a.superUsers[principal] = true
	}
	return a
}

// IsSuper reports whether a principal may do everything, whatever the ACLs say.
func (a *Authorizer) IsSuper(principal string) bool { return a == nil || a.superUsers[principal] }

// Allows reports whether c may perform op on a resource. With a nil image, which is to say that the ACLs
// are not known yet, only super users may. It reads only the ACLs for this caller and resource.
func (a *Authorizer) Allows(img *metadata.Image, c Caller, op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	return a.permitted(img, c, resource, name).has(op)
}

// Operations is the protocol's field of authorized operations: bit n is set if operation n applies to the
// resource and c may perform it.
func (a *Authorizer) Operations(img *metadata.Image, c Caller, resource kmsg.ACLResourceType, name string) int32 {
	return int32(a.permitted(img, c, resource, name) & applicable(resource))
}

func (a *Authorizer) permitted(img *metadata.Image, c Caller, resource kmsg.ACLResourceType, name string) operations {
	if a.IsSuper(c.Principal) {
		return everything
	}
	if img == nil {
		return 0
	}
	var allowed, denied operations
	c.eachRule(img.ACLs(), resource, name, func(rule *metadata.ACLRule) {
		if rule.Permission == kmsg.ACLPermissionTypeAllow {
			allowed |= implied(rule.Operation)
		} else {
			denied |= named(rule.Operation)
		}
	})
	if allowed|denied == 0 && a.allowUngoverned && !img.ACLs().Govern(resource, name) {
		return everything
	}
	return allowed &^ denied
}

// eachRule visits the rules that apply to c and a resource.
func (c Caller) eachRule(acls metadata.ACLs, resource kmsg.ACLResourceType, name string, visit func(*metadata.ACLRule)) {
	for _, principal := range [...]string{c.Principal, everyone} {
		acls.Matching(principal, resource, name, func(rules []metadata.ACLRule) {
			for i := range rules {
				if rules[i].AppliesFrom(c.Host) {
					visit(&rules[i])
				}
			}
		})
	}
}

// AllowsAny reports whether c may perform op on some resource of a type, which need not exist (KIP-679).
// It reads c's own ACLs for that type, and those of Everyone, up to the first that allows it.
func (a *Authorizer) AllowsAny(img *metadata.Image, c Caller, op kmsg.ACLOperation, resource kmsg.ACLResourceType) bool {
	// Of all patterns, only the wildcard matches the empty name.
	if a.Allows(img, c, op, resource, "") {
		return true
	}
	if img == nil || c.isDeniedAllOf(img.ACLs(), op, &metadata.ACL{Resource: resource}) {
		return false
	}
	found := false
	for _, principal := range [...]string{c.Principal, everyone} {
		img.ACLs().OfPrincipal(principal, resource, func(rules []metadata.ACLRule) bool {
			for i := 0; i < len(rules) && !found; i++ {
				rule := &rules[i]
				found = rule.Permission == kmsg.ACLPermissionTypeAllow && implied(rule.Operation).has(op) &&
					rule.AppliesFrom(c.Host) && !c.isDeniedAllOf(img.ACLs(), op, &rule.ACL)
			}
			return !found
		})
	}
	return found
}

// isDeniedAllOf reports whether one rule denies c op on every resource that a pattern matches.
func (c Caller) isDeniedAllOf(acls metadata.ACLs, op kmsg.ACLOperation, pattern *metadata.ACL) (denied bool) {
	c.eachRule(acls, pattern.Resource, pattern.Name, func(rule *metadata.ACLRule) {
		covers := rule.Pattern == kmsg.ACLResourcePatternTypePrefixed || rule.Name == Wildcard ||
			pattern.Pattern == kmsg.ACLResourcePatternTypeLiteral
		denied = denied || covers && rule.Permission != kmsg.ACLPermissionTypeAllow && named(rule.Operation).has(op)
	})
	return denied
}
