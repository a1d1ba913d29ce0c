//go:build sim

package quorum

import (
	"context"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Model stands in for raft, the other voters and the network.
type Model interface {
	leadership
	// Confirm asks a majority whether this voter still leads.
	Confirm() error
	// Refused reports whether connecting to an address is refused.
	Refused(ctx context.Context, address string) bool
}

// Simulated is a controller that has no storage and binds no socket. It answers no question about voters.
type Simulated struct{ *Controller }

// Simulate is Start for the simulator.
func Simulate(o Options, dirs *datadir.Set, port api.Port, model Model) (_ Simulated, err error) {
	c := newController(o)
	c.dirs, c.raft = dirs, model
	if c.levels.Supported, err = feature.Supported(c.cfg); err != nil {
		return Simulated{}, err
	}
	if c.server, err = api.Listen(c.cfg, c.log, api.Options{ClusterID: dirs.ClusterID, Port: port}); err != nil {
		return Simulated{}, err
	}
	noVoters := func(*api.Call, struct{}) (wire.VoterState, error) { return wire.VoterState{}, nil }
	c.server.Serve(append(c.routes(), api.OwnRoute(wire.VoterStatus, noVoters).Needs(api.Open))...)
	go func() {
		defer close(c.done)
		defer c.server.Close()
		c.lead(model.Confirm, func(r *reign, ctx context.Context) error {
			return r.takeOver(ctx, feature.Initial(c.levels), func(*metadata.Image) []metadata.Record { return nil }, model.Refused)
		})
		if _, asked := context.Cause(c.ctx).(shutdownRequest); !asked { //nolint:errorlint // Shutdown wraps nothing.
			c.err = context.Cause(c.ctx)
		}
	}()
	return Simulated{c}, nil
}

// Machine is what the Model applies committed entries to.
func (s Simulated) Machine() raft.FSM { return s.machine }

// Image is what the Machine holds.
func (s Simulated) Image() *metadata.Image { return s.machine.Image() }
