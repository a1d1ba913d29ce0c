package devcluster

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/magiconair/properties"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
)

const (
	firstBrokerID     = 1
	firstControllerID = 101
	// maxNodes of each role keeps the IDs, and the default ports, of the two roles apart.
	maxNodes = firstControllerID - firstBrokerID

	// The default ports are below the kernel's ephemeral range, and away from those of a Kafka on the same machine.
	defaultBrokerPort     = 21092
	defaultControllerPort = defaultBrokerPort + maxNodes

	controllerListener = "CONTROLLER"
	securedListener    = "BROKER"
)

// Layout describes a cluster whose nodes share one host and one directory.
type Layout struct {
	Dir, Host            string
	Controllers, Brokers int
	// BrokerPort and ControllerPort each start a run of ports. Zero gives a default that suits a host from ReserveHost.
	BrokerPort, ControllerPort int
	// Racks are dealt to the brokers in turn.
	Racks []string
	// Properties go into every node's file, over the layout's own. Topics have
	// up to three replicas by default, and with three the minimum ISR is 2.
	Properties map[string]string
	// Security, if set, secures every listener.
	Security *Security
}

// BrokerListener is the name of the brokers' one listener.
func (l Layout) BrokerListener() string {
	if l.Security == nil {
		return config.Plaintext
	}
	return securedListener
}

// Node is one process of a Layout.
type Node struct {
	ID      int32 // Brokers count from 1, controllers from 101.
	Role    config.Role
	Address string

	Dir                          string // Holds the next three.
	DataDir, ConfigFile, LogFile string

	Properties map[string]string
}

// String names the node for people, as in "broker 1".
func (n Node) String() string { return fmt.Sprintf("%s %d", n.Role, n.ID) }

// Program is the name of the binary that runs the node.
func (n Node) Program() string { return "k" + string(n.Role) }

// Config parses the node's properties.
func (n Node) Config() (*config.Config, error) { return config.Parse(n.Properties, n.Role) }

// Nodes returns the controllers, then the brokers. It touches no file.
func (l Layout) Nodes() []Node {
	var nodes []Node
	for i, address := range l.BootstrapControllers() {
		nodes = append(nodes, l.node(config.RoleController, firstControllerID+i, controllerListener, address))
	}
	for i, address := range l.Bootstrap() {
		nodes = append(nodes, l.node(config.RoleBroker, firstBrokerID+i, l.BrokerListener(), address))
	}
	return nodes
}

// Bootstrap returns the brokers' addresses.
func (l Layout) Bootstrap() []string {
	return l.addresses(cmp.Or(l.BrokerPort, defaultBrokerPort), l.Brokers)
}

// BootstrapControllers returns the controllers' addresses.
func (l Layout) BootstrapControllers() []string {
	return l.addresses(cmp.Or(l.ControllerPort, defaultControllerPort), l.Controllers)
}

func (l Layout) addresses(firstPort, count int) []string {
	var addresses []string
	for i := range count {
		addresses = append(addresses, net.JoinHostPort(l.Host, strconv.Itoa(firstPort+i)))
	}
	return addresses
}

func (l Layout) node(role config.Role, id int, listener, address string) Node {
	dir := filepath.Join(l.Dir, fmt.Sprintf("%s-%d", role, id))
	n := Node{
		ID: int32(id), Role: role, Address: address, Dir: dir,
		DataDir:    filepath.Join(dir, "data"),
		ConfigFile: filepath.Join(dir, "server.properties"),
		LogFile:    filepath.Join(dir, "server.log"),
	}
	voters := l.BootstrapControllers()
	for i := range voters {
		voters[i] = fmt.Sprintf("%d@%s", firstControllerID+i, voters[i])
	}
	replicas := max(1, min(3, l.Brokers))
	n.Properties = map[string]string{
		"process.roles":              string(role),
		"node.id":                    strconv.Itoa(id),
		"controller.quorum.voters":   strings.Join(voters, ","),
		"controller.listener.names":  controllerListener,
		"listeners":                  listener + "://" + address,
		"log.dirs":                   n.DataDir,
		"default.replication.factor": strconv.Itoa(replicas),
		"min.insync.replicas":        strconv.Itoa(max(1, replicas-1)),

		"offsets.topic.replication.factor":         strconv.Itoa(replicas),
		"transaction.state.log.replication.factor": strconv.Itoa(replicas),
		"transaction.state.log.min.isr":            strconv.Itoa(max(1, replicas-1)),
	}
	if role == config.RoleBroker && len(l.Racks) > 0 {
		n.Properties["broker.rack"] = l.Racks[(id-firstBrokerID)%len(l.Racks)]
	}
	l.Security.secure(n.Properties)
	maps.Copy(n.Properties, l.Properties)
	return n
}

func (l Layout) check() error {
	switch {
	case l.Controllers < 1 || l.Controllers > maxNodes:
		return fmt.Errorf("cannot lay out %d controllers: use 1 to %d", l.Controllers, maxNodes)
	case l.Brokers < 0 || l.Brokers > maxNodes:
		return fmt.Errorf("cannot lay out %d brokers: use up to %d", l.Brokers, maxNodes)
	case strings.Contains(l.Dir, ","):
		return fmt.Errorf("cannot keep a cluster in %q, since log.dirs is split at commas: use a path without one", l.Dir)
	}
	return nil
}

// Write creates each node's directory and replaces its properties file. It leaves data as it is.
func (l Layout) Write() ([]Node, error) {
	if err := l.check(); err != nil {
		return nil, err
	}
	nodes := l.Nodes()
	for _, n := range nodes {
		if err := n.Write(); err != nil {
			return nil, fmt.Errorf("laying out %v: %w", n, err)
		}
	}
	return nodes, nil
}

// Write creates the node's directory and replaces its properties file.
func (n Node) Write() error {
	if err := os.MkdirAll(n.Dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(n.ConfigFile, encodeProperties(n.Properties), 0o644)
}

func encodeProperties(settings map[string]string) []byte {
	p := properties.NewProperties()
	p.DisableExpansion, p.WriteSeparator = true, "="
	for name, value := range settings {
		p.MustSet(name, value) // Only expansion can fail.
	}
	p.Sort()
	var text bytes.Buffer
	_, _ = p.Write(&text, properties.UTF8) // A Buffer never fails.
	return text.Bytes()
}

// Format formats, for Kontiki, the nodes that are not yet formatted with this cluster ID.
func (l Layout) Format(clusterID string) error {
	if err := l.check(); err != nil {
		return err
	}
	scramUsers, err := l.Security.scramUsers()
	if err != nil {
		return err
	}
	for _, n := range l.Nodes() {
		var founding datadir.Founding
		if n.Role == config.RoleController {
			founding.Users = scramUsers
		}
		cfg, err := n.Config()
		if err == nil {
			_, err = datadir.FormatWith(cfg, clusterID, true, founding)
		}
		if err != nil {
			return fmt.Errorf("%v: %w", n, err)
		}
	}
	return nil
}
