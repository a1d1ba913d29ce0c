package rights

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/acl"
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	read            = kmsg.ACLOperationRead
	write           = kmsg.ACLOperationWrite
	create          = kmsg.ACLOperationCreate
	remove          = kmsg.ACLOperationDelete
	alter           = kmsg.ACLOperationAlter
	describe        = kmsg.ACLOperationDescribe
	clusterAction   = kmsg.ACLOperationClusterAction
	describeConfigs = kmsg.ACLOperationDescribeConfigs
	alterConfigs    = kmsg.ACLOperationAlterConfigs
	idempotentWrite = kmsg.ACLOperationIdempotentWrite
)

// Topic is the resource of that name.
func Topic(name string) api.Resource {
	return api.Resource{Type: kmsg.ACLResourceTypeTopic, Name: name}
}

func group(id string) api.Resource { return api.Resource{Type: kmsg.ACLResourceTypeGroup, Name: id} }

func transaction(id string) api.Resource {
	return api.Resource{Type: kmsg.ACLResourceTypeTransactionalId, Name: id}
}

// NeedTopic is Call.Need for a topic that a request gives by name or by ID.
func NeedTopic(c *api.Call, img *metadata.Image, op kmsg.ACLOperation, byID bool, name string, id [16]byte) error {
	if byID {
		topic := img.TopicByID(id)
		if topic == nil {
			return kerr.UnknownTopicID
		}
		name = topic.Name
	}
	return c.Need(op, Topic(name))
}

// Operations is the field of authorized operations, with a bit for each that applies to r and that the caller may perform.
func Operations(c *api.Call, r api.Resource) int32 {
	var allowsAll *acl.Authorizer
	operations := allowsAll.Operations(nil, acl.Caller{}, r.Type, r.Name)
	for op := kmsg.ACLOperation(0); operations>>op != 0; op++ {
		if bit := int32(1) << op; operations&bit != 0 && !c.May(op, r) {
			operations &^= bit
		}
	}
	return operations
}

// ClusterOperations is Operations for the cluster, which are none for a caller that may not describe it.
func ClusterOperations(c *api.Call) int32 {
	if !c.May(describe, api.Cluster) {
		return 0
	}
	return Operations(c, api.Cluster)
}
