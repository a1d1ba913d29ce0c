package quorum

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func (r *reign) createTopics(call *api.Call, req *kmsg.CreateTopicsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.CreateTopicsResponse] {
		return decide.CreateTopics(img, r.cfg, req, metadata.NewUUID, mutationQuota(call, req))
	})
}

func (r *reign) deleteTopics(call *api.Call, req *kmsg.DeleteTopicsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.DeleteTopicsResponse] {
		return decide.DeleteTopics(img, r.cfg, req, mutationQuota(call, req))
	})
}

func (r *reign) createPartitions(call *api.Call, req *kmsg.CreatePartitionsRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.CreatePartitionsResponse] {
		return decide.CreatePartitions(img, r.cfg, req, mutationQuota(call, req))
	})
}
