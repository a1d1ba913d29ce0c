package api

import (
	"net"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/sasl"
)

// mostProcessors bounds the default number.
const mostProcessors = 32

// Options is what a Server needs besides the process's settings.
type Options struct {
	ClusterID string
	// Features, if set, is called for each ApiVersions request.
	Features func() Features
	// Credentials finds the users of SCRAM.
	Credentials sasl.Credentials
	// Divert, if set, is given each connection of a node that sends 0x80 or more in place of
	// a request, with that byte still to be read. It runs on a goroutine of its own.
	Divert func(net.Conn)
	// Metrics, if set, has requests counted and timed.
	Metrics *metrics.Endpoint
	// Port, if set, takes the place of the listeners.
	Port Port
}

// Server serves a table of Routes on a process's listeners.
type Server struct {
	options    Options
	nodeID     int32
	controller bool
	log        hclog.Logger
	reactor    *reactor.Server
	listeners  []config.Listener
	doors      map[string]*door
	limits     limits
	meters     *meters
	routes     map[int16]*Route
	advertised []kmsg.ApiVersionsResponseApiKey
	blocking   sync.WaitGroup
	faults     rate.Sometimes
	rights     rights
	quotas     quotas
}

// Listen binds cfg.Listeners. Connections wait in the kernel until Serve.
func Listen(cfg *config.Config, log hclog.Logger, o Options) (*Server, error) {
	s := &Server{options: o, nodeID: cfg.NodeID, log: log, listeners: cfg.Listeners, faults: rate.Sometimes{First: 10, Interval: time.Second}}
	s.controller = slices.ContainsFunc(cfg.Listeners, func(l config.Listener) bool { return l.Name == cfg.ControllerListener })
	if o.Port != nil {
		return s, nil
	}
	if err := s.bind(cfg); err != nil {
		s.closeDoors()
		return nil, err
	}
	s.SetLimits(cfg)
	return s, nil
}

func (s *Server) bind(cfg *config.Config) (err error) {
	o := reactor.Options{
		Logger:             s.log,
		Processors:         processors(cfg),
		Handlers:           handlers(cfg),
		QueuedRequests:     config.QueuedMaxRequests.Get(cfg),
		MaxFrameBytes:      config.SocketRequestMaxBytes.Get(cfg),
		MemoryBytes:        int(config.QueuedMaxRequestBytes.Get(cfg)),
		IdleTimeout:        config.ConnectionsMaxIdle.Get(cfg),
		SendBufferBytes:    config.SocketSendBufferBytes.Get(cfg),
		ReceiveBufferBytes: config.SocketReceiveBufferBytes.Get(cfg),
		Timed:              s.options.Metrics != nil,
	}
	if s.options.Divert != nil {
		o.Divert, o.MayDivert = s.divert, s.mayDivert
	}
	s.doors = map[string]*door{}
	for _, l := range cfg.Listeners {
		listener, err := s.openDoor(cfg, l)
		if err != nil {
			return err
		}
		o.Listeners, o.LoginTimeout = append(o.Listeners, listener), max(o.LoginTimeout, cfg.Security(l.Name).LoginTimeout)
	}
	s.reactor, err = reactor.Listen(o)
	return err
}

// processors do small requests themselves, so there are as many as cores can keep busy. More would only wake each other.
func processors(cfg *config.Config) int {
	if config.NumNetworkThreads.IsSet(cfg) {
		return config.NumNetworkThreads.Get(cfg)
	}
	return min(max(runtime.GOMAXPROCS(0)/2, 1), mostProcessors)
}

// handlers serve only their own processor. With too few there, one slow request holds up all its connections.
func handlers(cfg *config.Config) int {
	if config.NumIOThreads.IsSet(cfg) {
		return config.NumIOThreads.Get(cfg)
	}
	return config.NumIOThreads.Get(cfg) * processors(cfg)
}

// Reactor is nil if the Server has a Port in place of listeners.
func (s *Server) Reactor() *reactor.Server { return s.reactor }

// Addr is the address that the named listener is bound to.
func (s *Server) Addr(listener string) netip.AddrPort { return s.reactor.Addr(listener) }

// Serve starts serving routes, ApiVersions and SASL, and returns. It is called once,
// before Close.
func (s *Server) Serve(routes ...Route) {
	s.routes = map[int16]*Route{}
	for _, route := range slices.Concat([]Route{s.apiVersionsRoute()}, s.loginRoutes(), routes) {
		if s.routes[route.key] != nil {
			panic("api: two routes for " + route.name)
		}
		s.routes[route.key] = &route
	}
	s.advertised = advertise(s.routes)
	if s.options.Metrics != nil {
		s.meters = newMeters(s.options.Metrics, s.routes)
	}
	if s.options.Port != nil {
		s.options.Port.Serve(s.handle)
	} else {
		s.reactor.Serve((*handler)(s))
	}
}

// Close cancels every Call's context, sends the replies already given, and waits
// for the handlers to return.
func (s *Server) Close() {
	if s.options.Port != nil {
		s.options.Port.Close()
	} else {
		s.reactor.Close()
	}
	s.closeDoors()
	s.blocking.Wait()
	s.rights.close()
}
