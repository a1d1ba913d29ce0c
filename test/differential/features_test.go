//go:build interop

package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func featureRequest(version int16, name string, level int16, upgradeType int8) *kmsg.UpdateFeaturesRequest {
	return &kmsg.UpdateFeaturesRequest{Version: version, TimeoutMillis: timeoutMillis, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
		{Feature: name, MaxVersionLevel: level, UpgradeType: upgradeType},
	}}
}

func awaitFeatureLevel(s session, name string, level int16) {
	req := &kmsg.ApiVersionsRequest{Version: 4, ClientSoftwareName: "test", ClientSoftwareVersion: "1", NodeID: -1}
	ready := func(r *kmsg.ApiVersionsResponse) bool {
		i := slices.IndexFunc(r.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool { return f.Name == name })
		return i < 0 && level == 0 || i >= 0 && r.FinalizedFeatures[i].MaxVersionLevel == level
	}
	for node := int32(1); node <= brokerCount; node++ {
		poll(s.on(node), s.kafka, req, ready)
		poll(s.on(node), s.kontiki, req, ready)
	}
}

func init() {
	scenario("UpdateFeatures", func(s session) {
		const group, upgrade, safe, unsafe = "group.version", 1, 2, 3
		for _, version := range s.versions(kmsg.UpdateFeatures) {
			ask(s, featureRequest(version, group, 1, upgrade))
			ask(s, featureRequest(version, group, 0, upgrade))
			ask(s, featureRequest(version, group, 2, upgrade))
			ask(s, featureRequest(version, group, -1, safe))
			ask(s, featureRequest(version, "absent.version", 0, safe))
			ask(s, featureRequest(version, "metadata.version", 7, unsafe))
		}
		ask(s, featureRequest(2, group, 1, 0))
		ask(s, &kmsg.UpdateFeaturesRequest{Version: 1, TimeoutMillis: timeoutMillis})
		trial := featureRequest(1, group, 0, unsafe)
		trial.ValidateOnly = true
		ask(s.on(101), trial)

		ask(s, featureRequest(2, group, 0, safe))
		awaitFeatureLevel(s, group, 0)
		ask(s, featureRequest(2, group, 1, safe))
		ask(s, &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: s.name("g"), MemberID: "m", MemberEpoch: 1})
		ask(s, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{s.name("g")}})
		ask(s, featureRequest(1, group, 1, upgrade))
		awaitFeatureLevel(s, group, 1)
	})
}
