package accessapi

import (
	"testing"

	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestQuotaRulesCostARequestNoAllocation(t *testing.T) {
	if rules := QuotaRules(metadata.Empty()); rules != nil {
		t.Errorf("an empty image has the rules %v", rules)
	}
	entity := metadata.QuotaEntity{User: metadata.QuotaName{Named: true, Name: "alice"}, ClientID: metadata.QuotaName{Default: true}}
	img, _, err := metadata.Empty().Apply([]metadata.Record{metadata.SetClientQuota{Entity: entity, Name: ConsumerByteRate, Value: new(5.0)}})
	if err != nil {
		t.Fatal(err)
	}
	ledger := quota.New(quota.Options{Rules: func() quota.Rules { return QuotaRules(img) }})
	client := ledger.Client(nil, "User:alice", "app")
	if !client.Has(quota.Fetch) || ledger.Client(nil, "User:bob", "app").Has(quota.Fetch) {
		t.Error("the quota must apply to alice alone")
	}
	if got := testing.AllocsPerRun(100, func() { client = ledger.Client(client, "User:alice", "app") }); got != 0 {
		t.Errorf("a request allocates %v times", got)
	}
}
