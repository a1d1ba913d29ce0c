//go:build sim

package server

import (
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// Simulated is a broker that locks no directory and binds no socket.
type Simulated struct{ *Broker }

// Simulate is Start for the simulator.
func Simulate(o Options, dirs *datadir.Set, port api.Port) (Simulated, error) {
	b, err := start(o, func(*config.Config, config.Role) (*datadir.Set, error) { return dirs, nil }, port)
	return Simulated{b}, err
}

// Logs lists what the broker stores.
func (s Simulated) Logs() []*logstore.Log { return s.store.Logs() }

// Image is what the broker tells clients.
func (s Simulated) Image() *metadata.Image { return s.image.Load() }

// Incarnation is the ID under which this process registers.
func (s Simulated) Incarnation() metadata.UUID { return s.member.incarnation }
