package api

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/reactor"
)

// lookupTimeout bounds the resolving of all the names in max.connections.per.ip.overrides.
const lookupTimeout = 5 * time.Second

// limits orders changes to the limits on connections, since an earlier one may still be resolving names.
type limits struct {
	mu      sync.Mutex
	changes int
	hosts   map[string]int
	latest  reactor.Limits
}

// SetLimits applies the limits on connections. It does not wait: overrides for host names follow once those are resolved.
func (s *Server) SetLimits(cfg *config.Config) {
	if s.reactor == nil {
		return
	}
	l := &s.limits
	l.mu.Lock()
	defer l.mu.Unlock()
	l.latest.Total = reactor.Limit{Connections: config.MaxConnections.Get(cfg), Rate: config.MaxConnectionCreationRate.Get(cfg)}
	l.latest.PerAddress, l.latest.Listeners = config.MaxConnectionsPerIP.Get(cfg), map[string]reactor.Limit{}
	for _, listener := range s.listeners {
		own := cfg.Security(listener.Name)
		l.latest.Listeners[listener.Name] = reactor.Limit{Connections: own.MaxConnections, Rate: own.MaxConnectionRate}
	}
	if hosts := config.MaxConnectionsPerIPOverrides.Get(cfg); !maps.Equal(hosts, l.hosts) {
		l.changes++
		l.hosts, l.latest.Addresses = hosts, map[netip.Addr]int{}
		names := map[string]int{}
		for host, count := range hosts {
			if address, err := netip.ParseAddr(host); err == nil {
				l.latest.Addresses[address.Unmap()] = count
			} else {
				names[host] = count
			}
		}
		if change := l.changes; len(names) > 0 {
			s.blocking.Go(func() { s.limitNames(names, change) })
		}
	}
	s.reactor.SetLimits(l.latest)
}

func (s *Server) limitNames(names map[string]int, change int) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	resolved := map[netip.Addr]int{}
	for name, count := range names {
		addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		if err != nil {
			s.log.Error("cannot resolve a host in max.connections.per.ip.overrides, so max.connections.per.ip applies to it", "host", name, "error", err)
		}
		for _, address := range addresses {
			resolved[address.Unmap()] = count
		}
	}
	l := &s.limits
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changes == change {
		maps.Copy(resolved, l.latest.Addresses)
		l.latest.Addresses = resolved
		s.reactor.SetLimits(l.latest)
	}
}
