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
		whileActive(c, 0, 4, (*reign).registerBroker),
		whileActive(c, 0, 1, (*reign).heartbeat),
		whileActive(c, 3, 3, (*reign).alterPartition),
		whileActive(c, 0, 0, (*reign).allocateProducerIDs),
		ownWhileActive(c, wire.ReportLogs, (*reign).reportLogs).MaxFrame(maxReportBytes),
		ownWhileActive(c, wire.ReportDamage, (*reign).reportDamage).MaxFrame(maxReportBytes),
		ownWhileActive(c, wire.ReportOffline, (*reign).reportOffline).MaxFrame(maxReportBytes),
		ownWhileActive(c, wire.ReportLinks, (*reign).reportLinks).MaxFrame(maxLinkReportBytes),

		api.Envelope(func() error { _, err := c.active(); return err }),
		whileActive(c, 2, 7, (*reign).createTopics),
		whileActive(c, 1, 6, (*reign).deleteTopics),
		whileActive(c, 0, 3, (*reign).createPartitions),
		whileActive(c, 0, 2, (*reign).electLeaders),
		whileActive(c, 0, 1, (*reign).reassign),
		whileActive(c, 0, 0, (*reign).listReassignments),
		whileActive(c, 0, 0, (*reign).unregisterBroker),
		whileActive(c, 0, 1, (*reign).addRaftVoter).MaxFrame(maxVoterRequestBytes),
		whileActive(c, 0, 0, (*reign).removeRaftVoter).MaxFrame(maxVoterRequestBytes),
		whileActive(c, 0, 0, (*reign).unregisterController),
		ownWhileActive(c, wire.ChangeVoters, (*reign).changeVoters),
		whileActive(c, 0, 2, (*reign).updateFeatures).MaxFrame(maxUpdateFeaturesBytes),
		ownWhileActive(c, wire.DescribeFeatures, (*reign).describeFeatures),
		ownWhileActive(c, history.Read, (*reign).readHistory).MaxFrame(maxHistoryQueryBytes),

		api.Blocking(1, 4, c.describeConfigs),
		api.Blocking(0, 2, c.alterConfigs),
		api.Blocking(0, 1, c.incrementalAlterConfigs),

		ownWhileActive(c, wire.FetchMetadata, (*reign).fetchMetadata),
		ownWhileActive(c, wire.FetchMetadataSnapshot, (*reign).fetchSnapshot),

		ownWhileActive(c, moveapi.DescribePlan, (*reign).describePlan),
		ownWhileActive(c, moveapi.LoadPlan, (*reign).loadPlan).MaxFrame(moveapi.MaxFrameBytes),
		ownWhileActive(c, moveapi.CancelPlan, (*reign).cancelPlan),
		ownWhileActive(c, moveapi.Cordon, (*reign).cordon),
		ownWhileActive(c, moveapi.StartMoves, (*reign).startMoves).MaxFrame(moveapi.MaxFrameBytes),
		ownWhileActive(c, moveapi.ThrottleMoves, (*reign).throttleMoves),

		ownWhileActive(c, wire.DescribeNodes, (*reign).describeNodes),
		ownWhileActive(c, wire.CheckStop, (*reign).checkStop),
		ownWhileActive(c, wire.ChangeLease, (*reign).changeLease).MaxFrame(maxStopRequestBytes),
		ownWhileActive(c, wire.DriveRoll, (*reign).driveRoll).MaxFrame(maxStopRequestBytes),

		api.OwnRoute(restore.CopyImage, c.copyImage),
		api.OwnRoute(restore.CompareGenerations, c.compareGenerations),
		ownWhileActive(c, restore.ReportInventory, (*reign).reportInventory).MaxFrame(maxReportBytes),
		ownWhileActive(c, restore.Recover, (*reign).recoverCluster),
		ownWhileActive(c, restore.ConfirmTopics, (*reign).confirmTopics),
	}
}

// voterRoutes tell of the quorum itself.
func (c *Controller) voterRoutes() []api.Route {
	return []api.Route{
		api.Blocking(0, 2, c.describeQuorum).MaxFrame(64 << 10),
		api.Quick(0, 2, c.describeCluster),
		api.OwnRoute(wire.VoterStatus, c.voterStatus),
		api.OwnRoute(health.Describe, c.describeHealth),
	}
}

// whileActive is a route that only the active controller serves.
func whileActive[R kmsg.Request](c *Controller, minVersion, maxVersion int16, handle func(*reign, *api.Call, R) (kmsg.Response, error)) api.Route {
	return api.Blocking(minVersion, maxVersion, inReign(c, handle))
}

func ownWhileActive[Q, A any](c *Controller, own wire.Own[Q, A], handle func(*reign, *api.Call, Q) (A, error)) api.Route {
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
