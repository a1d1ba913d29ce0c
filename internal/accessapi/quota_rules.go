package accessapi

import (
	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/metadata"
)

// QuotaRules is an image's quotas as a quota.Ledger reads them, or nil if it has none. It does not allocate.
func QuotaRules(img *metadata.Image) quota.Rules {
	if all := img.ClientQuotas(); all.Len() > 0 {
		return quotaRules{all}
	}
	return nil
}

type quotaRules struct{ all metadata.ClientQuotas }

func (r quotaRules) At(level quota.Level, user, clientID string) map[string]float64 {
	return r.all.Get(metadata.QuotaEntity{User: matchedBy(level.User, user), ClientID: matchedBy(level.ClientID, clientID)})
}

func matchedBy(match quota.Match, name string) metadata.QuotaName {
	switch match {
	case quota.ByName:
		return metadata.QuotaName{Named: true, Name: name}
	case quota.ByDefault:
		return metadata.QuotaName{Default: true}
	}
	return metadata.QuotaName{}
}
