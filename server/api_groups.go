package server

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group"
	"github.com/kontiki-log/kontiki/metadata"
)

// groupListBytes limits the requests whose replies are many times their size.
const groupListBytes = 4 << 20

func (b *Broker) lead(id metadata.PartitionID, committed func()) (coordinator.Log, bool) {
	return b.replicas.Tenure(id, committed)
}

func (b *Broker) enlistOffsets(t group.Transaction, partition metadata.PartitionID, add bool, done func(error)) {
	b.transactions.Enlist(t.ID, t.ProducerID, t.ProducerEpoch, []metadata.PartitionID{partition}, add, func(errs []error) { done(errs[0]) })
}

// coordinated lets a connection's next request start while this one waits for its
// group or for the replicas.
func coordinated[R kmsg.Request](serve func(group.Caller, R)) func(*api.Call, R) {
	return func(call *api.Call, req R) {
		serve(call, req)
		call.Proceed()
	}
}

func clientOf(call *api.Call) group.Client {
	return group.Client{ID: call.ClientID, Host: "/" + call.Remote.Addr().String()}
}

func (b *Broker) joinGroup(call *api.Call, req *kmsg.JoinGroupRequest) {
	b.groups.Join(call, clientOf(call), req)
	call.Proceed()
}

func (b *Broker) describeGroups(call *api.Call, req *kmsg.DescribeGroupsRequest) {
	req.Groups = withoutRepeats(req.Groups)
	b.groups.Describe(viewing(call), req)
}

func (b *Broker) deleteGroups(call *api.Call, req *kmsg.DeleteGroupsRequest) {
	req.Groups = withoutRepeats(req.Groups)
	b.groups.Delete(call, req)
}

// inTurn keeps a connection's next request waiting, so that large replies do not pile up,
// and none overtakes a commit that waits for its transaction's coordinator.
func inTurn[R kmsg.Request](serve func(group.Caller, R)) func(*api.Call, R) {
	return func(call *api.Call, req R) { serve(call, req) }
}
