package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Voter is one controller of the quorum.
type Voter struct {
	ID      int32
	Address string // host:port
}

func (c *Config) readVoters() error {
	for _, item := range quorumVoters.Get(c) {
		voter, ok := parseVoter(item)
		if !ok {
			return invalid(quorumVoters.Name, item, "write each controller as ID@HOST:PORT with a host that other nodes can reach, such as 101@c1:9093")
		}
		if slices.ContainsFunc(c.Voters, func(v Voter) bool { return v.ID == voter.ID || v.Address == voter.Address }) {
			return invalid(quorumVoters.Name, item, "its ID or address is listed twice; give each controller its own")
		}
		c.Voters = append(c.Voters, voter)
	}
	_, votes := c.ownVoter()
	switch {
	case len(c.Voters) == 0:
	case c.HasRole(RoleController) && !votes:
		return fmt.Errorf("node.id %d is a controller but is not in controller.quorum.voters: list it there, correct node.id, "+
			"or use controller.quorum.bootstrap.servers instead", c.NodeID)
	case !c.HasRole(RoleController) && votes:
		return fmt.Errorf("node.id %d belongs to a controller in controller.quorum.voters: give this broker another node.id", c.NodeID)
	}
	return c.checkBootstrapServers()
}

func parseVoter(item string) (Voter, bool) {
	idText, rest, _ := strings.Cut(item, "@")
	id, err := strconv.ParseUint(idText, 10, 31)
	at, ok := parseAddress(rest)
	return Voter{ID: int32(id), Address: at.String()}, err == nil && ok && at.host != "" && at.port != 0
}

func (c *Config) ownVoter() (Voter, bool) {
	i := slices.IndexFunc(c.Voters, func(v Voter) bool { return v.ID == c.NodeID })
	if i < 0 {
		return Voter{}, false
	}
	return c.Voters[i], true
}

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
