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
	reply, outcome, err := answer(call.Context(), r, fmt.Sprintf("failure of a log directory of broker %d", report.BrokerID),
		func(img *metadata.Image) decide.Order { return decide.TakeOffline(img, r.cfg, report) })
	if outcome.Wrote {
		r.log.Warn("a broker has lost a log directory, and its replicas there are offline",
			"broker", report.BrokerID, "directories", strings.Join(report.Dirs, ","))
	}
	return reply, err
}
