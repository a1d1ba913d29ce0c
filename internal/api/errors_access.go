package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// accessRequest is the part of ErrorReply for the requests about ACLs, users and quotas. It reports whether req is one.
func (f failure) accessRequest(req kmsg.Request, resp kmsg.Response) bool {
	switch resp := resp.(type) {
	case *kmsg.CreateACLsResponse:
		resp.Results = each(req.(*kmsg.CreateACLsRequest).Creations, func(kmsg.CreateACLsRequestCreation) kmsg.CreateACLsResponseResult {
			return kmsg.CreateACLsResponseResult{ErrorCode: f.code, ErrorMessage: f.explain()}
		})
	case *kmsg.DeleteACLsResponse:
		resp.Results = each(req.(*kmsg.DeleteACLsRequest).Filters, func(kmsg.DeleteACLsRequestFilter) kmsg.DeleteACLsResponseResult {
			return kmsg.DeleteACLsResponseResult{ErrorCode: f.code, ErrorMessage: f.explain()}
		})
	case *kmsg.DescribeUserSCRAMCredentialsResponse:
		resp.Results = each(req.(*kmsg.DescribeUserSCRAMCredentialsRequest).Users, f.describeUser)
	case *kmsg.AlterUserSCRAMCredentialsResponse:
		resp.Results = each(usersOf(req.(*kmsg.AlterUserSCRAMCredentialsRequest)), f.alterUser)
	case *kmsg.AlterClientQuotasResponse:
		resp.Entries = each(req.(*kmsg.AlterClientQuotasRequest).Entries, f.alterQuotas)
	default:
		return false
	}
	return true
}

// describeUser leaves out the name, as Kafka does.
func (f failure) describeUser(kmsg.DescribeUserSCRAMCredentialsRequestUser) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	return kmsg.DescribeUserSCRAMCredentialsResponseResult{ErrorCode: f.code, ErrorMessage: f.explain()}
}

func usersOf(req *kmsg.AlterUserSCRAMCredentialsRequest) []string {
	users := append(
		each(req.Deletions, func(d kmsg.AlterUserSCRAMCredentialsRequestDeletion) string { return d.Name }),
		each(req.Upsertions, func(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) string { return u.Name })...)
	slices.Sort(users)
	return slices.Compact(users)
}

func (f failure) alterUser(name string) kmsg.AlterUserSCRAMCredentialsResponseResult {
	return kmsg.AlterUserSCRAMCredentialsResponseResult{User: name, ErrorCode: f.code, ErrorMessage: f.explain()}
}

func (f failure) alterQuotas(e kmsg.AlterClientQuotasRequestEntry) kmsg.AlterClientQuotasResponseEntry {
	return kmsg.AlterClientQuotasResponseEntry{ErrorCode: f.code, ErrorMessage: f.explain(),
		Entity: each(e.Entity, func(part kmsg.AlterClientQuotasRequestEntryEntity) kmsg.AlterClientQuotasResponseEntryEntity {
			return kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name}
		})}
}
