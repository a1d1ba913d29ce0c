package secured

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// newPorts is how far above the old listeners the secured ones are.
const newPorts = 1000

func moved(address string) string {
	host, port, _ := net.SplitHostPort(address)
	number, _ := strconv.Atoi(port)
	return net.JoinHostPort(host, strconv.Itoa(number+newPorts))
}

// These are the steps of docs/security.md. After each restart the cluster must take a change and a write.
func TestRollingRestartsSecureACluster(t *testing.T) {
	for _, protocol := range []string{config.SASLSSL, config.SASLPlaintext} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			secureByRolling(t, protocol)
		})
	}
}

func secureByRolling(t *testing.T, protocol string) {
	c := rig.Start(t, rig.Options{Brokers: 2})
	security, err := devcluster.NewSecurityBy(protocol, config.ScramSHA256, c.Dir, c.Host)
	check(t, err)
	client := c.Client(kgo.MetadataMinAge(minMetadataAge))
	createTopic(t, c, client, topic)
	for _, user := range []string{devcluster.NodeUser, devcluster.Admin} {
		altered, err := kadm.NewClient(client).AlterUserSCRAMs(patient(t), nil,
			[]kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: security.Password(user)}})
		check(t, err)
		check(t, altered.Error())
	}

	dialer, reach, restarts := peer.Dialer{}, func(address string) string { return address }, 0
	roll := func(change func(n devcluster.Node, old, secured string)) {
		for _, id := range slices.Concat(c.ControllerIDs(), c.BrokerIDs()) {
			n := c.Node(id)
			if n.Role == config.RoleController {
				change(n, "CONTROLLER://"+n.Address, "QUORUM://"+moved(n.Address))
			} else {
				change(n, "PLAINTEXT://"+n.Address, "BROKER://"+moved(n.Address))
			}
			check(t, n.Write())
			c.Stop(id)
			c.Start(id)
			rig.Eventually(t, n.String()+" to rejoin", func() error { return hasRejoined(t, dialer, reach(n.Address), n.Role) })
			restarts++
			_, err := kadm.NewClient(client).CreateTopic(patient(t), 1, 1, nil, fmt.Sprint("after-", restarts))
			check(t, err)
			roundTrip(t, client)
		}
	}

	roll(func(n devcluster.Node, old, secured string) {
		maps.Copy(n.Properties, security.NodeProperties("BROKER", "QUORUM"))
		n.Properties["listener.security.protocol.map"] = "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,BROKER:" + protocol + ",QUORUM:" + protocol
		n.Properties["listeners"], n.Properties["controller.listener.names"] = old+","+secured, "CONTROLLER,QUORUM"
	})
	var brokers, voters []string
	for _, id := range c.BrokerIDs() {
		brokers = append(brokers, moved(c.Node(id).Address))
	}
	for _, id := range c.ControllerIDs() {
		voters = append(voters, fmt.Sprintf("%d@%s", id, moved(c.Node(id).Address)))
	}
	client = c.Client(append(security.ClientOptions(devcluster.Admin), kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(minMetadataAge))...)
	dialer, reach = security.Dialer(devcluster.Admin), moved
	roll(func(n devcluster.Node, _, _ string) {
		n.Properties["controller.listener.names"], n.Properties["controller.quorum.voters"] = "QUORUM,CONTROLLER", strings.Join(voters, ",")
		n.Properties["inter.broker.listener.name"] = "BROKER"
	})
	roll(func(n devcluster.Node, _, secured string) {
		n.Properties["listeners"], n.Properties["controller.listener.names"] = secured, "QUORUM"
		n.Properties["authorizer.class.name"], n.Properties["super.users"] = config.StandardAuthorizer, "User:node;User:admin"
	})
	for _, address := range slices.Concat(c.Bootstrap(), c.BootstrapControllers()) {
		if !peer.Refused(patient(t), address) {
			t.Errorf("%s is still open", address)
		}
	}
}

// hasRejoined is true of a controller that knows a leader, and of a broker that sees every replica in sync.
func hasRejoined(t *testing.T, dialer peer.Dialer, address string, role config.Role) error {
	if role == config.RoleController {
		req := kmsg.NewPtrDescribeClusterRequest()
		req.EndpointType = 2
		resp, err := ask(t, dialer, address, req)
		if err == nil && resp.(*kmsg.DescribeClusterResponse).ControllerID < 0 {
			return fmt.Errorf("%s knows no leader", address)
		}
		return err
	}
	resp, err := ask(t, dialer, address, kmsg.NewPtrMetadataRequest())
	if err != nil {
		return err
	}
	for _, described := range resp.(*kmsg.MetadataResponse).Topics {
		for _, p := range described.Partitions {
			if len(p.ISR) < len(p.Replicas) {
				return fmt.Errorf("%s-%d has the ISR %v", *described.Topic, p.Partition, p.ISR)
			}
		}
	}
	return nil
}
