package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var securityProtocols = choice(0, Plaintext, SSL, SASLPlaintext, SASLSSL)

// Listener is one address that a process serves.
type Listener struct {
	Name     string // In upper case.
	Protocol string
	Bind     string // host:port; an empty host means every interface.

	AdvertisedHost string
	AdvertisedPort int // Zero if the kernel picks the port.
}

type address struct {
	host string
	port int
}

var addressForm = regexp.MustCompile(`^\[?([0-9A-Za-z%._:-]*)\]?:([0-9]+)$`)

// parseAddress takes an IPv6 host with or without brackets, as Kafka does.
func parseAddress(text string) (address, bool) {
	parts := addressForm.FindStringSubmatch(text)
	if parts == nil {
		return address{}, false
	}
	if _, err := netip.ParseAddr(parts[1]); err != nil && strings.Contains(parts[1], ":") {
		return address{}, false
	}
	port, err := strconv.ParseUint(parts[2], 10, 16)
	return address{parts[1], int(port)}, err == nil
}

func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

// isWildcard reports whether the host is 0.0.0.0 or ::, which can be bound but not dialled.
func (a address) isWildcard() bool {
	ip, err := netip.ParseAddr(a.host)
	return err == nil && ip.IsUnspecified()
}

// endpoint is one item of listeners or advertised.listeners.
type endpoint struct {
	name string
	address
}

var listenerName = regexp.MustCompile(`^[0-9A-Za-z._-]+$`)

func parseEndpoints(s Setting[[]string], c *Config) ([]endpoint, error) {
	var endpoints []endpoint
	for _, item := range s.Get(c) {
		name, rest, _ := strings.Cut(item, "://")
		at, ok := parseAddress(rest)
		if !ok || !listenerName.MatchString(name) {
			return nil, invalid(s.Name, item, "write NAME://HOST:PORT with a port up to 65535, such as PLAINTEXT://b1:9092, and commas between listeners")
		}
		name = strings.ToUpper(name)
		if _, twice := findEndpoint(endpoints, name); twice {
			return nil, fmt.Errorf("%s has two listeners named %s: give each its own name", s.Name, name)
		}
		endpoints = append(endpoints, endpoint{name, at})
	}
	return endpoints, nil
}

func findEndpoint(endpoints []endpoint, name string) (endpoint, bool) {
	i := slices.IndexFunc(endpoints, func(e endpoint) bool { return e.name == name })
	if i < 0 {
		return endpoint{}, false
	}
	return endpoints[i], true
}

// network is what a file says about the listeners of all its roles.
type network struct {
	*Config
	bound, advertised []endpoint
}

func (c *Config) readListeners(role Role) (err error) {
	n := network{Config: c}
	if n.bound, err = parseEndpoints(listeners, c); err != nil {
		return err
	}
	if n.advertised, err = parseEndpoints(advertisedListeners, c); err != nil {
		return err
	}
	for _, name := range controllerListenerNames.Get(c) {
		if !listenerName.MatchString(name) {
			return invalid(controllerListenerNames.Name, name, "give only a listener's name, such as CONTROLLER")
		}
		n.ControllerListeners = append(n.ControllerListeners, strings.ToUpper(name))
	}
	if len(n.ControllerListeners) == 0 {
		return errors.New("controller.listener.names is not set: add controller.listener.names=CONTROLLER")
	}
	c.ControllerListener = n.ControllerListeners[0]
	if c.HasRole(RoleBroker) {
		c.InterBrokerListener = strings.ToUpper(cmp.Or(interBrokerListenerName.Get(c), interBrokerProtocol.Get(c)))
	}
	for _, check := range []func() error{n.readSecurity, n.checkRoles, n.checkPorts, n.checkAdvertised, n.readControllerAddress} {
		if err := check(); err != nil {
			return err
		}
	}
	for _, e := range n.bound {
		if n.roleOf(e) != role {
			continue
		}
		public, err := n.publicAddress(e)
		if err != nil {
			return err
		}
		c.Listeners = append(c.Listeners, Listener{
			Name: e.name, Protocol: c.security[e.name].Protocol, Bind: e.String(), AdvertisedHost: public.host, AdvertisedPort: public.port,
		})
	}
	return nil
}

func (n network) roleOf(e endpoint) Role {
	if slices.Contains(n.ControllerListeners, e.name) {
		return RoleController
	}
	return RoleBroker
}

