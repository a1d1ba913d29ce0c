package acl

import "github.com/twmb/franz-go/pkg/kmsg"

// operations has the bit of each operation's number.
type operations uint32

const (
	read            operations = 1 << kmsg.ACLOperationRead
	write           operations = 1 << kmsg.ACLOperationWrite
	create          operations = 1 << kmsg.ACLOperationCreate
	remove          operations = 1 << kmsg.ACLOperationDelete
	alter           operations = 1 << kmsg.ACLOperationAlter
	describe        operations = 1 << kmsg.ACLOperationDescribe
	clusterAction   operations = 1 << kmsg.ACLOperationClusterAction
	describeConfigs operations = 1 << kmsg.ACLOperationDescribeConfigs
	alterConfigs    operations = 1 << kmsg.ACLOperationAlterConfigs
	idempotentWrite operations = 1 << kmsg.ACLOperationIdempotentWrite
	createTokens    operations = 1 << kmsg.ACLOperationCreateTokens
	describeTokens  operations = 1 << kmsg.ACLOperationDescribeTokens
	twoPhaseCommit  operations = 1 << TwoPhaseCommit

	everything = ^operations(0)
)

// TwoPhaseCommit is the last of Kafka's operations (KIP-939). No request here needs it, but ACLs may name it.
const TwoPhaseCommit kmsg.ACLOperation = 15

// OperationName is Kafka's name for op, such as DESCRIBE_CONFIGS.
func OperationName(op kmsg.ACLOperation) string {
	if op == TwoPhaseCommit {
		return "TWO_PHASE_COMMIT"
	}
	return op.String()
}

func (o operations) has(op kmsg.ACLOperation) bool { return o&(1<<uint8(op)) != 0 }

// named is what an ACL for op denies.
func named(op kmsg.ACLOperation) operations {
	if op == kmsg.ACLOperationAll {
		return everything
	}
	return 1 << uint8(op)
}

// implied is what an ACL for op allows.
func implied(op kmsg.ACLOperation) operations {
	ops := named(op)
	if ops&(read|write|remove|alter) != 0 {
		ops |= describe
	}
	if ops&alterConfigs != 0 {
		ops |= describeConfigs
	}
	return ops
}

// Applies reports whether op means anything for a type of resource.
func Applies(op kmsg.ACLOperation, resource kmsg.ACLResourceType) bool {
	return named(op)&applicable(resource) != 0
}

func applicable(resource kmsg.ACLResourceType) operations {
	const configs = describeConfigs | alterConfigs
	switch resource {
	case kmsg.ACLResourceTypeTopic:
		return read | write | create | remove | alter | describe | configs
	case kmsg.ACLResourceTypeGroup:
		return read | remove | describe | configs
	case kmsg.ACLResourceTypeCluster:
		return create | alter | describe | clusterAction | idempotentWrite | configs
	case kmsg.ACLResourceTypeTransactionalId:
		return write | describe | twoPhaseCommit
	case kmsg.ACLResourceTypeDelegationToken:
		return describe
	case kmsg.ACLResourceTypeUser:
		return createTokens | describeTokens
	}
	return 0
}
