package accessapi

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	anyPattern   = kmsg.ACLResourcePatternTypeAny
	matchPattern = kmsg.ACLResourcePatternTypeMatch
	literal      = kmsg.ACLResourcePatternTypeLiteral
	prefixed     = kmsg.ACLResourcePatternTypePrefixed
)

// filter chooses ACLs. A nil text, like an enumeration's ANY, matches all.
type filter kmsg.DeleteACLsRequestFilter

func (f *filter) check() error {
	if f.ResourceType < kmsg.ACLResourceTypeAny || f.ResourceType > kmsg.ACLResourceTypeUser ||
		f.ResourcePatternType < anyPattern || f.ResourcePatternType > prefixed {
		return invalid("Unknown patternFilter.")
	}
	if f.Operation < kmsg.ACLOperationAny || f.Operation > acl.TwoPhaseCommit ||
		f.PermissionType < kmsg.ACLPermissionTypeAny || f.PermissionType > kmsg.ACLPermissionTypeAllow {
		return invalid("Unknown entryFilter.")
	}
	return nil
}

func (f *filter) matches(a metadata.ACL) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == a.Resource) &&
		(f.Principal == nil || *f.Principal == a.Principal) && (f.Host == nil || *f.Host == a.Host) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.PermissionType == kmsg.ACLPermissionTypeAny || f.PermissionType == a.Permission) &&
		f.matchesPattern(a)
}

// matchesPattern takes MATCH to mean every pattern that bears on the resource of that name (KIP-290).
func (f *filter) matchesPattern(a metadata.ACL) bool {
	switch name := f.ResourceName; {
	case f.ResourcePatternType != matchPattern:
		return (f.ResourcePatternType == anyPattern || f.ResourcePatternType == a.Pattern) && (name == nil || *name == a.Name)
	case name == nil:
		return true
	case a.Pattern == prefixed:
		return strings.HasPrefix(*name, a.Name)
	default:
		return a.Name == *name || a.Name == acl.Wildcard
	}
}

// find returns the ACLs that match, with those of one principal and pattern adjacent, and how many it had to read.
func (f *filter) find(acls metadata.ACLs) (found []metadata.ACL, read int) {
	consider := func(a metadata.ACL) {
		if read++; f.matches(a) {
			found = append(found, a)
		}
	}
	considerEach := func(rules []metadata.ACLRule) {
		for _, rule := range rules {
			consider(rule.ACL)
		}
	}
	switch {
	case f.Principal == nil || f.ResourceType == kmsg.ACLResourceTypeAny:
		for a := range acls.All() {
			consider(a)
		}
	case f.ResourceName == nil:
		acls.OfPrincipal(*f.Principal, f.ResourceType, func(rules []metadata.ACLRule) bool { considerEach(rules); return true })
	default:
		acls.Matching(*f.Principal, f.ResourceType, *f.ResourceName, considerEach)
	}
	return found, read
}
