package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// FirstUsers gives a new cluster the credentials that its first controller was formatted with.
func FirstUsers(img *metadata.Image, users metadata.Credentials) (records []metadata.Record) {
	if img.ClusterID() == "" {
		for set := range users.All() {
			records = append(records, set)
		}
	}
	return records
}

// GuardRestore puts the ACLs of a backup, which may be nil, in force from the start of its restore. Without
// them, brokers that are not super users could not report, and allow.everyone.if.no.acl.found would let anyone in.
func GuardRestore(backup *metadata.Image) (records []metadata.Record) {
	if backup != nil {
		for acl := range backup.ACLs().All() {
			records = append(records, metadata.AddACL{ACL: acl})
		}
	}
	return records
}

// CheckLasting refuses to remove an ACL or a credential during a restore, whose end would bring it back from the backup.
func CheckLasting(img *metadata.Image, records []metadata.Record) error {
	removes := func(record metadata.Record) bool {
		_, ofACL := record.(metadata.RemoveACL)
		set, ofCredential := record.(metadata.SetScramCredential)
		return ofACL || ofCredential && set.Credential == nil
	}
	if img.Generation().Pending && slices.ContainsFunc(records, removes) {
		return wire.Errorf(kerr.InvalidRequest, "a restore is under way, and would undo this removal: finish it with `kctl metadata recover` first")
	}
	return nil
}
