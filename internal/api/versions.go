package api

import (
	"encoding/binary"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	maxAPIVersionsVersion = 5
	// apiVersionsFrameBytes has room for the longest client ID. Anyone may send this request.
	apiVersionsFrameBytes = 64 << 10
)

// softwareLabel is what KIP-511 allows in a client's name and version.
var softwareLabel = regexp.MustCompile(`^[a-zA-Z0-9]([-.a-zA-Z0-9]*[a-zA-Z0-9])?$`)

// Features is what ApiVersions reports of feature levels (KIP-584).
type Features struct {
	Supported map[string][2]int16 // lowest and highest level
	Finalized map[string]int16
	Epoch     int64 // of Finalized
}

func (s *Server) apiVersionsRoute() Route {
	return Quick(0, maxAPIVersionsVersion, s.apiVersions).Needs(Open).MaxFrame(apiVersionsFrameBytes)
}

func advertise(routes map[int16]*Route) (keys []kmsg.ApiVersionsResponseApiKey) {
	for _, key := range slices.Sorted(maps.Keys(routes)) {
		if r := routes[key]; !wire.IsOwn(key) {
			keys = append(keys, kmsg.ApiVersionsResponseApiKey{ApiKey: key, MinVersion: r.advertisedMin, MaxVersion: r.max})
		}
	}
	return keys
}

func (s *Server) apiVersions(_ *Call, req *kmsg.ApiVersionsRequest) (kmsg.Response, error) {
	if req.Version >= 3 && (!softwareLabel.MatchString(req.ClientSoftwareName) || !softwareLabel.MatchString(req.ClientSoftwareVersion)) {
		return nil, kerr.InvalidRequest
	}
	// KIP-1242: a client that says whom it expects learns if it reached another.
	// As in Kafka, only brokers compare.
	if (req.ClusterID != nil) != (req.NodeID != -1) {
		return nil, kerr.InvalidRequest
	}
	if req.ClusterID != nil && !s.controller && (*req.ClusterID != s.options.ClusterID || req.NodeID != s.nodeID) {
		return nil, kerr.RebootstrapRequired
	}
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ApiKeys = s.advertised
	if req.Version >= 3 && s.options.Features != nil {
		s.options.Features().describe(resp, req.Version)
	}
	return resp, nil
}

func (f Features) describe(resp *kmsg.ApiVersionsResponse, version int16) {
	for _, name := range slices.Sorted(maps.Keys(f.Supported)) {
		// Clients from before v4 fail on a range that starts at 0 (KAFKA-17011).
		if levels := f.Supported[name]; levels[0] > 0 || version >= 4 {
			resp.SupportedFeatures = append(resp.SupportedFeatures,
				kmsg.ApiVersionsResponseSupportedFeature{Name: name, MinVersion: levels[0], MaxVersion: levels[1]})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.Finalized)) {
		if level := f.Finalized[name]; level > 0 {
			resp.FinalizedFeatures = append(resp.FinalizedFeatures,
				kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: level, MaxVersionLevel: level})
		}
	}
	if len(f.Finalized) > 0 {
		resp.FinalizedFeaturesEpoch = f.Epoch
	}
}

// refuseAPIVersions answers a version from the future in the layout of v0, which
// every client reads, with the range to choose from (KIP-511).
func refuseAPIVersions(c *Call, frame []byte) error {
	const correlationEnd = 8
	if len(frame) < correlationEnd {
		return wire.Errorf(kerr.InvalidRequest, "a request of %d bytes is too short for a header", len(frame))
	}
	c.header = wire.RequestHeader{Key: kmsg.ApiVersions.Int16(), CorrelationID: int32(binary.BigEndian.Uint32(frame[4:]))}
	c.Reply(&kmsg.ApiVersionsResponse{
		ErrorCode: kerr.UnsupportedVersion.Code,
		ApiKeys:   []kmsg.ApiVersionsResponseApiKey{{ApiKey: c.header.Key, MaxVersion: maxAPIVersionsVersion}},
	})
	return nil
}
