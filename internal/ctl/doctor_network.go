package ctl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// network runs its checks side by side, so that silent peers cost one timeout in all.
func (e *examination) network(ctx context.Context, clusterID string) checks {
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	var tasks []func() checks
	for i, cfg := range e.roles {
		tasks = append(tasks, func() checks { return e.ports(ctx, e.cfg.Roles[i], cfg) })
		for _, l := range cfg.Listeners {
			tasks = append(tasks, func() checks { return e.advertised(ctx, l) })
		}
	}
	if asNode, err := e.asNode(ctx, e.cfg.ControllerListeners...); err != nil {
		tasks = append(tasks, func() (found checks) {
			found.add(health.Problem, "credentials", err.Error(), "correct that, and run this again to have the controllers checked")
			return found
		})
	} else {
		for _, address := range e.otherControllers() {
			tasks = append(tasks, func() checks { return e.controller(asNode, address, clusterID) })
		}
	}
	found := make([]checks, len(tasks))
	var running sync.WaitGroup
	for i, task := range tasks {
		running.Go(func() { found[i] = task() })
	}
	running.Wait()
	return slices.Concat(found...)
}

func (e *examination) ports(ctx context.Context, role config.Role, cfg *config.Config) (found checks) {
	type port struct{ setting, address string }
	var ports []port
	for _, l := range cfg.Listeners {
		ports = append(ports, port{"listeners", l.Bind})
	}
	if http := config.HTTPListenerOf(role); http.Get(cfg) != "" {
		ports = append(ports, port{http.Name, http.Get(cfg)})
	}
	for i, p := range ports {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.address)
		if err == nil {
			listener.Close()
			found.pass("port", "%s is free", p.address)
			continue
		}
		remedy := "give " + p.setting + " an address of this machine, or no host for all of them"
		switch {
		case errors.Is(err, syscall.EADDRINUSE) && i == 0 && e.isRunning(ctx, cfg):
			found.pass("running", "%s %d is already running at %s", role, cfg.NodeID, p.address)
			return found
		case errors.Is(err, syscall.EADDRINUSE):
			remedy = "stop what holds it (`ss -ltnp` names it), or change " + p.setting
		case errors.Is(err, syscall.EACCES):
			remedy = "give " + p.setting + " a port above 1023"
		}
		found.add(health.Problem, "port", fmt.Sprintf("cannot listen on %s: %s", p.address, plainCause(err)), remedy)
	}
	return found
}

// isRunning asks the listener that the node has credentials for, by the name that its certificate has.
func (e *examination) isRunning(ctx context.Context, cfg *config.Config) bool {
	l := cfg.Listeners[max(0, slices.IndexFunc(cfg.Listeners, func(l config.Listener) bool {
		return l.Name == cfg.InterBrokerListener || l.Name == cfg.ControllerListener
	}))]
	address := l.Bind
	if cfg.Security(l.Name).UsesTLS() {
		address = hostPort(l.AdvertisedHost, l.AdvertisedPort)
	}
	ctx, err := e.asNode(ctx, l.Name)
	if err != nil {
		return false
	}
	state, err := voterStatus(ctx, address)
	return err == nil && state.NodeID == e.cfg.NodeID
}

func (e *examination) advertised(ctx context.Context, l config.Listener) (found checks) {
	subject := fmt.Sprintf("%s, which listener %s advertises,", l.AdvertisedHost, l.Name)
	addresses, err := e.resolve(ctx, l.AdvertisedHost)
	if err != nil {
		found.add(health.Problem, "advertised-name", subject+" does not resolve: "+plainCause(err),
			"add it to DNS or to /etc/hosts on every node and client, or correct advertised.listeners")
		return found
	}
	switch first := addresses[0].Unmap(); {
	case onlyLoopback(addresses) && e.hasRemoteController(ctx):
		found.add(health.Warning, "advertised-name", fmt.Sprintf("%s is %v here, which other machines cannot reach", subject, first),
			"map the name to this machine's real address in /etc/hosts, or leave the host out of listeners and advertise a name that others resolve to it")
	case !slices.ContainsFunc(addresses, isOwnAddress):
		found.add(health.Warning, "advertised-name", fmt.Sprintf("%s is %v, which is not this machine", subject, first),
			"unless that address is forwarded here, correct advertised.listeners: the file may be another node's")
	default:
		found.pass("advertised-name", "%s is this machine (%v)", subject, first)
	}
	return found
}

