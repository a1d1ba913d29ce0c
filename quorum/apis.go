package quorum

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/history"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// maxReportBytes has room for one log of 200,000 epochs; brokers split longer
// lists. Decoding can take 64 times as much.
const maxReportBytes = 4 << 20

// routes and voterRoutes are everything that a controller serves.
func (c *Controller) routes() []api.Route {
	return []api.Route{
		whileActive(c, 0, 4, (*reign).registerBroker).Needs(api.Open),
		whileActive(c, 0, 1, (*reign).heartbeat).Needs(api.Open),
		whileActive(c, 3, 3, (*reign).alterPartition).Needs(api.Open),
		whileActive(c, 0, 0, (*reign).allocateProducerIDs).Needs(api.Open),
		ownWhileActive(c, wire.ReportLogs, (*reign).reportLogs).Needs(api.Open).MaxFrame(maxReportBytes),
		ownWhileActive(c, wire.ReportDamage, (*reign).reportDamage).Needs(api.Open).MaxFrame(maxReportBytes),
		ownWhileActive(c, wire.ReportOffline, (*reign).reportOffline).Needs(api.Open).MaxFrame(maxReportBytes),
		ownWhileActive(c, wire.ReportLinks, (*reign).reportLinks).Needs(api.Open).MaxFrame(maxLinkReportBytes),

		api.Envelope(func() error { _, err := c.active(); return err }).Needs(api.Open),
		whileActive(c, 2, 7, (*reign).createTopics).Needs(api.Open),
		whileActive(c, 1, 6, (*reign).deleteTopics).Needs(api.Open),
		whileActive(c, 0, 3, (*reign).createPartitions).Needs(api.Open),
		whileActive(c, 0, 2, (*reign).electLeaders).Needs(api.Open),
		whileActive(c, 0, 1, (*reign).reassign).Needs(api.Open),
		whileActive(c, 0, 0, (*reign).listReassignments).Needs(api.Open),
		whileActive(c, 0, 0, (*reign).unregisterBroker).Needs(api.Open),
		whileActive(c, 0, 1, (*reign).addRaftVoter).Needs(api.Open).MaxFrame(maxVoterRequestBytes),
		whileActive(c, 0, 0, (*reign).removeRaftVoter).Needs(api.Open).MaxFrame(maxVoterRequestBytes),
		whileActive(c, 0, 0, (*reign).unregisterController).Needs(api.Open),
		ownWhileActive(c, wire.ChangeVoters, (*reign).changeVoters).Needs(api.Open),
		whileActive(c, 0, 2, (*reign).updateFeatures).Needs(api.Open).MaxFrame(maxUpdateFeaturesBytes),
		ownWhileActive(c, wire.DescribeFeatures, (*reign).describeFeatures).Needs(api.Open),
		ownWhileActive(c, history.Read, (*reign).readHistory).Needs(api.Open).MaxFrame(maxHistoryQueryBytes),

		api.Blocking(1, 4, c.describeConfigs).Needs(api.Open),
		api.Blocking(0, 2, c.alterConfigs).Needs(api.Open),
		api.Blocking(0, 1, c.incrementalAlterConfigs).Needs(api.Open),

		ownWhileActive(c, wire.FetchMetadata, (*reign).fetchMetadata).Needs(api.Open),
		ownWhileActive(c, wire.FetchMetadataSnapshot, (*reign).fetchSnapshot).Needs(api.Open),

		ownWhileActive(c, moveapi.DescribePlan, (*reign).describePlan).Needs(api.Open),
		ownWhileActive(c, moveapi.LoadPlan, (*reign).loadPlan).Needs(api.Open).MaxFrame(moveapi.MaxFrameBytes),
		ownWhileActive(c, moveapi.CancelPlan, (*reign).cancelPlan).Needs(api.Open),
		ownWhileActive(c, moveapi.Cordon, (*reign).cordon).Needs(api.Open),
		ownWhileActive(c, moveapi.StartMoves, (*reign).startMoves).Needs(api.Open).MaxFrame(moveapi.MaxFrameBytes),
		ownWhileActive(c, moveapi.ThrottleMoves, (*reign).throttleMoves).Needs(api.Open),

		ownWhileActive(c, wire.DescribeNodes, (*reign).describeNodes).Needs(api.Open),
		ownWhileActive(c, wire.CheckStop, (*reign).checkStop).Needs(api.Open),
		ownWhileActive(c, wire.ChangeLease, (*reign).changeLease).Needs(api.Open).MaxFrame(maxStopRequestBytes),
		ownWhileActive(c, wire.DriveRoll, (*reign).driveRoll).Needs(api.Open).MaxFrame(maxStopRequestBytes),

		api.OwnRoute(restore.CopyImage, c.copyImage).Needs(api.Open),
		api.OwnRoute(restore.CompareGenerations, c.compareGenerations).Needs(api.Open),
		ownWhileActive(c, restore.ReportInventory, (*reign).reportInventory).Needs(api.Open).MaxFrame(maxReportBytes),
		ownWhileActive(c, restore.Recover, (*reign).recoverCluster).Needs(api.Open),
		ownWhileActive(c, restore.ConfirmTopics, (*reign).confirmTopics).Needs(api.Open),
	}
}

// voterRoutes tell of the quorum itself.
func (c *Controller) voterRoutes() []api.Route {
	return []api.Route{
		api.Blocking(0, 2, c.describeQuorum).Needs(api.Open).MaxFrame(64 << 10),
		api.Quick(0, 2, c.describeCluster).Needs(api.Open),
		api.OwnRoute(wire.VoterStatus, c.voterStatus).Needs(api.Open),
		api.OwnRoute(health.Describe, c.describeHealth).Needs(api.Open),
	}
}

// whileActive is a route that only the active controller serves.
func whileActive[R kmsg.Request](c *Controller, minVersion, maxVersion int16, handle func(*reign, *api.Call, R) (kmsg.Response, error)) api.Draft {
	return api.Blocking(minVersion, maxVersion, inReign(c, handle))
}

func ownWhileActive[Q, A any](c *Controller, own wire.Own[Q, A], handle func(*reign, *api.Call, Q) (A, error)) api.Draft {
	return api.OwnRoute(own, inReign(c, handle))
}

func inReign[Q, A any](c *Controller, handle func(*reign, *api.Call, Q) (A, error)) func(*api.Call, Q) (A, error) {
	return func(call *api.Call, req Q) (reply A, err error) {
		r, err := c.active()
		if err != nil {
			return reply, err
		}
		return handle(r, call, req)
	}
}
