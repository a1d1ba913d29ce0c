package api

import (
	"net/netip"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/audit"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Resource is what an ACL protects.
type Resource struct {
	Type kmsg.ACLResourceType
	Name string
}

// Cluster is the one resource of its type.
var Cluster = Resource{kmsg.ACLResourceTypeCluster, "kafka-cluster"}

// An Authorizer knows a node's ACLs. No method may block, take a lock or allocate.
type Authorizer interface {
	// Admits returns an error for a principal that cannot be judged yet.
	Admits(principal string) error
	Allows(principal string, host netip.Addr, op kmsg.ACLOperation, r Resource) bool
	// AllowsAny reports whether op is allowed on some resource of a type.
	AllowsAny(principal string, host netip.Addr, op kmsg.ACLOperation, t kmsg.ACLResourceType) bool
	// Version is comparable, and changes when the ACLs do.
	Version() any
}

type rights struct {
	authorizer Authorizer         // nil if everyone may do everything
	audit      *audit.Log         // nil if there is none
	denials    prometheus.Counter // nil without an HTTP listener
}

// Enforce has the Rules judged by authorizer, and denials and changes recorded in log, which Close
// closes. Either may be nil. It is called once, before Serve.
func (s *Server) Enforce(authorizer Authorizer, log *audit.Log) {
	s.rights = rights{authorizer: authorizer, audit: log}
	if s.options.Metrics != nil {
		s.rights.denials = s.options.Metrics.Counters(metrics.Denials).WithLabelValues()
	}
}

// Go runs a task that Close waits for.
func (s *Server) Go(task func()) { s.blocking.Go(task) }

func (r *rights) close() {
	if r.audit != nil {
		r.audit.Close()
	}
}

func (r *rights) deny(origin audit.Origin, op kmsg.ACLOperation, on Resource) {
	if r.denials != nil {
		r.denials.Inc()
	}
	if r.audit != nil {
		r.audit.Denied(audit.Denial{Origin: origin, Operation: op.String(), ResourceType: on.Type.String(), Resource: on.Name})
	}
}

// mayActAsNode reports whether a peer may speak raft, and records a denial.
func (s *Server) mayActAsNode(principal, listener string, remote netip.AddrPort) bool {
	peer := Actor{s.rights.authorizer, principal, remote.Addr().Unmap()}
	if peer.May(kmsg.ACLOperationClusterAction, Cluster) {
		return true
	}
	s.rights.deny(audit.Origin{Request: "raft on " + listener, Principal: principal, Address: peer.host}, kmsg.ACLOperationClusterAction, Cluster)
	return false
}

// An Actor is a caller apart from its request. Its methods record nothing, and answer by the ACLs of the moment.
type Actor struct {
	authorizer Authorizer
	principal  string
	host       netip.Addr
}

// Actor is who made the request.
func (c *Call) Actor() Actor {
	return Actor{c.server.rights.authorizer, c.Principal, c.Remote.Addr().Unmap()}
}

// May reports whether the Actor may perform op on r.
func (a Actor) May(op kmsg.ACLOperation, r Resource) bool {
	return a.authorizer == nil || a.authorizer.Allows(a.principal, a.host, op, r)
}

// MayAny reports whether the Actor may perform op on some resource of a type.
func (a Actor) MayAny(op kmsg.ACLOperation, t kmsg.ACLResourceType) bool {
	return a.authorizer == nil || a.authorizer.AllowsAny(a.principal, a.host, op, t)
}

// RightsVersion is comparable, and changes whenever the answers of May can.
func (a Actor) RightsVersion() any {
	if a.authorizer == nil {
		return nil
	}
	return a.authorizer.Version()
}

// IsGuarded reports whether there is an authorizer. Without one, a caller may do everything.
func (c *Call) IsGuarded() bool { return c.server.rights.authorizer != nil }

// May is Need for what is merely hidden, or can be allowed in another way: it records nothing.
func (c *Call) May(op kmsg.ACLOperation, r Resource) bool { return c.Actor().May(op, r) }

// IsNode reports whether the caller may do what only brokers and controllers need to. It records nothing.
func (c *Call) IsNode() bool { return c.May(kmsg.ACLOperationClusterAction, Cluster) }

// Need returns nil if the caller may perform op on r. Otherwise it records the denial, and
// returns Kafka's error for the type of r, which does not name r.
func (c *Call) Need(op kmsg.ACLOperation, r Resource) error {
	if c.May(op, r) {
		return nil
	}
	c.server.rights.deny(c.origin(), op, r)
	switch r.Type {
	case kmsg.ACLResourceTypeTopic:
		return kerr.TopicAuthorizationFailed
	case kmsg.ACLResourceTypeGroup:
		return kerr.GroupAuthorizationFailed
	case kmsg.ACLResourceTypeTransactionalId:
		return kerr.TransactionalIDAuthorizationFailed
	default:
		return wire.Errorf(kerr.ClusterAuthorizationFailed, "%.200q is not authorized for %v on the cluster", c.Principal, op)
	}
}

func (c *Call) origin() audit.Origin {
	return audit.Origin{Request: c.server.routes[c.header.Key].name, Principal: c.Principal, Address: c.Remote.Addr().Unmap()}
}
