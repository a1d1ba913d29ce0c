package server

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// needLevel refuses a request that the cluster's level of a feature does not allow.
func (b *Broker) needLevel(name string, least int16) error {
	if level := b.image.Load().Features()[name]; level < least {
		return wire.Errorf(kerr.UnsupportedVersion, "This needs %s %d, and the cluster is at %d; raise it with `kctl feature upgrade`.", name, least, level)
	}
	return nil
}

// unsupportedLevel finds out why the registration was refused, since that reply has only a code.
func (m *membership) unsupportedLevel(ctx context.Context) error {
	answer, err := m.ask(ctx, &kmsg.ApiVersionsRequest{ClientSoftwareName: "kbroker", ClientSoftwareVersion: "1", NodeID: -1})
	if resp, ok := answer.(*kmsg.ApiVersionsResponse); ok && err == nil && len(resp.FinalizedFeatures) > 0 {
		inForce := map[string]int16{}
		for _, f := range resp.FinalizedFeatures {
			inForce[f.Name] = f.MaxVersionLevel
		}
		if reason := m.features.Check(inForce); reason != nil {
			return reason
		}
	}
	return errors.New("the cluster has a feature level that this broker does not support; see `kctl feature list`, and the active controller's log")
}
