package peer

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kgo"
	kgosasl "github.com/twmb/franz-go/pkg/sasl"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/certs"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/sasl"
)

const (
	refusalLogInterval = 30 * time.Second
	// clientDialTimeout is franz-go's own default.
	clientDialTimeout = 10 * time.Second
)

// Security is how connections are encrypted and logged in. Dialers should share one, as it keeps
// derived keys and tokens. A nil Security is plain text with no login.
type Security struct {
	entrances []*entrance
	// firstPorts are known to be the first entrance's, at any host.
	firstPorts []string
	// latest has the entrance that last worked at each address, if there is a choice.
	latest   sync.Map
	log      hclog.Logger
	refusals rate.Sometimes
}

// An entrance is the way into one listener.
type entrance struct {
	listener  string
	tls       func(host string) *tls.Config // nil for plain text
	mechanism kgosasl.Mechanism             // nil for no login
}

var plainEntrances = []*entrance{{}}

// NewSecurity is for a client, and logs nothing.
func NewSecurity(s config.Security) (*Security, error) {
	return newSecurity(hclog.NewNullLogger(), s)
}

// NodeSecurity is how a node dials a listener of other nodes. It logs refusals at a bounded rate.
//
// While the controllers move to another listener, the quorum's record has addresses of both, and does not
// say which is which. So later listeners are tried in turn, if the node has a login for them. Someone on the
// path could use that to force the weakest, so it is never done at a port that the node's file gives for
// controllers, nor at an address where the first has worked.
func NodeSecurity(cfg *config.Config, log hclog.Logger, listeners ...string) (*Security, error) {
	var usable []config.Security
	for i, name := range listeners {
		if s := cfg.Security(name); i == 0 || !s.UsesSASL() || s.Login.Mechanism != "" {
			usable = append(usable, s)
		}
	}
	if !slices.ContainsFunc(usable, func(s config.Security) bool { return s.UsesTLS() || s.UsesSASL() }) {
		return nil, nil
	}
	s, err := newSecurity(log, usable...)
	if err != nil {
		return nil, err
	}
	for _, address := range cfg.ControllerAddresses() {
		s.firstPorts = append(s.firstPorts, portOf(address))
	}
	return s, nil
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func newSecurity(log hclog.Logger, listeners ...config.Security) (*Security, error) {
	s := &Security{log: log, refusals: rate.Sometimes{Interval: refusalLogInterval}}
	for _, l := range listeners {
		e, err := newEntrance(l, log)
		if err != nil && l.Listener != "" {
			err = fmt.Errorf("cannot dial listener %s: %w", l.Listener, err)
		}
		if err != nil {
			return nil, err
		}
		s.entrances = append(s.entrances, e)
	}
	return s, nil
}

func newEntrance(s config.Security, log hclog.Logger) (e *entrance, err error) {
	e = &entrance{listener: s.Listener}
	if s.UsesTLS() {
		dialer, err := certs.Client(s, log)
		if err != nil {
			return nil, err
		}
		e.tls = dialer.Config
	}
	e.mechanism, err = sasl.Client(s)
	return e, err
}

// ClientOptions make a franz-go client connect in the same way.
func (s *Security) ClientOptions() (options []kgo.Opt) {
	e := s.entrancesAt("")[0]
	if e.tls != nil {
		options = append(options, kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			host, _, _ := net.SplitHostPort(address)
			dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: clientDialTimeout}, Config: e.tls(host)}
			return dialer.DialContext(ctx, network, address)
		}))
	}
	if e.mechanism != nil {
		options = append(options, kgo.SASL(e.mechanism))
	}
	return options
}

func (s *Security) entrancesAt(address string) []*entrance {
	if s == nil {
		return plainEntrances
	}
	latest, known := s.latest.Load(address)
	switch {
	case latest == s.entrances[0], slices.Contains(s.firstPorts, portOf(address)):
		return s.entrances[:1]
	case !known:
		return s.entrances
	}
	others := slices.DeleteFunc(slices.Clone(s.entrances), func(e *entrance) bool { return e == latest })
	return append([]*entrance{latest.(*entrance)}, others...)
}

func (s *Security) entered(address string, e *entrance) {
	if s == nil || len(s.entrances) == 1 {
		return
	}
	if earlier, _ := s.latest.Swap(address, e); earlier != e && e != s.entrances[0] {
		s.log.Warn("reached a controller with the settings of another listener than the first of controller.listener.names; keep only one name unless the controllers are moving to another listener",
			"address", address, "listener", e.listener)
	}
}

func (s *Security) report(address string, err error) {
	if s != nil && IsRefusal(err) {
		s.refusals.Do(func() {
			s.log.Error("cannot authenticate with another node; check the ssl.* and sasl.* settings of both",
				"listener", s.entrances[0].listener, "address", address, "error", err)
		})
	}
}
