package devcluster

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Allow returns ACLs for the resources whose names start with prefix, or for all of them if it is empty.
func Allow(user string, resource kmsg.ACLResourceType, prefix string, operations ...kmsg.ACLOperation) (acls []kmsg.CreateACLsRequestCreation) {
	pattern := kmsg.ACLResourcePatternTypePrefixed
	if prefix == "" {
		pattern, prefix = kmsg.ACLResourcePatternTypeLiteral, "*"
	}
	for _, operation := range operations {
		acls = append(acls, kmsg.CreateACLsRequestCreation{
			ResourceType: resource, ResourceName: prefix, ResourcePatternType: pattern,
			Principal: "User:" + user, Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	return acls
}

// Grant creates the first ACLs of a secured cluster. It fails until every broker has them, and may be repeated.
func (l Layout) Grant(ctx context.Context, acls []kmsg.CreateACLsRequestCreation) error {
	created, err := l.askAsAdmin(ctx, l.Bootstrap()[0], &kmsg.CreateACLsRequest{Creations: acls})
	if err != nil {
		return err
	}
	for _, result := range created.(*kmsg.CreateACLsResponse).Results {
		if err := kerr.ErrorForCode(result.ErrorCode); err != nil {
			return err
		}
	}
	for _, address := range l.Bootstrap() {
		described, err := l.askAsAdmin(ctx, address, &kmsg.DescribeACLsRequest{
			ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
			Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
		})
		if err != nil {
			return err
		}
		held := 0
		for _, resource := range described.(*kmsg.DescribeACLsResponse).Resources {
			held += len(resource.ACLs)
		}
		if held < len(acls) {
			return fmt.Errorf("the broker at %s has %d of %d ACLs", address, held, len(acls))
		}
	}
	return nil
}

func (l Layout) askAsAdmin(ctx context.Context, address string, request kmsg.Request) (kmsg.Response, error) {
	client := l.Security.Dialer(Admin).Client(address)
	defer client.Close()
	return client.Do(ctx, request)
}
