package history

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestAccessIsToldInWordsWithoutSecrets(t *testing.T) {
	p := newPast(t)
	grant := metadata.ACL{
		Resource: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypePrefixed, Name: "ord",
		Principal: "User:a\nb", Host: "10.0.0.0/8", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow,
	}
	denial := metadata.ACL{
		Resource: kmsg.ACLResourceTypeTransactionalId, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: "*",
		Principal: "User:*", Host: "*", Operation: kmsg.ACLOperationWrite, Permission: kmsg.ACLPermissionTypeDeny,
	}
	secret := []byte("hunter2")
	password := metadata.SetScramCredential{User: "alice", Mechanism: metadata.ScramSHA512,
		Credential: &metadata.ScramCredential{Salt: secret, StoredKey: secret, ServerKey: secret, Iterations: 4096}}
	quota := metadata.SetClientQuota{
		Entity: metadata.QuotaEntity{User: metadata.QuotaName{Named: true, Name: "alice"}, ClientID: metadata.QuotaName{Default: true}}, Name: "producer_byte_rate", Value: new(1e7),
	}
	want(t, p.commit("", metadata.AddACL{ACL: grant}, metadata.RemoveACL{ACL: denial}, password, quota), []string{
		`ACL added: "User:a\nb" may READ on every topic that starts with "ord" from "10.0.0.0/8"`,
		`ACL removed: "User:*" may not WRITE on every transactional id from any host`,
		`user "alice": the SCRAM-SHA-512 password was set`,
		`quota of user "alice", default client-id: producer_byte_rate was set to 10000000`,
	})
	want(t, p.commit("", password), []string{`user "alice": the SCRAM-SHA-512 password was changed`})
	password.Credential, quota.Value = nil, nil
	want(t, p.commit("", password, quota), []string{
		`user "alice": the SCRAM-SHA-512 password was removed`,
		`quota of user "alice", default client-id: producer_byte_rate was removed (it was 10000000)`,
	})
}