func (n network) protocols() (map[string]string, error) {
	protocols := map[string]string{}
	for _, item := range splitList(protocolMap.Get(n.Config)) {
		name, given, _ := strings.Cut(item, ":")
		name = strings.ToUpper(strings.TrimSpace(name))
		protocol, ok := securityProtocols.clean(strings.TrimSpace(given))
		if !ok {
			return nil, invalid(protocolMap.Name, item, "write NAME:PROTOCOL, where the protocol is "+securityProtocols.allowed)
		}
		if earlier, twice := protocols[name]; twice && earlier != protocol {
			return nil, invalid(protocolMap.Name, item, "that name is also mapped to "+earlier+"; map it once")
		}
		protocols[name] = protocol
	}
	// As in Kafka, a file that secures any listener must say how controllers are reached.
	isSecured := func(name string) bool { return protocols[name] != "" && protocols[name] != Plaintext }
	if !protocolMap.IsSet(n.Config) && !slices.ContainsFunc(n.ControllerListeners, isSecured) && !slices.ContainsFunc(n.bound, func(e endpoint) bool { return isSecured(e.name) }) {
		for _, name := range n.ControllerListeners {
			protocols[name] = cmp.Or(protocols[name], Plaintext)
		}
	}
	return protocols, nil
}

func (n network) checkRoles() error {
	if _, ok := findEndpoint(n.bound, n.ControllerListener); !ok && n.HasRole(RoleController) {
		return fmt.Errorf("listeners has no listener named %s, the first of controller.listener.names: add %[1]s://HOST:PORT", n.ControllerListener)
	}
	for _, e := range n.bound {
		if role := n.roleOf(e); !n.HasRole(role) {
			return fmt.Errorf("listener %s is a %s's, going by controller.listener.names, but process.roles is %s: remove it from listeners", e.name, role, n.Roles[0])
		}
	}
	if !n.HasRole(RoleBroker) {
		return nil
	}
	if e, ok := findEndpoint(n.bound, n.InterBrokerListener); !ok || n.roleOf(e) != RoleBroker {
		return fmt.Errorf("brokers replicate through the listener named %s, but listeners has no such broker listener: add it, or set inter.broker.listener.name to one that it has",
			quote(n.InterBrokerListener))
	}
	return nil
}

func (n network) checkPorts() error {
	for i, e := range n.bound {
		for _, earlier := range n.bound[:i] {
			overlap := e.host == earlier.host || e.host == "" || earlier.host == ""
			if e.port == earlier.port && e.port != 0 && overlap {
				return fmt.Errorf("listeners %s and %s both use port %d: give each its own", earlier.name, e.name, e.port)
			}
		}
	}
	return nil
}

func (n network) checkAdvertised() error {
	for _, e := range n.advertised {
		if _, ok := findEndpoint(n.bound, e.name); !ok && n.roleOf(e) == RoleBroker {
			return fmt.Errorf("advertised.listeners names %s, which is not in listeners: add it there, or remove it", e.name)
		}
		if e.isWildcard() {
			return fmt.Errorf("advertised.listeners gives %s the host %s, which nobody can connect to: give a name or address of this machine", e.name, e.host)
		}
	}
	for _, e := range n.bound {
		if _, ok := findEndpoint(n.advertised, e.name); !ok && e.isWildcard() && n.roleOf(e) == RoleBroker &&
			(len(n.advertised) == 0 || e.name == n.InterBrokerListener) {
			return fmt.Errorf("listener %s binds %s, which clients cannot be told to connect to: add %[1]s://HOST:%[3]d to advertised.listeners", e.name, e.host, e.port)
		}
	}
	return nil
}

// publicAddress is where others are told to find a bound listener.
func (n network) publicAddress(e endpoint) (address, error) {
	public := e.address
	if advertised, ok := findEndpoint(n.advertised, e.name); ok {
		public = address{advertised.host, cmp.Or(advertised.port, e.port)}
	}
	if public.host != "" && !public.isWildcard() {
		return public, nil
	}
	if voter, ok := n.ownVoter(); ok && e.name == n.ControllerListener {
		public, _ = parseAddress(voter.Address)
		return public, nil
	}
	host, err := os.Hostname()
	if err != nil {
		return address{}, fmt.Errorf("listener %s has no host and this machine's name is unknown (%w): set advertised.listeners", e.name, err)
	}
	return address{host, public.port}, nil
}
