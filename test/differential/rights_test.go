//go:build interop

package differential

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

const (
	alice = "User:" + devcluster.Alice
	// What Alice is given rights to has a name that starts with openPrefix.
	openPrefix = "open"
)

var namedResources = []kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId}

func onOpen(op kmsg.ACLOperation, resources ...kmsg.ACLResourceType) (acls []kmsg.CreateACLsRequestCreation) {
	for _, resource := range resources {
		acls = append(acls, aclFor(alice, op, resource, kmsg.ACLResourcePatternTypePrefixed, openPrefix))
	}
	return acls
}

func onCluster(op kmsg.ACLOperation) []kmsg.CreateACLsRequestCreation {
	return []kmsg.CreateACLsRequestCreation{aclFor(alice, op, kmsg.ACLResourceTypeCluster, kmsg.ACLResourcePatternTypeLiteral, "kafka-cluster")}
}

// grants are the sets of rights that Alice is given in turn. Those of one word are tried at every version.
func grants() map[string][]kmsg.CreateACLsRequestCreation {
	all := map[string][]kmsg.CreateACLsRequestCreation{
		"none": nil, "partial": onOpen(kmsg.ACLOperationAll, namedResources...), "full": onCluster(kmsg.ACLOperationAll),
		"no topics":      onOpen(kmsg.ACLOperationAll, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId),
		"no groups":      onOpen(kmsg.ACLOperationAll, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTransactionalId),
		"not describing": slices.Concat(onOpen(kmsg.ACLOperationDescribe, namedResources...), onOpen(kmsg.ACLOperationAll, namedResources...)),
	}
	for i, resource := range namedResources {
		all["full"] = append(all["full"], aclFor(alice, kmsg.ACLOperationAll, resource, kmsg.ACLResourcePatternTypeLiteral, "*"))
		all["not describing"][i].PermissionType = kmsg.ACLPermissionTypeDeny
	}
	for op := kmsg.ACLOperationRead; op <= kmsg.ACLOperationIdempotentWrite; op++ {
		if op != kmsg.ACLOperationClusterAction && op != kmsg.ACLOperationIdempotentWrite {
			all["only "+op.String()] = onOpen(op, namedResources...)
		}
		if op != kmsg.ACLOperationRead && op != kmsg.ACLOperationWrite {
			all["cluster "+op.String()] = onCluster(op)
		}
	}
	return all
}

func TestRightsAgainstKafka(t *testing.T) {
	if *holdFile != "" {
		t.Skip("-hold keeps only the Kafka of TestAgainstKafka")
	}
	secured := plainClusters
	secured.Protocol, secured.Mechanism, secured.Properties = config.SASLPlaintext, config.Plain, maps.Clone(properties)
	// The members of groups stay, although they never send a second heartbeat.
	secured.Properties["group.consumer.session.timeout.ms"], secured.Properties["group.consumer.max.session.timeout.ms"] = "900000", "900000"
	r := newRun(t, startKafka(t, secured), startKontiki(t, secured))
	admin := r.newSession(t, "Rights")
	defer admin.report()
	for _, node := range []int32{1, controller} {
		ask(admin.as(devcluster.Alice).on(node).about(fmt.Sprint("node ", node)), kmsg.NewPtrApiVersionsRequest())
	}
	estate := newEstate(admin)

	inOrder(admin, grants(), func(admin session, acls []kmsg.CreateACLsRequestCreation) {
		admin.grant(acls)
		estate.restock(admin)
		s, sent := admin.as(devcluster.Alice), map[kmsg.Key]bool{}
		for _, p := range estate.probes() {
			key := kmsg.Key(p.req.Key())
			sent[key] = true
			p.play(s, !strings.Contains(admin.label, " "))
		}
		estate.deleteDoomed(s)
		for key := range r.advertised {
			if !sent[key] && key != kmsg.ApiVersions && key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
				t.Fatalf("no probe sends %s", key.Name())
			}
		}
	})
}

// grant replaces Alice's ACLs.
func (s session) grant(acls []kmsg.CreateACLsRequestCreation) {
	s = s.ignoring("MatchingACLs", "Resources") // They come in any order.
	change := func(req kmsg.Request, left int) {
		ask(s, req)
		applied := func(r *kmsg.DescribeACLsResponse) bool {
			count := 0
			for _, resource := range r.Resources {
				count += len(resource.ACLs)
			}
			return count == left
		}
		await(s, describeACLsOf(alice), applied)
		await(s.on(controller), describeACLsOf(alice), applied)
	}
	if change(deleteACLsOf(alice), 0); len(acls) > 0 {
		change(&kmsg.CreateACLsRequest{Version: 3, Creations: acls}, len(acls))
	}
}

// A probe is a request that leaves both clusters alike whether it is allowed or not.
type probe struct {
	about    string
	req      kmsg.Request
	node     int32
	from, to int16 // its versions, within those that brokers advertise
	// onlyDenial compares no more than whether it was denied. Other scenarios compare the rest.
	onlyDenial bool
}

func (p probe) play(s session, allVersions bool) {
	s = s.on(p.node).about(p.about).ignoring("TotalBytes", "UsableBytes")
	versions := slices.DeleteFunc(slices.Clone(s.versions(kmsg.Key(p.req.Key()))), func(v int16) bool { return v < p.from || v > p.to })
	if len(versions) == 0 { // Only controllers serve it.
		versions = []int16{p.from}
	} else if !allVersions {
		versions = versions[len(versions)-1:]
	}
	for _, version := range versions {
		if p.req.SetVersion(version); p.onlyDenial {
			compareDenial(s, p.req)
		} else {
			ask(s, p.req)
		}
	}
}

func compareDenial(s session, req kmsg.Request) {
	kafka, err := s.kafka.exchange(s.node, req)
	must(s.t, err)
	kontiki, err := s.kontiki.exchange(s.node, s.run.aliases.translate(req))
	must(s.t, err)
	if isDenial(reflect.ValueOf(kafka)) || isDenial(reflect.ValueOf(kontiki)) {
		s.compare(req, kafka, kontiki)
	}
}

func isDenial(v reflect.Value) bool {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.Name == "ErrorCode" && value.Int() != 0 && strings.Contains(kerr.TypedErrorForCode(int16(value.Int())).Message, "AUTHORIZATION") || isDenial(value) {
				return true
			}
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			if isDenial(item) {
				return true
			}
		}
	default:
	}
	return false
}
