package metadata

import (
	"fmt"
	"strings"
	"testing"
)

// withAccess has n each of ACLs, users and quotas.
func withAccess(t failer, n int) *Image {
	var records []Record
	for i := range n {
		name := fmt.Sprint(strings.Repeat("long", 20), i)
		records = append(records, AddACL{ACL{2, literal, name, "User:" + name, "*", 3, 3}},
			SetScramCredential{name, ScramSHA256, &ScramCredential{Iterations: 4096}},
			SetClientQuota{QuotaEntity{User: QuotaName{Named: true, Name: name}, ClientID: QuotaName{Default: true}}, "producer_byte_rate", new(1.0)})
	}
	img, _ := apply(t, Empty(), records...)
	return img
}

func TestAccessLookupsDoNotAllocate(t *testing.T) {
	img, name := withAccess(t, 10), strings.Repeat("long", 20)+"7"
	if n := testing.AllocsPerRun(10, func() {
		if img.Credentials().Get(name, ScramSHA256) == nil || img.Credentials().Get(name, ScramSHA512) != nil ||
			img.ClientQuotas().Get(QuotaEntity{User: QuotaName{Named: true, Name: name}, ClientID: QuotaName{Default: true}}) == nil ||
			img.ClientQuotas().Get(QuotaEntity{User: QuotaName{Named: true, Name: name}, ClientID: QuotaName{Named: true, Name: ""}}) != nil {
			t.Error("a lookup gave the wrong answer")
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAccessComparesEqualUntilItIsTouched(t *testing.T) {
	before := withAccess(t, 1)
	after, _ := apply(t, before, topicWith(uuid(1), "t", 1)...)
	if after.ACLs() != before.ACLs() || after.Credentials() != before.Credentials() || after.ClientQuotas() != before.ClientQuotas() {
		t.Error("a new topic made them differ")
	}
	after, _ = apply(t, after, AddACL{ACL{Pattern: literal}})
	if after.ACLs() == before.ACLs() || after.Credentials() != before.Credentials() {
		t.Error("a new ACL did not make the ACLs alone differ")
	}
}

func TestAccessSpansTheBlocksOfASnapshot(t *testing.T) {
	checkSnapshotLosesNothing(t, withAccess(t, recordsPerBlock/2))
}
