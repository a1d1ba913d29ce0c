package rights

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

var errNoAuthorizer = wire.Errorf(kerr.SecurityDisabled, "No Authorizer is configured: set authorizer.class.name on every node.")

// DescribeACLs needs DESCRIBE on the cluster.
var DescribeACLs = Describe.WithoutAuthorizer(errNoAuthorizer)

// CreateACLs needs ALTER on the cluster.
var CreateACLs = altering(func(req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse, note api.Note) {
	for i, a := range req.Creations {
		note(resp.Results[i].ErrorCode, "permission", a.PermissionType, "for", a.Principal, "host", a.Host, "operation", acl.OperationName(a.Operation),
			"resource_type", a.ResourceType, "pattern", a.ResourcePatternType, "resource", a.ResourceName)
	}
}).WithoutAuthorizer(errNoAuthorizer)

// DeleteACLs needs ALTER on the cluster. The audit log gets each ACL that went, and each filter that failed.
var DeleteACLs = altering(func(req *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse, note api.Note) {
	for i, result := range resp.Results {
		if f := req.Filters[i]; result.ErrorCode != 0 {
			note(result.ErrorCode, "permission", f.PermissionType, "for", text(f.Principal), "host", text(f.Host), "operation", acl.OperationName(f.Operation),
				"resource_type", f.ResourceType, "pattern", f.ResourcePatternType, "resource", text(f.ResourceName))
		}
		for _, a := range result.MatchingACLs {
			note(a.ErrorCode, "permission", a.PermissionType, "for", a.Principal, "host", a.Host, "operation", acl.OperationName(a.Operation),
				"resource_type", a.ResourceType, "pattern", a.ResourcePatternType, "resource", a.ResourceName)
		}
	}
}).WithoutAuthorizer(errNoAuthorizer)

// AlterScramCredentials needs ALTER on the cluster.
var AlterScramCredentials = altering(func(req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse, note api.Note) {
	codes := map[string]int16{}
	for _, result := range resp.Results {
		codes[result.User] = result.ErrorCode
	}
	for _, d := range req.Deletions {
		note(codes[d.Name], "user", d.Name, "delete", metadata.ScramMechanism(d.Mechanism).String())
	}
	for _, u := range req.Upsertions {
		note(codes[u.Name], "user", u.Name, "set", metadata.ScramMechanism(u.Mechanism).String())
	}
})

// DescribeClientQuotas needs DESCRIBE_CONFIGS on the cluster.
var DescribeClientQuotas = api.OnCluster(describeConfigs)

// AlterClientQuotas needs ALTER_CONFIGS on the cluster.
var AlterClientQuotas = api.Audited(api.OnCluster(alterConfigs), func(req *kmsg.AlterClientQuotasRequest, resp *kmsg.AlterClientQuotasResponse, note api.Note) {
	if req.ValidateOnly {
		return
	}
	// The reply has an entity once, however often the request does.
	codes := map[string]int16{}
	for _, entry := range resp.Entries {
		codes[accessapi.EntityName(entry.Entity)] = entry.ErrorCode
	}
	for _, entry := range req.Entries {
		var quotas []string
		for _, op := range entry.Ops {
			if op.Remove {
				quotas = append(quotas, op.Key+"=<none>")
			} else {
				quotas = append(quotas, fmt.Sprintf("%s=%v", op.Key, op.Value))
			}
		}
		entity := accessapi.EntityName(entry.Entity)
		note(codes[entity], "entity", entity, "quotas", quotas)
	}
})
