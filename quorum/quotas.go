package quorum

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// strictFrom is the first version of each request that knows THROTTLING_QUOTA_EXCEEDED.
var strictFrom = map[kmsg.Key]int16{kmsg.CreateTopics: 6, kmsg.CreatePartitions: 3, kmsg.DeleteTopics: 5}

func (c *Controller) enforceQuotas() {
	c.server.LimitMutations(quota.New(quota.Options{
		Rules:  func() quota.Rules { return accessapi.QuotaRules(c.machine.Image()) },
		Window: config.ControllerQuotaWindowSize.Get(c.cfg), Windows: config.ControllerQuotaWindowNum.Get(c.cfg),
	}))
}

// mutationQuota is the caller's controller_mutation_rate.
func mutationQuota(call *api.Call, req kmsg.Request) decide.Quota {
	strict := req.GetVersion() >= strictFrom[kmsg.Key(req.Key())]
	return func(partitions int) error { return call.Mutate(partitions, strict) }
}
