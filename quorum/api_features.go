package quorum

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

const maxUpdateFeaturesBytes = 64 << 10

func (r *reign) updateFeatures(call *api.Call, req *kmsg.UpdateFeaturesRequest) (kmsg.Response, error) {
	voters := r.voterSupport(call.Context())
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.UpdateFeaturesResponse] {
		return decide.UpdateFeatures(img, voters, req)
	})
}

func (r *reign) describeFeatures(call *api.Call, _ struct{}) (wire.Features, error) {
	voters := r.voterSupport(call.Context())
	return decide.DescribeFeatures(r.machine.Image(), voters), r.pipeline.Confirm()
}

// voterSupport asks the other voters, and so takes a second if one is silent.
func (r *reign) voterSupport(ctx context.Context) decide.VoterSupport {
	census, support := r.node.Census(ctx), decide.VoterSupport{}
	for _, id := range r.node.Voters() {
		support[id] = census[id].Levels.Supported
	}
	return support
}
