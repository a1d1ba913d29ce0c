package quorum

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

// userWith tells credentials apart by their iterations.
func userWith(name string, iterations int32) metadata.SetScramCredential {
	return metadata.SetScramCredential{User: name, Mechanism: metadata.ScramSHA256, Credential: &metadata.ScramCredential{Iterations: iterations}}
}

func iterationsOf(credentials metadata.Credentials, name string) int32 {
	if c := credentials.Get(name, metadata.ScramSHA256); c != nil {
		return c.Iterations
	}
	return 0
}

func TestFirstUsersAreWrittenOnceAndNeverComeBack(t *testing.T) {
	c := newCluster(t, 2, nil)
	for _, id := range []int32{101, 102} {
		c.reformat(id, datadir.Founding{Users: []metadata.SetScramCredential{userWith("kept", 4096), userWith("deleted", 4096)}})
	}
	c.start(101)
	wantEqual(t, "a user before there is a quorum", iterationsOf(c.running[101].users().Credentials(), "deleted"), 4096)
	c.start(102)
	wantEqual(t, "the users in the metadata", c.image().Credentials().Len(), 2)

	send[*kmsg.AlterUserSCRAMCredentialsResponse](c, c.direct(c.active()), &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions:  []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "deleted", Mechanism: 1}},
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: "kept", Mechanism: 1, Iterations: 5000, Salt: []byte{1}, SaltedPassword: []byte{1}}},
	})
	c.await("101 to save the change", func() bool { return c.running[101].dirs.Users().Credentials().Len() == 1 })
	c.kill(101, 102)
	c.start(101)
	alone := c.running[101].users().Credentials()
	c.start(102)
	for _, credentials := range []metadata.Credentials{alone, c.image().Credentials()} {
		wantEqual(t, "the users after a restart", [2]int32{iterationsOf(credentials, "kept"), iterationsOf(credentials, "deleted")}, [2]int32{5000, 0})
	}
}

func TestControllerWithoutALeaderMakesUpTheSameSalts(t *testing.T) {
	c := newCluster(t, 2, nil)
	for _, id := range []int32{101, 102} {
		c.reformat(id, datadir.Founding{Users: []metadata.SetScramCredential{{
			User: "alice", Mechanism: metadata.ScramSHA256, Credential: &metadata.ScramCredential{Salt: make([]byte, 24), Iterations: 4096},
		}}})
	}
	salt := func(id int32) string {
		decoy, _ := c.running[id].credential("SCRAM-SHA-256", "nobody")
		return string(decoy.Salt)
	}
	c.start(101, 102)
	c.startBrokers(1)[1].kill()
	c.await("101 to save the key", func() bool { return c.running[101].dirs.Users().Broker(1) != nil })
	before := salt(c.active())
	c.kill(101, 102)
	c.start(101)
	wantEqual(t, "the salt of an unknown user", salt(101), before)
}

func TestARestoreKeepsUsersACLsAndQuotas(t *testing.T) {
	c := newCluster(t, 1, properties{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
	})
	grant := metadata.ACL{Resource: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: "t", Principal: "User:old"}
	everyone := metadata.QuotaEntity{User: metadata.QuotaName{Default: true}}
	backup, _, err := metadata.Empty().Apply([]metadata.Record{
		metadata.SetClusterID{ID: clusterID}, userWith("old", 4096), userWith("admin", 4096), metadata.AddACL{ACL: grant},
		metadata.SetClientQuota{Entity: everyone, Name: accessapi.ProducerByteRate, Value: new(5.0)},
		metadata.SetClientQuota{Entity: everyone, Name: accessapi.ConsumerByteRate, Value: new(6.0)},
	})
	check(t, err)
	for name, levels := range metadata.SupportedFeatures() {
		backup, _, err = backup.Apply([]metadata.Record{metadata.SetFeature{Name: name, Level: levels.Max}})
		check(t, err)
	}
	c.reformat(101, datadir.Founding{Users: []metadata.SetScramCredential{userWith("admin", 5000)}})
	dirs, err := datadir.Open(c.config(101), config.RoleController)
	check(t, err)
	check(t, errors.Join(restore.Backup{Taken: time.Now(), Image: backup}.WriteFile(stagedBackup(dirs)), dirs.Close()))
	c.stageGeneration(101)

	c.start(101)
	wantAccess := func(when string) {
		t.Helper()
		img := c.image()
		wantEqual(t, "the users "+when, [2]int32{iterationsOf(img.Credentials(), "old"), iterationsOf(img.Credentials(), "admin")}, [2]int32{4096, 5000})
		wantEqual(t, "the ACL "+when, img.ACLs().Has(grant), true)
	}
	active := c.direct(c.active())
	deleted := send[*kmsg.AlterUserSCRAMCredentialsResponse](c, active, &kmsg.AlterUserSCRAMCredentialsRequest{
		Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "old", Mechanism: 1}},
	})
	wantEqual(t, "deleting a user that would come back", deleted.Results[0].ErrorCode, kerr.InvalidRequest.Code)
	removed := send[*kmsg.DeleteACLsResponse](c, active, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: grant.Resource, ResourcePatternType: grant.Pattern, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}}})
	wantEqual(t, "removing an ACL that would come back", removed.Results[0].ErrorCode, kerr.InvalidRequest.Code)
	send[*kmsg.AlterClientQuotasResponse](c, active, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user"}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: accessapi.ConsumerByteRate, Value: 7}},
	}}})
	wantAccess("while brokers report")
	_, err = peer.Ask(c.ctx, c.quorum, restore.ReportInventory, restore.InventoryPart{ClusterID: clusterID, Inventory: restore.Inventory{Broker: metadata.Broker{ID: 1}}})
	check(t, err)
	plan, err := peer.Ask(c.ctx, c.quorum, restore.Recover, restore.Recovery{Commit: true})
	check(t, err)
	wantEqual(t, "the restore's end", plan.Finished, true)
	wantAccess("in the end")
	wantEqual(t, "the quota", c.image().ClientQuotas().Get(everyone)[accessapi.ProducerByteRate], 5)
	wantEqual(t, "the quota that was set meanwhile", c.image().ClientQuotas().Get(everyone)[accessapi.ConsumerByteRate], 7)
}
