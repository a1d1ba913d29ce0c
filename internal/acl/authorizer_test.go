package acl

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	topic    = kmsg.ACLResourceTypeTopic
	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
	allow    = kmsg.ACLPermissionTypeAllow
	deny     = kmsg.ACLPermissionTypeDeny
)

func mustApply(img *metadata.Image, records ...metadata.Record) *metadata.Image {
	next, _, err := img.Apply(records)
	if err != nil {
		panic(err)
	}
	return next
}

// hostsMatched gives the callers' addresses that each host of an ACL stands for.
var hostsMatched = map[string][]string{
	"*":               {"10.0.0.1", "::ffff:10.0.0.1", "10.1.0.1", "::1", "fe80::1%eth0"},
	"10.0.0.1":        {"10.0.0.1", "::ffff:10.0.0.1"},
	"10.0.0.9/8":      {"10.0.0.1", "::ffff:10.0.0.1", "10.1.0.1"},
	"0:0:0:0:0:0:0:1": {"::1"},
	"fe80::/10":       {"fe80::1%eth0"},
	"localhost":       nil,
}

// model reads every ACL for every check.
type model struct {
	acls            []metadata.ACL
	allowUngoverned bool
}

func (m model) allows(c Caller, op kmsg.ACLOperation, resource kmsg.ACLResourceType, name string) bool {
	implies := map[kmsg.ACLOperation][]kmsg.ACLOperation{
		kmsg.ACLOperationDescribe:        {kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter},
		kmsg.ACLOperationDescribeConfigs: {kmsg.ACLOperationAlterConfigs},
	}
	if c.Principal == "User:root" {
		return true
	}
	governed, allowed := false, false
	for _, a := range m.acls {
		matches := a.Name == name || a.Pattern == literal && a.Name == "*" || a.Pattern == prefixed && strings.HasPrefix(name, a.Name)
		if a.Resource != resource || !matches {
			continue
		}
		governed = true
		if a.Principal != c.Principal && a.Principal != "User:*" || !slices.Contains(hostsMatched[a.Host], c.Host.String()) {
			continue
		}
		exact := a.Operation == op || a.Operation == kmsg.ACLOperationAll
		if a.Permission == deny && exact {
			return false
		}
		allowed = allowed || a.Permission == allow && (exact || slices.Contains(implies[op], a.Operation))
	}
	return allowed || !governed && m.allowUngoverned
}

func one[T any](t *rapid.T, values ...T) T { return rapid.SampledFrom(values).Draw(t, "") }

func TestAgreesWithAModel(t *testing.T) {
	names := []string{"a", "ab", "abc", "b", "*"}
	// Among these is a name for each set of patterns that can match together.
	probes := append([]string{"z", "az", "abz", "abcz", "bz", "*z"}, names...)
	rapid.Check(t, func(t *rapid.T) {
		m, img := model{allowUngoverned: rapid.Bool().Draw(t, "allowUngoverned")}, metadata.Empty()
		a := New([]string{"User:root"}, m.allowUngoverned)
		for range rapid.IntRange(1, 25).Draw(t, "changes") {
			acl := metadata.ACL{
				Resource: one(t, topic, topic, kmsg.ACLResourceTypeGroup), Pattern: one(t, literal, prefixed), Name: one(t, names...),
				Principal: one(t, "User:a", "User:ab", "User:*", "Group:a"), Permission: one(t, allow, deny),
				Host:      one(t, "*", "*", "*", "10.0.0.1", "10.0.0.9/8", "0:0:0:0:0:0:0:1", "fe80::/10", "localhost"),
				Operation: kmsg.ACLOperation(rapid.IntRange(2, 12).Draw(t, "operation")),
			}
			if len(m.acls) > 0 && one(t, false, false, false, true) {
				acl = one(t, m.acls...)
				m.acls, img = slices.DeleteFunc(m.acls, func(other metadata.ACL) bool { return other == acl }), mustApply(img, metadata.RemoveACL{ACL: acl})
			} else if img = mustApply(img, metadata.AddACL{ACL: acl}); !slices.Contains(m.acls, acl) {
				m.acls = append(m.acls, acl)
			}
			if img.ACLs().Len() != len(m.acls) || img.ACLs().Has(acl) != slices.Contains(m.acls, acl) {
				t.Fatalf("the image has %v, want %v", slices.Collect(img.ACLs().All()), m.acls)
			}
			c := Caller{one(t, "User:a", "User:a", "User:ab", "User:root"), netip.MustParseAddr(one(t, hostsMatched["*"]...))}
			for op := kmsg.ACLOperationRead; op <= kmsg.ACLOperationAlterConfigs; op++ {
				m.compare(t, a, img, c, op, probes)
			}
		}
	})
}

