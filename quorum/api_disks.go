package quorum

import (
	"fmt"
	"strings"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

func (r *reign) reportOffline(call *api.Call, report wire.OfflineReport) (struct{}, error) {
	refusal, outcome, err := answer(call.Context(), r, fmt.Sprintf("failure of a log directory of broker %d", report.BrokerID),
		func(img *metadata.Image) decide.Decision[error] { return decide.TakeOffline(img, r.cfg, report) })
	if err != nil {
		return struct{}{}, err
	}
	if outcome.Wrote {
		r.log.Warn("a broker has lost a log directory, and its replicas there are offline",
			"broker", report.BrokerID, "directories", strings.Join(report.Dirs, ","))
	}
	return struct{}{}, refusal
}
