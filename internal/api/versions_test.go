package api

import (
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func ranges(resp kmsg.Response) (got [][3]int16) {
	for _, k := range resp.(*kmsg.ApiVersionsResponse).ApiKeys {
		got = append(got, [3]int16{k.ApiKey, k.MinVersion, k.MaxVersion})
	}
	return got
}

func TestAPIVersionsFollowsTheTable(t *testing.T) {
	c := start(t, config.RoleBroker, metadataRoute(),
		OwnRoute(wire.WakeFetch, func(*Call, wire.FetchSession) (struct{}, error) { return struct{}{}, nil }).Needs(Open),
		Parked(3, 13, func(c *Call, _ *kmsg.ProduceRequest) { c.NoReply() }).Needs(Open).AdvertisedFrom(0)).dial()
	for version, wantSupported := range []int{0, 0, 0, 1, 2, 2} {
		resp := c.do(versionsRequest(int16(version))).(*kmsg.ApiVersionsResponse)
		if got, want := ranges(resp), [][3]int16{{0, 0, 13}, {3, 0, 13}, {17, 0, 1}, {18, 0, 5}, {36, 0, 2}}; resp.ErrorCode != 0 || !reflect.DeepEqual(got, want) {
			t.Errorf("v%d: got error %d and %v, want %v", version, resp.ErrorCode, got, want)
		}
		if len(resp.SupportedFeatures) != wantSupported {
			t.Errorf("v%d: got %+v, want %d supported features", version, resp.SupportedFeatures, wantSupported)
		}
		finalized := []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "metadata.version", MinVersionLevel: 30, MaxVersionLevel: 30}}
		if version >= 3 && (resp.FinalizedFeaturesEpoch != 42 || !reflect.DeepEqual(resp.FinalizedFeatures, finalized)) {
			t.Errorf("v%d: got %+v in epoch %d", version, resp.FinalizedFeatures, resp.FinalizedFeaturesEpoch)
		}
	}
}

func TestTooNewAPIVersionsGetsTheRangeInTheOldestLayout(t *testing.T) {
	c := start(t, config.RoleBroker, metadataRoute()).dial()
	req := versionsRequest(99)
	c.send(req)
	resp := c.receive(at(0, req)).(*kmsg.ApiVersionsResponse)
	if resp.ErrorCode != kerr.UnsupportedVersion.Code || !reflect.DeepEqual(ranges(resp), [][3]int16{{18, 0, 5}}) {
		t.Errorf("got %+v", resp)
	}
	if got := ranges(c.do(versionsRequest(3))); len(got) != 4 {
		t.Errorf("v3 on the same socket got %v", got)
	}
}

func TestAPIVersionsChecksTheClientsClaims(t *testing.T) {
	broker, controller := start(t, config.RoleBroker).dial(), start(t, config.RoleController).dial()
	const invalid, misrouted = 42, 129
	for _, test := range []struct {
		name, version          string
		cluster                *string
		node                   int32
		ofBroker, ofController int16
	}{
		{"a", "1", nil, -1, 0, 0},
		{"", "1", nil, -1, invalid, invalid},
		{"a b", "1", nil, -1, invalid, invalid},
		{"a", "1-", nil, -1, invalid, invalid},
		{"a", "1\n", nil, -1, invalid, invalid},
		{"a", "1", new(clusterID), nodeID, 0, 0},
		{"a", "1", new(clusterID), -1, invalid, invalid},
		{"a", "1", nil, nodeID, invalid, invalid},
		{"a", "1", new("another"), nodeID, misrouted, 0},
		{"a", "1", new(clusterID), nodeID + 1, misrouted, 0},
	} {
		for c, want := range map[*client]int16{broker: test.ofBroker, controller: test.ofController} {
			resp := c.do(&kmsg.ApiVersionsRequest{
				Version: 5, ClientSoftwareName: test.name, ClientSoftwareVersion: test.version, ClusterID: test.cluster, NodeID: test.node,
			}).(*kmsg.ApiVersionsResponse)
			if resp.ErrorCode != want || (len(resp.ApiKeys) > 0) != (want == 0) {
				t.Errorf("%+v: got error %d and %d keys, want error %d", test, resp.ErrorCode, len(resp.ApiKeys), want)
			}
		}
	}
}
