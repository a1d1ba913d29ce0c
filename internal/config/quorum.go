package config

import (
	"errors"
	"slices"
)

// How a node finds a quorum whose voters change (KIP-853).
var (
	quorumBootstrapServers = declare(both, "controller.quorum.bootstrap.servers", "", list("HOST:PORT,...").orEmpty("beside controller.quorum.voters"),
		"Controllers to ask for the present voters. One that answers is enough.")
	ControllerQuorumAutoJoinEnable = declare(controllers, "controller.quorum.auto.join.enable", "false", boolean(),
		"Whether a controller that starts as an observer makes itself a voter, in the place of any voter with its node.id.")
)

// ControllerAddresses are where this node's file says that controllers are. They are
// a start only: the voters may have changed since it was written.
func (c *Config) ControllerAddresses() []string {
	var addresses []string
	for _, voter := range c.Voters {
		addresses = append(addresses, voter.Address)
	}
	for _, item := range quorumBootstrapServers.Get(c) {
		if at, _ := parseAddress(item); !slices.Contains(addresses, at.String()) {
			addresses = append(addresses, at.String())
		}
	}
	return addresses
}

// ControllerAddress is where other nodes reach this node's controller, if it has one.
func (c *Config) ControllerAddress() string { return c.controllerAddress }

func (n network) readControllerAddress() error {
	if voter, ok := n.ownVoter(); ok {
		n.controllerAddress = voter.Address
	} else if e, ok := findEndpoint(n.bound, n.ControllerListener); ok {
		public, err := n.publicAddress(e)
		n.controllerAddress = public.String()
		return err
	}
	return nil
}

func (c *Config) checkBootstrapServers() error {
	for _, item := range quorumBootstrapServers.Get(c) {
		if at, ok := parseAddress(item); !ok || at.host == "" || at.port == 0 || at.isWildcard() {
			return invalid(quorumBootstrapServers.Name, item, "write each controller as HOST:PORT with a host that other nodes can reach, such as c1:9093")
		}
	}
	switch {
	case len(c.ControllerAddresses()) == 0:
		return errors.New("neither controller.quorum.bootstrap.servers nor controller.quorum.voters is set: " +
			"list the controllers in the first as HOST:PORT, such as c1:9093,c2:9093,c3:9093")
	case ControllerQuorumAutoJoinEnable.Get(c) && !c.HasRole(RoleController):
		return errors.New("controller.quorum.auto.join.enable is only supported when process.roles contains the 'controller' role: remove it")
	}
	return nil
}