func (m model) compare(t *rapid.T, a *Authorizer, img *metadata.Image, c Caller, op kmsg.ACLOperation, names []string) {
	some := false
	for _, name := range names {
		want := m.allows(c, op, topic, name)
		some = some || want
		if a.Allows(img, c, op, topic, name) != want || (a.Operations(img, c, topic, name)>>op&1 == 1) != (want && Applies(op, topic)) {
			t.Fatalf("%v, %v on %q: want %t with %v", c, op, name, want, m.acls)
		}
	}
	if a.AllowsAny(img, c, op, topic) != some {
		t.Fatalf("%v, %v on any topic: want %t with %v", c, op, some, m.acls)
	}
}

func TestOnlySuperUsersPassUntilTheACLsAreKnown(t *testing.T) {
	a := New([]string{"User:root"}, true)
	for principal, want := range map[string]bool{"User:root": true, "User:a": false} {
		c := Caller{Principal: principal}
		if a.Allows(nil, c, kmsg.ACLOperationWrite, topic, "t") != want || a.AllowsAny(nil, c, kmsg.ACLOperationWrite, topic) != want {
			t.Errorf("%s: want %t", principal, want)
		}
	}
}

func TestOperationsWithoutAnAuthorizerAreKafkas(t *testing.T) {
	for resource, want := range map[kmsg.ACLResourceType]int32{topic: 3576, kmsg.ACLResourceTypeGroup: 3400, kmsg.ACLResourceTypeCluster: 8096} {
		if got := (*Authorizer)(nil).Operations(nil, Caller{}, resource, "x"); got != want {
			t.Errorf("%v: got %d, want %d", resource, got, want)
		}
	}
}

func manyACLs(n int) *metadata.Image {
	records := make([]metadata.Record, n)
	for i := range records {
		records[i] = metadata.AddACL{ACL: metadata.ACL{
			Resource: topic, Pattern: literal + kmsg.ACLResourcePatternType(i%2), Name: fmt.Sprint("a.topic.with.quite.a.long.name.", i),
			Principal: fmt.Sprint("User:service-", i%1000), Host: "10.0.0.0/8", Operation: kmsg.ACLOperationWrite, Permission: allow,
		}}
	}
	return mustApply(metadata.Empty(), records...)
}

var service7 = Caller{"User:service-7", netip.MustParseAddr("10.0.0.1")}

func TestChecksDoNotAllocate(t *testing.T) {
	a, strict, img := New([]string{"User:root"}, true), New(nil, false), manyACLs(100)
	if n := testing.AllocsPerRun(10, func() {
		if !a.Allows(img, service7, kmsg.ACLOperationWrite, topic, "a.topic.with.quite.a.long.name.7x") ||
			a.Operations(img, service7, topic, "a.topic.with.quite.a.long.name.8") != 0 ||
			!strict.AllowsAny(img, service7, kmsg.ACLOperationWrite, topic) {
			t.Error("a check gave the wrong answer")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAChangeCostsWhatItTouches(t *testing.T) {
	add := metadata.AddACL{ACL: metadata.ACL{Resource: topic, Pattern: literal, Name: "a.topic.with.quite.a.long.name.2", Principal: "User:service-2"}}
	cost := func(img *metadata.Image) float64 { return testing.AllocsPerRun(5, func() { mustApply(img, add) }) }
	if few, many := cost(manyACLs(100)), cost(manyACLs(10_000)); many > 2*few {
		t.Errorf("%v allocations with 100 ACLs, and %v with 10,000", few, many)
	}
}

func BenchmarkAllows(b *testing.B) {
	for _, n := range []int{10, 100_000} {
		b.Run(fmt.Sprint(n, " ACLs"), func(b *testing.B) {
			a, img := New([]string{"User:root"}, false), manyACLs(n)
			for b.Loop() {
				a.Allows(img, service7, kmsg.ACLOperationWrite, topic, "a.topic.with.quite.a.long.name.7")
			}
		})
	}
}
