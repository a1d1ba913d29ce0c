package metadata

import (
	"iter"
	"maps"
	"slices"
)

// accessEditor gathers a builder's changes to ACLs, credentials and quotas.
type accessEditor struct {
	rules       treeEditor[[]ACLRule]
	patterns    treeEditor[int]
	credentials treeEditor[*ScramCredential]
	quotas      treeEditor[ClientQuota]
}

func (e *accessEditor) finish(img *Image) {
	e.rules.finish(&img.acls.rules)
	e.patterns.finish(&img.acls.patterns)
	e.credentials.finish(&img.credentials.tree)
	e.quotas.finish(&img.quotas.tree)
}

// accessRecords rebuilds the credentials, the ACLs and the quotas.
func (img *Image) accessRecords() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for set := range img.credentials.All() {
			if !yield(set) {
				return
			}
		}
		for acl := range img.acls.All() {
			if !yield(AddACL{acl}) {
				return
			}
		}
		for quota := range img.quotas.All() {
			for _, name := range slices.Sorted(maps.Keys(quota.Values)) {
				if !yield(SetClientQuota{quota.Entity, name, new(quota.Values[name])}) {
					return
				}
			}
		}
	}
}
