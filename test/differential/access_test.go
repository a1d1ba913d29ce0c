//go:build interop

package differential

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func aclFor(principal string, op kmsg.ACLOperation, resource kmsg.ACLResourceType, pattern kmsg.ACLResourcePatternType, name string) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: resource, ResourceName: name, ResourcePatternType: pattern,
		Principal: principal, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func describeACLsOf(principal string) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		Version: 3, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func deleteACLsOf(principal string) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: &principal, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}}
}

func aclRequests() []kmsg.Request {
	one := aclFor("User:nobody", kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, kmsg.ACLResourcePatternTypeLiteral, "t")
	return []kmsg.Request{describeACLsOf("User:other"), &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{one}}, deleteACLsOf("User:nobody")}
}

func describeUser(name string) *kmsg.DescribeUserSCRAMCredentialsRequest {
	return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: name}}}
}

func deleteUser(name string) *kmsg.AlterUserSCRAMCredentialsRequest {
	return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: name, Mechanism: 1}}}
}

func describeQuotasOf(user string) *kmsg.DescribeClientQuotasRequest {
	return &kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: &user}}}
}

func alterQuota(user string, op kmsg.AlterClientQuotasRequestEntryOp) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &user}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{op},
	}}}
}

// askInAllVersions changes the version of req.
func askInAllVersions(s session, req kmsg.Request) {
	for _, version := range s.versions(kmsg.Key(req.Key())) {
		req.SetVersion(version)
		ask(s, req)
	}
}

func init() {
	scenario("Access", func(s session) {
		for _, req := range aclRequests() {
			askInAllVersions(s.about("no authorizer"), req)
		}
		askInAllVersions(s.about("no SASL"), &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"})
		askInAllVersions(s.about("no SASL"), &kmsg.SASLAuthenticateRequest{})

		user := s.name("user")
		ask(s, describeUser(user))
		ask(s, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: user, Mechanism: 1, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: bytes.Repeat([]byte{1}, 32)},
		}})
		await(s, describeUser(user), func(r *kmsg.DescribeUserSCRAMCredentialsResponse) bool { return r.Results[0].ErrorCode == 0 })
		ask(s, deleteUser(user))
		ask(s, deleteUser(user))

		askInAllVersions(s, alterQuota(user, kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: 1 << 20}))
		await(s, describeQuotasOf(user), func(r *kmsg.DescribeClientQuotasResponse) bool { return len(r.Entries) > 0 })
		askInAllVersions(s, describeQuotasOf(user))
		ask(s, alterQuota(user, kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Remove: true}))
	})
}
