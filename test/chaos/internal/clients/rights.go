package clients

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
)

// Rights returns the ACLs that the roles need on a secured cluster.
func Rights() []kmsg.CreateACLsRequestCreation {
	const user = devcluster.Alice
	acls := slices.Concat(
		devcluster.Allow(user, kmsg.ACLResourceTypeGroup, "", kmsg.ACLOperationRead),
		devcluster.Allow(user, kmsg.ACLResourceTypeTransactionalId, "", kmsg.ACLOperationWrite),
		devcluster.Allow(user, kmsg.ACLResourceTypeTopic, offsetsTopic, kmsg.ACLOperationDescribe),
	)
	for _, topic := range topics() {
		acls = append(acls, devcluster.Allow(user, kmsg.ACLResourceTypeTopic, topic, kmsg.ACLOperationRead, kmsg.ACLOperationWrite)...)
	}
	return acls
}

// denials are fatal to most clients. No fault excuses one, as the credentials and the ACLs never change.
var denials = []error{
	kerr.SaslAuthenticationFailed, kerr.IllegalSaslState, kerr.UnsupportedSaslMechanism,
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed,
}

func isDenial(err error) bool {
	return slices.ContainsFunc(denials, func(denial error) bool { return errors.Is(err, denial) })
}
