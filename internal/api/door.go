package api

import (
	"crypto/tls"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/certs"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/sasl"
)

// A door is how one listener learns who its peers are.
type door struct {
	protocol     string
	tls          *certs.Listener // nil for plain text
	sasl         *sasl.Server    // nil without SASL
	loginBytes   int
	failureDelay time.Duration

	logins, failures atomic.Int64
	failureLog       rate.Sometimes
}

// openDoor loads a listener's keys, and returns what the reactor is to bind.
func (s *Server) openDoor(cfg *config.Config, l config.Listener) (bind reactor.Listener, err error) {
	security := cfg.Security(l.Name)
	d := &door{
		protocol: security.Protocol, loginBytes: security.MaxLoginBytes, failureDelay: security.FailedLoginDelay,
		failureLog: rate.Sometimes{First: 10, Interval: time.Second},
	}
	s.doors[l.Name] = d
	// As in Kafka, clients cannot use up the connections that nodes need, if they have a listener of their own.
	internal := s.controller || l.Name == cfg.InterBrokerListener && len(cfg.Listeners) > 1
	bind = reactor.Listener{Name: l.Name, Address: l.Bind, Internal: internal}
	if security.UsesTLS() {
		if d.tls, err = certs.Server(security, s.log); err != nil {
			return bind, err
		}
		bind.TLS = d.tls.Config()
	}
	if security.UsesSASL() {
		d.sasl, err = sasl.NewServer(security.Mechanisms, sasl.Options{Credentials: s.options.Credentials, Logger: s.log})
		if err != nil {
			return bind, fmt.Errorf("listener %s: %w", l.Name, err)
		}
		bind.Screen = d.screen
	}
	return bind, nil
}

func (s *Server) closeDoors() {
	for _, d := range s.doors {
		if d.sasl != nil {
			d.sasl.Close()
		}
	}
}

func (d *door) principalOf(state *tls.ConnectionState) (string, error) {
	name, err := d.tls.Principal(*state)
	return "User:" + name, err
}

func (s *Server) collectLogins(scrape *metrics.Scrape) {
	for name, d := range s.doors {
		scrape.Add(metrics.Logins, float64(d.logins.Load()), name)
		scrape.Add(metrics.FailedLogins, float64(d.failures.Load()), name)
	}
}
