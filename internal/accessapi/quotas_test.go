package accessapi

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

type (
	quotaEntry = kmsg.AlterClientQuotasRequestEntry
	quotaOp    = kmsg.AlterClientQuotasRequestEntryOp
)

// entryFor takes an entity such as "user=a client-id", where a part without a name is the default.
func entryFor(entity string, ops ...quotaOp) quotaEntry {
	entry := quotaEntry{Ops: ops}
	for part := range strings.FieldsSeq(entity) {
		entityType, name, named := strings.Cut(part, "=")
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: entityType, Name: map[bool]*string{true: &name}[named]})
	}
	return entry
}

func bytesIn(rate float64) quotaOp { return quotaOp{Key: ProducerByteRate, Value: rate} }

func alterQuotas(img *metadata.Image, entries ...quotaEntry) (records []metadata.Record, codes []int16) {
	records, resp := AlterQuotas(img, &kmsg.AlterClientQuotasRequest{Entries: entries})
	for _, entry := range resp.Entries {
		codes = append(codes, entry.ErrorCode)
	}
	return records, codes
}

func TestABadEntityFailsWholeAndAlone(t *testing.T) {
	share, connections := quotaOp{Key: RequestPercentage, Value: 0.5}, quotaOp{Key: ConnectionCreationRate, Value: 1}
	for what, bad := range map[string][]quotaEntry{
		"no parts":          {entryFor("", share)},
		"unknown part":      {entryFor("group=g", share)},
		"repeated part":     {entryFor("user=a user=b", share)},
		"empty name":        {entryFor("client-id=", share)},
		"long name":         {entryFor("user="+strings.Repeat("x", maxNameBytes+1)+" client-id=c", share)},
		"address and user":  {entryFor("ip user", connections)},
		"host name":         {entryFor("ip=localhost", connections)},
		"address's bytes":   {entryFor("ip", connections, share)},
		"user's connection": {entryFor("user", share, connections)},
		"repeated key":      {entryFor("user", share, share)},
		"zero":              {entryFor("user", share, bytesIn(0))},
		"fraction":          {entryFor("user", share, bytesIn(1.5))},
		"not a number":      {entryFor("user", bytesIn(math.NaN()))},
		"too large":         {entryFor("ip", quotaOp{Key: connections.Key, Value: 1 << 31})},
		"repeated entity":   {entryFor("user=a client-id", share), entryFor("client-id user=a", bytesIn(1))},
	} {
		records, codes := alterQuotas(metadata.Empty(), append(bad, entryFor("user=good", share))...)
		want(t, what, codes, []int16{kerr.InvalidRequest.Code, 0})
		want(t, what+": records", len(records), 1)
	}
}

func TestOnlyChangesToQuotasAreWritten(t *testing.T) {
	records, _ := alterQuotas(metadata.Empty(), entryFor("user=a", bytesIn(5)))
	img := apply(t, metadata.Empty(), records)
	want(t, "the quotas", img.ClientQuotas().Get(metadata.QuotaEntity{User: metadata.QuotaName{Named: true, Name: "a"}}), map[string]float64{ProducerByteRate: 5})

	records, codes := alterQuotas(img, entryFor("user=a", bytesIn(5), quotaOp{Key: "unheard of", Remove: true}))
	want(t, "a repeat's records and code", []int{len(records), int(codes[0])}, []int{0, 0})
	removal := entryFor("user=a", quotaOp{Key: ProducerByteRate, Remove: true})
	records, _ = AlterQuotas(img, &kmsg.AlterClientQuotasRequest{Entries: []quotaEntry{removal}, ValidateOnly: true})
	want(t, "a dry run's records", len(records), 0)
	records, _ = alterQuotas(img, removal)
	want(t, "the entities left", apply(t, img, records).ClientQuotas().Len(), 0)
}

func TestDescribeQuotas(t *testing.T) {
	entries := []quotaEntry{entryFor("ip=::1", quotaOp{Key: ConnectionCreationRate, Value: 1})}
	for i, entity := range []string{"user=a", "user", "user=a client-id", "user=b client-id=c", "client-id=c"} {
		entries = append(entries, entryFor(entity, bytesIn(float64(i+2))))
	}
	records, _ := alterQuotas(metadata.Empty(), entries...)
	img := apply(t, metadata.Empty(), records)

	type components = []kmsg.DescribeClientQuotasRequestComponent
	const exact, byDefault, anyName = kmsg.QuotasMatchTypeExact, kmsg.QuotasMatchTypeDefault, kmsg.QuotasMatchTypeAny
	for _, c := range []struct {
		components    components
		loose, strict []float64
		err           error
	}{
		{nil, []float64{1, 2, 3, 4, 5, 6}, nil, nil},
		{components{{EntityType: "user", MatchType: exact, Match: new("a")}}, []float64{2, 4}, []float64{2}, nil},
		{components{{EntityType: "user", MatchType: byDefault}}, []float64{3}, []float64{3}, nil},
		{components{{EntityType: "user", MatchType: exact, Match: new("")}}, nil, nil, nil},
		{components{{EntityType: "client-id", MatchType: anyName}}, []float64{4, 5, 6}, []float64{6}, nil},
		{components{{EntityType: "client-id", MatchType: byDefault}, {EntityType: "user", MatchType: anyName}}, []float64{4}, []float64{4}, nil},
		{components{{EntityType: "ip", MatchType: anyName}, {EntityType: "user", MatchType: anyName}}, nil, nil, kerr.InvalidRequest},
		{components{{EntityType: "user", MatchType: exact}}, nil, nil, kerr.InvalidRequest},
		{components{{EntityType: "group", MatchType: anyName}}, nil, nil, kerr.UnsupportedVersion},
	} {
		for strict, wanted := range map[bool][]float64{false: c.loose, true: c.strict} {
			resp := DescribeQuotas(img, &kmsg.DescribeClientQuotasRequest{Components: c.components, Strict: strict})
			var got []float64
			for _, entry := range resp.Entries {
				got = append(got, entry.Values[0].Value)
			}
			slices.Sort(got)
			want(t, "the quotas found", got, wanted)
			want(t, "the error", kerr.ErrorForCode(resp.ErrorCode), c.err)
		}
	}
}
