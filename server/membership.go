package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// heartbeatHold is how long a controller keeps a heartbeat during a handover.
	heartbeatHold = 300 * time.Millisecond
	// After quorumPatience without an answer, the broker says so and tries again.
	quorumPatience = 5 * time.Second
	// duplicatePatience is how long to wait for the session of another process with
	// this node.id to end: well past the default session timeout.
	duplicatePatience = 30 * time.Second
	denialLogInterval = 30 * time.Second
	// eagerInterval paces requests while the broker is joining or leaving.
	eagerInterval = 20 * time.Millisecond
)

// membership registers the broker and keeps its session alive. It has its own
// connection, so that heartbeats never queue behind anything.
type membership struct {
	*Broker
	quorum      *peer.Quorum
	incarnation metadata.UUID
	epoch       atomic.Int64 // NoBrokerEpoch until registered
	leaving     atomic.Bool
	prompt      pause.Signal // asks for the next heartbeat now
	left        chan struct{}
	unreachable bool
}

func newMembership(b *Broker) *membership {
	m := &membership{
		Broker: b, quorum: b.newQuorum(b.admitController), incarnation: metadata.NewUUID(),
		prompt: pause.NewSignal(), left: make(chan struct{}),
	}
	m.quorum.Hold = heartbeatHold
	m.epoch.Store(int64(metadata.NoBrokerEpoch))
	return m
}

// isIn reports whether img holds the registration of this very process.
func (m *membership) isIn(img *metadata.Image) bool {
	registered := img.Broker(m.id)
	return registered != nil && registered.Incarnation == m.incarnation
}

// Publish tells the controller at once when a fenced broker has caught up, or its cordon may have changed.
func (m *membership) Publish(img *metadata.Image, d metadata.Delta) {
	if d.NodeConfigs || img.Broker(m.id).Fenced {
		m.prompt.Raise()
	}
}

// leave asks for a controlled shutdown. The channel is closed when the broker may stop.
func (m *membership) leave() <-chan struct{} {
	if m.epoch.Load() == int64(metadata.NoBrokerEpoch) {
		nothingToHandOver := make(chan struct{})
		close(nothingToHandOver)
		return nothingToHandOver
	}
	m.leaving.Store(true)
	m.prompt.Raise()
	return m.left
}

// lastEpoch is what the mark of a clean shutdown holds. A process that never
// registered passes on the mark that it found.
func (m *membership) lastEpoch() metadata.BrokerEpoch {
	if epoch := metadata.BrokerEpoch(m.epoch.Load()); epoch != metadata.NoBrokerEpoch {
		return epoch
	}
	return m.store.CleanShutdownEpoch()
}

func (m *membership) superseded() error {
	return fmt.Errorf("another process has registered as broker %d, or this one was unregistered; give each broker its own node.id", m.id)
}

func (m *membership) run(ctx context.Context) error {
	defer m.quorum.Close()
	if err := m.register(ctx); err != nil {
		return err
	}
	for interval := eagerInterval; pause.For(ctx, interval, m.prompt); {
		resp, err := m.heartbeat(ctx)
		switch {
		case errors.Is(err, kerr.StaleBrokerEpoch), errors.Is(err, kerr.BrokerIDNotRegistered):
			return m.superseded()
		case err == nil && resp.ShouldShutdown:
			close(m.left)
			return nil
		case err != nil, m.leaving.Load():
			interval = eagerInterval
		default:
			interval = config.BrokerHeartbeatInterval.Get(m.config)
		}
	}
	return nil
}

