package accessapi

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// maxACLsOfPattern is for one principal. It bounds what a check reads, and what a change copies.
	maxACLsOfPattern = 4096
	// maxACLsRead bounds the time for which the filters of one deletion hold up other decisions.
	maxACLsRead = 5_000_000
	// maxACLsListed bounds the reply to a deletion, in which each filter lists all that it matched.
	maxACLsListed = 10 * maxChanges
)

// DescribeACLs lists the ACLs that match a filter.
func DescribeACLs(img *metadata.Image, req *kmsg.DescribeACLsRequest) *kmsg.DescribeACLsResponse {
	f := filter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, ResourcePatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, PermissionType: req.PermissionType,
	}
	if err := f.check(); err != nil {
		return &kmsg.DescribeACLsResponse{ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
	}
	resp, places := new(kmsg.DescribeACLsResponse), map[metadata.ACL]int{}
	found, _ := f.find(img.ACLs())
	for _, a := range found {
		pattern := metadata.ACL{Resource: a.Resource, Pattern: a.Pattern, Name: a.Name}
		i, listed := places[pattern]
		if !listed {
			i, places[pattern] = len(resp.Resources), len(resp.Resources)
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern})
		}
		resp.Resources[i].ACLs = append(resp.Resources[i].ACLs,
			kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
	}
	return resp
}

// CreateACLs adds each valid ACL. One that exists already is a success.
func CreateACLs(img *metadata.Image, req *kmsg.CreateACLsRequest) ([]metadata.Record, *kmsg.CreateACLsResponse) {
	resp := &kmsg.CreateACLsResponse{Results: make([]kmsg.CreateACLsResponseResult, len(req.Creations))}
	refusal := checkChanges(len(req.Creations))
	c := creation{acls: img.ACLs(), added: map[metadata.ACL]bool{}, ofPattern: map[metadata.ACL]int{}}
	for i, asked := range req.Creations {
		err := refusal
		if err == nil {
			err = c.add(metadata.ACL{
				Resource: asked.ResourceType, Pattern: asked.ResourcePatternType, Name: asked.ResourceName,
				Principal: asked.Principal, Host: asked.Host, Operation: asked.Operation, Permission: asked.PermissionType,
			})
		}
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = outcome(i, err)
	}
	return c.records, resp
}

// creation is the state of one request.
type creation struct {
	acls      metadata.ACLs
	added     map[metadata.ACL]bool
	ofPattern map[metadata.ACL]int // By resource, pattern, name and principal.
	records   []metadata.Record
}

func (c *creation) add(a metadata.ACL) error {
	if err := CheckACL(a); err != nil || c.added[a] || c.acls.Has(a) {
		return err
	}
	pattern := metadata.ACL{Resource: a.Resource, Pattern: a.Pattern, Name: a.Name, Principal: a.Principal}
	n, counted := c.ofPattern[pattern]
	if !counted {
		c.acls.Matching(a.Principal, a.Resource, a.Name, func(rules []metadata.ACLRule) {
			if rules[0].Pattern == a.Pattern && rules[0].Name == a.Name {
				n = len(rules)
			}
		})
	}
	err := cmp.Or(checkRoom("ACLs", c.acls.Len()+len(c.added), maxACLs), checkRoom("ACLs for this principal and resource", n, maxACLsOfPattern))
	if err == nil {
		c.added[a], c.ofPattern[pattern], c.records = true, n+1, append(c.records, metadata.AddACL{ACL: a})
	}
	return err
}

// CheckACL says why an ACL cannot be created.
func CheckACL(a metadata.ACL) error {
	switch {
	case a.Resource == kmsg.ACLResourceTypeCluster && a.Name != acl.ClusterName:
		return invalid("The only valid name for the CLUSTER resource is %s", acl.ClusterName)
	case a.Name == "":
		return invalid("Invalid empty resource name")
	case a.Resource < kmsg.ACLResourceTypeTopic || a.Resource > kmsg.ACLResourceTypeUser:
		return invalid("Invalid resourceType %v", a.Resource)
	case a.Pattern != literal && a.Pattern != prefixed:
		return invalid("Invalid patternType %v", a.Pattern)
	case a.Operation < kmsg.ACLOperationAll || a.Operation > acl.TwoPhaseCommit:
		return invalid("Invalid operation %v", a.Operation)
	case a.Permission != kmsg.ACLPermissionTypeAllow && a.Permission != kmsg.ACLPermissionTypeDeny:
		return invalid("Invalid permissionType %v", a.Permission)
	case !strings.Contains(a.Principal, ":"):
		return invalid("Could not parse principal from %.200q (no colon is present separating the principal type from the principal name)", a.Principal)
	}
	return cmp.Or(checkLength("resource name", a.Name), checkLength("principal", a.Principal), checkLength("host", a.Host), checkHost(a.Host))
}

// checkHost lets text that is no address pass, as Kafka does, unless it was meant for a range (KIP-1276).
func checkHost(host string) error {
	if host == "" {
		return invalid("Host pattern cannot be null or empty")
	}
	if network, err := netip.ParsePrefix(host); strings.Contains(host, "/") && (err != nil || network.Addr().Is4In6()) {
		return invalid("Invalid CIDR notation %.200q: write a range as 10.0.0.0/8 or 2001:db8::/32", host)
	}
	return nil
}

// DeleteACLs removes what any filter matches. If that is too much it removes nothing, since a deletion
// that was done in part would be easy to miss.
func DeleteACLs(img *metadata.Image, req *kmsg.DeleteACLsRequest) ([]metadata.Record, *kmsg.DeleteACLsResponse) {
	resp := &kmsg.DeleteACLsResponse{Results: make([]kmsg.DeleteACLsResponseResult, len(req.Filters))}
	d := deletion{acls: img.ACLs(), removed: map[metadata.ACL]bool{}}
	refusal := checkChanges(len(req.Filters))
	for i := 0; i < len(req.Filters) && refusal == nil; i++ {
		resp.Results[i], refusal = d.remove(filter(req.Filters[i]))
	}
	if refusal == nil {
		return d.records, resp
	}
	for i := range resp.Results {
		code, message := outcome(i, refusal)
		resp.Results[i] = kmsg.DeleteACLsResponseResult{ErrorCode: code, ErrorMessage: message}
	}
	return nil, resp
}

// deletion is the state of one request.
type deletion struct {
	acls         metadata.ACLs
	removed      map[metadata.ACL]bool
	read, listed int
	records      []metadata.Record
}

// remove returns an error only to refuse the whole request.
func (d *deletion) remove(f filter) (result kmsg.DeleteACLsResponseResult, refusal error) {
	if err := f.check(); err != nil {
		return kmsg.DeleteACLsResponseResult{ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}, nil
	}
	if d.read > maxACLsRead {
		return result, invalid("The filters need too long a search: send fewer, or give each a principal and a resource.")
	}
	found, read := f.find(d.acls)
	d.read += read
	for _, a := range found {
		if !d.removed[a] {
			d.removed[a], d.records = true, append(d.records, metadata.RemoveACL{ACL: a})
		}
		if d.listed++; len(d.records) > maxChanges {
			return result, invalid("Cannot remove more than %d acls in a single delete operation.", maxChanges)
		} else if d.listed > maxACLsListed {
			return result, invalid("The filters match the same ACLs too often: send fewer.")
		}
		result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
			ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	return result, nil
}
