package decide

import "github.com/kontiki-log/kontiki/metadata"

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
