package history

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/metadata"
)

// access words the records of ACLs, credentials and quotas.
func (d *describer) access(record metadata.Record) Change {
	switch r := record.(type) {
	case metadata.AddACL:
		return aclChange("added", r.ACL)
	case metadata.RemoveACL:
		return aclChange("removed", r.ACL)
	case metadata.SetScramCredential:
		return Change{Text: fmt.Sprintf("user %.200q: the %v password was %s", r.User, r.Mechanism, d.credential(r))}
	case metadata.SetClientQuota:
		return Change{Text: fmt.Sprintf("quota of %.500s: %s", r.Entity, d.quota(r))}
	}
	return d.general(record)
}

func aclChange(what string, a metadata.ACL) Change {
	verb := "may"
	if a.Permission != kmsg.ACLPermissionTypeAllow {
		verb = "may not"
	}
	resource := strings.ToLower(strings.ReplaceAll(a.Resource.String(), "_", " "))
	switch {
	case a.Pattern == kmsg.ACLResourcePatternTypePrefixed:
		resource = fmt.Sprintf("every %s that starts with %.200q", resource, a.Name)
	case a.Name == acl.Wildcard:
		resource = "every " + resource
	default:
		resource += fmt.Sprintf(" %.200q", a.Name)
	}
	from := "any host"
	if a.Host != acl.Wildcard {
		from = fmt.Sprintf("%.200q", a.Host)
	}
	return Change{Text: fmt.Sprintf("ACL %s: %.200q %s %s on %s from %s", what, a.Principal, verb, acl.OperationName(a.Operation), resource, from)}
}

func (d *describer) credential(r metadata.SetScramCredential) string {
	switch {
	case r.Credential == nil:
		return "removed"
	case d.before.Credentials().Get(r.User, r.Mechanism) != nil:
		return "changed"
	}
	return "set"
}

func (d *describer) quota(r metadata.SetClientQuota) string {
	text := r.Name + " was removed"
	if r.Value != nil {
		text = r.Name + " was set to " + strconv.FormatFloat(*r.Value, 'f', -1, 64)
	}
	if was, ok := d.before.ClientQuotas().Get(r.Entity)[r.Name]; ok {
		text += " (it was " + strconv.FormatFloat(was, 'f', -1, 64) + ")"
	}
	return text
}