func (m *membership) register(ctx context.Context) error {
	req := m.registration()
	var duplicateSince time.Time
	denials := rate.Sometimes{Interval: denialLogInterval}
	for {
		answer, err := m.ask(ctx, req)
		if err == nil {
			resp := answer.(*kmsg.BrokerRegistrationResponse)
			if err = wire.ErrorFor(resp.ErrorCode, nil); err == nil {
				m.epoch.Store(resp.BrokerEpoch)
				return nil
			}
		}
		switch {
		case errors.Is(err, kerr.DuplicateBrokerRegistration):
			if duplicateSince.IsZero() {
				duplicateSince = time.Now()
				m.log.Warn("a broker with this node.id and other directories is registered; waiting for its session to end")
			} else if time.Since(duplicateSince) > duplicatePatience {
				return fmt.Errorf("another broker is running with node.id %d; stop it, or give this one its own node.id", m.id)
			}
		case errors.Is(err, kerr.ClusterAuthorizationFailed):
			denials.Do(func() {
				m.log.Error("the controller denies this broker ClusterAction; will keep trying. Put the broker's principal in super.users on every node")
			})
		case errors.Is(err, kerr.InconsistentClusterID):
			return fmt.Errorf("log.dirs were formatted for cluster %s, but the controllers serve another; "+
				"check controller.quorum.voters or .bootstrap.servers, or format empty directories with their cluster ID", m.dirs.ClusterID)
		case errors.Is(err, kerr.UnsupportedVersion) && answer == nil:
			return fmt.Errorf("controller.quorum.voters or .bootstrap.servers leads to no controller (%w); give it the controllers' ports, not the brokers'", err)
		case errors.Is(err, kerr.UnsupportedVersion):
			return m.unsupportedLevel(ctx)
		case errors.Is(err, kerr.InvalidRegistration), errors.Is(err, kerr.InvalidRequest):
			return fmt.Errorf("the controller refused this broker's registration (%w); its log has the reason", err)
		}
		if !pause.For(ctx, 5*eagerInterval, m.prompt) {
			return nil
		}
	}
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

func (m *membership) registration() *kmsg.BrokerRegistrationRequest {
	req := kmsg.NewPtrBrokerRegistrationRequest()
	req.BrokerID, req.ClusterID, req.IncarnationID = int32(m.id), m.dirs.ClusterID, m.incarnation
	req.Rack, req.PreviousBrokerEpoch = nullIfEmpty(m.config.Rack), int64(m.store.CleanShutdownEpoch())
	for _, listener := range m.config.Listeners {
		port := uint16(listener.AdvertisedPort)
		if port == 0 {
			port = m.network.Addr(listener.Name).Port()
		}
		req.Listeners = append(req.Listeners, kmsg.BrokerRegistrationRequestListener{
			Name: listener.Name, Host: listener.AdvertisedHost, Port: port, SecurityProtocol: protocolNumber(listener.Protocol),
		})
	}
	for name, levels := range m.features {
		req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{
			Name: name, MinSupportedVersion: levels.Min, MaxSupportedVersion: levels.Max,
		})
	}
	for _, dir := range m.dirs.Dirs {
		req.LogDirs = append(req.LogDirs, dir.ID)
	}
	return req
}

// protocolNumber is Kafka's number for a security protocol.
func protocolNumber(protocol string) int16 {
	return int16(slices.Index([]string{config.Plaintext, config.SSL, config.SASLPlaintext, config.SASLSSL}, protocol))
}

func (m *membership) heartbeat(ctx context.Context) (*kmsg.BrokerHeartbeatResponse, error) {
	req := kmsg.NewPtrBrokerHeartbeatRequest()
	req.BrokerID, req.BrokerEpoch = int32(m.id), m.epoch.Load()
	img := m.image.Load()
	req.CurrentMetadataOffset, req.WantShutdown = img.Offset(), m.leaving.Load()
	req.CordonedLogDirs = m.cordonedDirectories(img)
	req.WantFence = !m.isReady() && m.replicas.FailureUnreported() // Or it might be elected for a log that it lacks.
	answer, err := m.ask(ctx, req)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.BrokerHeartbeatResponse)
	return resp, wire.ErrorFor(resp.ErrorCode, nil)
}

// ask sends req to the active controller, and logs when the quorum goes and returns.
func (m *membership) ask(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	patience, cancel := context.WithTimeout(ctx, quorumPatience)
	defer cancel()
	resp, err := m.quorum.Do(patience, req)
	switch {
	case ctx.Err() != nil:
	case err != nil && !m.unreachable:
		m.log.Warn("cannot reach an active controller; will keep trying", "error", err)
	case err == nil && m.unreachable:
		m.log.Info("reached an active controller")
	}
	m.unreachable = err != nil
	return resp, err
}