func onlyLoopback(addresses []netip.Addr) bool {
	return !slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !a.IsLoopback() })
}

func isOwnAddress(address netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // Without them, the answer is a warning.
	return address.IsLoopback() || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	})
}

func (e *examination) hasRemoteController(ctx context.Context) bool {
	return slices.ContainsFunc(e.otherControllers(), func(address string) bool {
		host, _, _ := net.SplitHostPort(address)
		addresses, err := e.resolve(ctx, host)
		return err == nil && !onlyLoopback(addresses)
	})
}

// otherControllers leaves out the one that this file describes.
func (e *examination) otherControllers() []string {
	return slices.DeleteFunc(e.cfg.ControllerAddresses(), func(address string) bool { return address == e.cfg.ControllerAddress() })
}

func (e *examination) voterAt(address string) (id int32, listed bool) {
	for _, voter := range e.cfg.Voters {
		if voter.Address == address {
			return voter.ID, true
		}
	}
	return 0, false
}

func (e *examination) controller(ctx context.Context, address, clusterID string) (found checks) {
	host, _, _ := net.SplitHostPort(address)
	if _, err := e.resolve(ctx, host); err != nil {
		found.add(health.Problem, "controller-name", fmt.Sprintf("the controller's name %s does not resolve: %s", host, plainCause(err)),
			"add it to DNS or to /etc/hosts, or correct it in "+e.file.path)
		return found
	}
	state, err := voterStatus(ctx, address)
	if err == nil {
		_, err = describeCluster(ctx, address, controllerEndpoints)
	}
	switch id, listed := e.voterAt(address); {
	case errors.Is(err, kerr.MismatchedEndpointType):
		found.add(health.Problem, "controller-mismatch", fmt.Sprintf("broker %d answers at %s, where a controller should", state.NodeID, address),
			"give the port of the controller's listener in "+e.file.path)
	case isDenial(err), isRebuff(err):
		found.add(health.Problem, "controller-refuses", fmt.Sprintf("the controller at %s does not admit this node: %s", address, plainCause(err)),
			"give both the same security protocol for listener "+e.cfg.ControllerListener+", and check this node's certificate, its login and super.users")
	case state.ClusterID == "":
		found.add(health.Warning, "controller-unreachable", fmt.Sprintf("no controller answers at %s: %s", address, plainCause(err)),
			"start it, before or after this node; if it is running, check the address and any firewall")
	case clusterID != "" && state.ClusterID != clusterID:
		found.add(health.Problem, "controller-mismatch", fmt.Sprintf("the controller at %s is of cluster %s, but this node is formatted for %s", address, state.ClusterID, clusterID),
			"correct the controllers' addresses; or, if this node has never run, empty its directories and format them with the controller's cluster ID")
	case listed && state.NodeID != id:
		found.add(health.Problem, "controller-mismatch", fmt.Sprintf("controller %d answers at %s, which is listed for %d", state.NodeID, address, id),
			"give every node the same controller.quorum.voters")
	default:
		found.pass("controller", "controller %d of cluster %s answers at %s", state.NodeID, state.ClusterID, address)
		if state.LeaderID == state.NodeID {
			found = append(found, e.nodeIDInUse(ctx, address)...)
		}
	}
	return found
}

// nodeIDInUse finds a file that was copied from another machine and not edited.
func (e *examination) nodeIDInUse(ctx context.Context, activeController string) (found checks) {
	client := dialerOf(ctx).Client(activeController)
	defer client.Close()
	nodes, _ := peer.Ask(ctx, client, wire.DescribeNodes, struct{}{}) // It may just have lost the lead.
	for _, n := range nodes.Nodes {
		elsewhere := !slices.ContainsFunc(e.roles, func(cfg *config.Config) bool {
			return slices.ContainsFunc(cfg.Listeners, func(l config.Listener) bool { return l.AdvertisedHost == n.Host })
		})
		if n.ID == e.cfg.NodeID && n.State != wire.NodeDown && elsewhere {
			found.add(health.Problem, "node-id-in-use", fmt.Sprintf("node %d is already running on %s", n.ID, n.Host),
				"give this node a node.id of its own, or stop the other one first if this machine replaces it")
		}
	}
	return found
}
