package accessapi

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

const topic = kmsg.ACLResourceTypeTopic

func apply(t *testing.T, img *metadata.Image, records []metadata.Record) *metadata.Image {
	t.Helper()
	next, _, err := img.Apply(records)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if diff := cmp.Diff(wanted, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type aclCreation = kmsg.CreateACLsRequestCreation

func reading(principal string, pattern kmsg.ACLResourcePatternType, name string) aclCreation {
	return aclCreation{
		ResourceType: topic, ResourceName: name, ResourcePatternType: pattern,
		Principal: principal, Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func create(t *testing.T, img *metadata.Image, creations ...aclCreation) (_ *metadata.Image, codes []int16) {
	t.Helper()
	records, resp := CreateACLs(img, &kmsg.CreateACLsRequest{Creations: creations})
	for _, result := range resp.Results {
		codes = append(codes, result.ErrorCode)
	}
	next := apply(t, img, records)
	want(t, "the ACLs gained", next.ACLs().Len()-img.ACLs().Len(), len(records))
	return next, codes
}

func everything() filter {
	return filter{ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: anyPattern, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny}
}

func remove(img *metadata.Image, filters ...filter) ([]metadata.Record, []kmsg.DeleteACLsResponseResult) {
	req := new(kmsg.DeleteACLsRequest)
	for _, f := range filters {
		req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter(f))
	}
	records, resp := DeleteACLs(img, req)
	return records, resp.Results
}

func TestABadACLFailsAlone(t *testing.T) {
	good := reading("User:a", literal, "t")
	for what, spoil := range map[string]func(*aclCreation){
		"any resource":     func(c *aclCreation) { c.ResourceType = kmsg.ACLResourceTypeAny },
		"unknown resource": func(c *aclCreation) { c.ResourceType = 8 },
		"cluster's name":   func(c *aclCreation) { c.ResourceType = kmsg.ACLResourceTypeCluster },
		"no name":          func(c *aclCreation) { c.ResourceName = "" },
		"long name":        func(c *aclCreation) { c.ResourceName = string(make([]byte, maxNameBytes+1)) },
		"match":            func(c *aclCreation) { c.ResourcePatternType = matchPattern },
		"untyped":          func(c *aclCreation) { c.Principal = "alice" },
		"no host":          func(c *aclCreation) { c.Host = "" },
		"bad range":        func(c *aclCreation) { c.Host = "10.0.0.0/33" },
		"mapped range":     func(c *aclCreation) { c.Host = "::ffff:10.0.0.0/104" },
		"any operation":    func(c *aclCreation) { c.Operation = kmsg.ACLOperationAny },
		"later operation":  func(c *aclCreation) { c.Operation = 16 },
		"any permission":   func(c *aclCreation) { c.PermissionType = kmsg.ACLPermissionTypeAny },
	} {
		bad := good
		spoil(&bad)
		img, codes := create(t, metadata.Empty(), good, bad, good)
		want(t, what, codes, []int16{0, kerr.InvalidRequest.Code, 0})
		img, codes = create(t, img, good)
		want(t, "a repeat's code, and the ACLs", []int{int(codes[0]), img.ACLs().Len()}, []int{0, 1})
	}
}

func TestFilters(t *testing.T) {
	denial := reading("User:a", literal, "orders")
	denial.ResourceType, denial.Host, denial.Operation, denial.PermissionType = kmsg.ACLResourceTypeGroup, "::1", kmsg.ACLOperationAll, kmsg.ACLPermissionTypeDeny
	img, _ := create(t, metadata.Empty(), denial, reading("User:a", literal, "orders"), reading("User:a", prefixed, "orders"), reading("User:a", prefixed, "or"),
		reading("User:a", literal, "or"), reading("User:a", literal, "*"), reading("User:a", prefixed, "*"))
	for _, c := range []struct {
		narrow func(*filter)
		want   string
	}{
		{func(f *filter) { f.ResourcePatternType = prefixed }, "[T*... Tor... Torders...]"},
		{func(f *filter) { f.ResourceName = new("orders") }, "[Gorders Torders Torders...]"},
		{func(f *filter) { f.ResourceName, f.ResourcePatternType = new("or"), literal }, "[Tor]"},
		{func(f *filter) { f.ResourceName = new("*") }, "[T* T*...]"},
		{func(f *filter) {
			f.ResourceName, f.ResourcePatternType, f.ResourceType = new("orders"), matchPattern, topic
		}, "[T* Tor... Torders Torders...]"},
		{func(f *filter) { f.ResourcePatternType, f.ResourceType = matchPattern, topic }, "[T* T*... Tor Tor... Torders Torders...]"},
		{func(f *filter) { f.Host = new("::1") }, "[Gorders]"},
		{func(f *filter) { f.Operation = kmsg.ACLOperationAll }, "[Gorders]"},
		{func(f *filter) { f.Operation = kmsg.ACLOperationDescribe }, "[]"},
		{func(f *filter) { f.PermissionType = kmsg.ACLPermissionTypeDeny }, "[Gorders]"},
		{func(f *filter) { f.Principal = new("User:*") }, "[]"},
	} {
		// With a principal, a filter goes by the index.
		for _, principal := range []*string{nil, new("User:a")} {
			f := everything()
			f.Principal = principal
			c.narrow(&f)
			var described []string
			for _, r := range DescribeACLs(img, &kmsg.DescribeACLsRequest{
				ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
				Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
			}).Resources {
				described = append(described, r.ResourceType.String()[:1]+r.ResourceName+map[bool]string{true: "..."}[r.ResourcePatternType == prefixed])
			}
			slices.Sort(described)
			want(t, "described", fmt.Sprint(described), c.want)

			records, results := remove(img, f, filter{}, f)
			left, n := apply(t, img, records).ACLs().Len(), len(described)
			want(t, c.want+": matched by each, written and gone",
				[]int{len(results[0].MatchingACLs), len(results[2].MatchingACLs), len(records), img.ACLs().Len() - left}, []int{n, n, n, n})
			want(t, "an unknown filter", results[1].ErrorCode, kerr.InvalidRequest.Code)
		}
	}
}

func TestLimitsOnACLs(t *testing.T) {
	many := make([]aclCreation, maxChanges+1)
	for i := range many {
		many[i] = reading("User:a", literal, fmt.Sprint(i))
	}
	img, codes := create(t, metadata.Empty(), many...)
	want(t, "too many at once", slices.Compact(codes), []int16{kerr.PolicyViolation.Code})
	img, _ = create(t, img, many[1:]...)
	if records, _ := remove(img, everything()); len(records) != maxChanges {
		t.Errorf("removed %d of %d", len(records), maxChanges)
	}

	vain := everything()
	vain.Host = new("nowhere")
	whole, _ := create(t, img, many[0])
	for what, c := range map[string]struct {
		img     *metadata.Image
		filters []filter
	}{
		"too many removed": {whole, []filter{vain, everything()}},
		"too many listed":  {img, slices.Repeat([]filter{everything()}, maxACLsListed/maxChanges+1)},
		"too many read":    {img, append(slices.Repeat([]filter{vain}, maxACLsRead/maxChanges+1), everything())},
	} {
		records, results := remove(c.img, c.filters...)
		want(t, what, []int{len(records), int(results[0].ErrorCode), len(results[0].MatchingACLs)}, []int{0, int(kerr.InvalidRequest.Code), 0})
	}
}

func TestOnePrincipalAndPatternHaveALimit(t *testing.T) {
	hosts := slices.Repeat([]aclCreation{reading("User:a", literal, "t")}, maxACLsOfPattern+1)
	for i := range hosts {
		hosts[i].Host = fmt.Sprintf("::%x", i)
	}
	img, _ := create(t, metadata.Empty(), hosts[:10]...)
	_, resp := CreateACLs(img, &kmsg.CreateACLsRequest{Creations: append(hosts, reading("User:a", prefixed, "t"))})
	last := resp.Results[maxACLsOfPattern-1:]
	want(t, "the last codes", []int16{last[0].ErrorCode, last[1].ErrorCode, last[2].ErrorCode}, []int16{0, kerr.PolicyViolation.Code, 0})
}
