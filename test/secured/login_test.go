package secured

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/certs/certstest"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestEveryProtocolAndMechanism(t *testing.T) {
	for _, way := range [][2]string{
		{config.SSL, ""},
		{config.SASLPlaintext, config.ScramSHA256},
		{config.SASLSSL, config.Plain},
		{config.SASLSSL, config.ScramSHA512},
		{config.SASLSSL, config.OAuthBearer},
	} {
		t.Run(way[0]+" "+way[1], func(t *testing.T) {
			t.Parallel()
			c := rig.Start(t, rig.Options{Brokers: 2, Controllers: 2, Protocol: way[0], Mechanism: way[1], Properties: map[string]string{"min.insync.replicas": "2"}})
			admin := c.Client()
			createTopic(t, c, admin, topic)
			roundTrip(t, admin)

			_, err := kadm.NewClient(c.ClientAs(devcluster.Alice)).CreateTopic(patient(t), 1, 1, nil, "hers")
			if !errors.Is(err, kerr.TopicAuthorizationFailed) {
				t.Errorf("a user without ACLs gets %v", err)
			}
			if _, err := ask(t, peer.Dialer{}, c.Node(1).Address, kmsg.NewPtrMetadataRequest()); err == nil {
				t.Error("a client in plain text was served")
			}
			for _, id := range slices.Concat(c.BrokerIDs(), c.ControllerIDs()) {
				for _, unwanted := range []string{c.Security.Password(""), "another server answers there", "cannot authenticate"} {
					if strings.Contains(c.Log(id), unwanted) {
						t.Errorf("node %d has logged %q", id, unwanted)
					}
				}
			}
		})
	}
}

func TestCertificates(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Brokers: 1, Controllers: 1, Protocol: config.SSL})
	address, storeOf := c.Node(1).Address, func(ca *certstest.CA, id certstest.Identity) map[string]string {
		settings, err := ca.WriteStores(t.TempDir(), config.PEM, id)
		check(t, err)
		return settings
	}
	ours, theirs := c.Security.CA, certstest.NewCA("strangers")
	for fault, changes := range map[string]map[string]string{
		"no certificate":                {"ssl.keystore.location": ""},
		"a stranger's certificate":      storeOf(ours, theirs.Issue(devcluster.Admin)),
		"a subject that no rule maps":   storeOf(ours, ours.Issue("admin,OU=x")),
		"no trust in the cluster's own": storeOf(theirs, ours.Issue(devcluster.Admin)),
	} {
		if _, err := ask(t, dialerWith(t, c, devcluster.Admin, changes), address, kmsg.NewPtrMetadataRequest()); err == nil {
			t.Errorf("a client with %s was served", fault)
		}
	}

	// The nodes get a certificate for another name, with no restart.
	check(t, os.WriteFile(c.Node(1).Properties["ssl.keystore.location"], ours.Issue(devcluster.NodeUser, "elsewhere.test").KeyStore(config.PEM), 0o600))
	rig.Eventually(t, "the host name to be refused", func() error {
		_, err := ask(t, c.Security.Dialer(devcluster.Admin), address, kmsg.NewPtrMetadataRequest())
		if _, refused := errors.AsType[*tls.CertificateVerificationError](err); !refused {
			return errors.Join(errors.New("it is not"), err)
		}
		return nil
	})
	_, err := ask(t, dialerWith(t, c, devcluster.Admin, map[string]string{"ssl.endpoint.identification.algorithm": ""}), address, kmsg.NewPtrMetadataRequest())
	check(t, err)
}

func TestSessionsAreRenewedUnnoticed(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Protocol: config.SASLSSL, Mechanism: config.ScramSHA256, Properties: map[string]string{
		"connections.max.reauth.ms": "6000", "controller.quorum.fetch.timeout.ms": "10000",
	}})
	client := c.Client()
	createTopic(t, c, client, topic)
	before := activeController(t, c)

	// A session that is left to expire shows that all the older ones have had to be renewed.
	for range 2 {
		socket, err := c.Security.Dialer(devcluster.Admin).Stream(patient(t), c.Node(1).Address)
		check(t, err)
		defer socket.Close()
		rig.Eventually(t, "a session to expire", func() error {
			roundTrip(t, client)
			if isServed(socket) {
				return errors.New("it has not")
			}
			return nil
		})
	}
	roundTrip(t, client)
	c.AwaitFullISRs(topic)
	if after := activeController(t, c); after.Epoch != before.Epoch {
		t.Errorf("there was an election: the epoch went from %d to %d", before.Epoch, after.Epoch)
	}
	for _, id := range slices.Concat(c.BrokerIDs(), c.ControllerIDs()) {
		for _, unwanted := range []string{"cannot fetch", "cannot authenticate", "a login failed"} {
			if strings.Contains(c.Log(id), unwanted) {
				t.Errorf("node %d has logged %q", id, unwanted)
			}
		}
	}
}

func isServed(socket net.Conn) bool {
	_, _ = socket.Write(kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 1))
	_, err := socket.Read(make([]byte, 4096))
	return err == nil
}

func TestFailoverAndRestartWithSCRAM(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Protocol: config.SASLSSL, Mechanism: config.ScramSHA512})
	client := c.Client(kgo.MetadataMinAge(minMetadataAge))
	createTopic(t, c, client, topic)
	c.AwaitFullISRs(topic)
	active := activeController(t, c).LeaderID
	c.Kill(active, 1)
	roundTrip(t, client)
	c.Start(1)
	c.AwaitBrokers(c.BrokerIDs()...)

	// The nodes' password changes while one controller is down, and then the others go too.
	const password = "a new password"
	altered, err := kadm.NewClient(client).AlterUserSCRAMs(patient(t), nil,
		[]kadm.UpsertSCRAM{{User: devcluster.NodeUser, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password}})
	check(t, errors.Join(err, altered.Error()))
	all := slices.Concat(c.ControllerIDs(), c.BrokerIDs())
	c.Kill(slices.DeleteFunc(slices.Clone(all), func(id int32) bool { return id == active })...)
	for _, id := range all {
		node := c.Node(id)
		for name, value := range node.Properties {
			node.Properties[name] = strings.ReplaceAll(value, c.Security.Password(devcluster.NodeUser), password)
		}
		check(t, node.Write())
	}
	c.Start(all...)
	activeController(t, c)
	c.AwaitBrokers(c.BrokerIDs()...)
	roundTrip(t, client)
	for _, id := range all {
		if _, err := ask(t, c.Security.Dialer(devcluster.NodeUser), c.Node(id).Address, kmsg.NewPtrApiVersionsRequest()); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			t.Errorf("at node %d the old password gives %v", id, err)
		}
	}
}

func TestLargeTokenIsTakenUpToTheLimit(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{
		Brokers: 1, Controllers: 1, Protocol: config.SASLSSL, Mechanism: config.OAuthBearer, Properties: map[string]string{"sasl.server.max.receive.size": "50000"},
	})
	for size, taken := range map[int]bool{40000: true, 50000: false} {
		line := `org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required extension_padding="` + strings.Repeat("x", size) + `";`
		dialer := dialerWith(t, c, devcluster.Admin, map[string]string{"sasl.jaas.config": line})
		if _, err := ask(t, dialer, c.Node(1).Address, kmsg.NewPtrMetadataRequest()); (err == nil) != taken {
			t.Errorf("a login of over %d bytes gives %v", size, err)
		}
	}
}

func TestConnectionLimitsChangeLive(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Brokers: 1, Controllers: 1, Secured: true})
	admin, fromHost := kadm.NewClient(c.Client()), c.Security.Dialer(devcluster.Admin)
	fromHost.Connect = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(c.Host)}}).DialContext
	for _, allowed := range []int{0, 10} {
		change := []kadm.AlterConfig{{Name: "max.connections.per.ip.overrides", Value: new(fmt.Sprintf("%s:%d", c.Host, allowed))}}
		altered, err := admin.AlterBrokerConfigs(patient(t), change)
		check(t, err)
		check(t, altered[0].Err)
		rig.Eventually(t, fmt.Sprintf("a limit of %d to apply", allowed), func() error {
			if _, err := ask(t, fromHost, c.Node(1).Address, kmsg.NewPtrMetadataRequest()); (err == nil) != (allowed > 0) {
				return errors.Join(errors.New("it does not"), err)
			}
			return nil
		})
	}
}

func TestNodeWithAWrongPasswordSaysSo(t *testing.T) {
	t.Parallel()
	c := rig.New(t, rig.Options{Brokers: 1, Controllers: 1, Secured: true})
	const line = "listener.name.controller.plain.sasl.jaas.config"
	c.Start(101)
	c.StartWith(1, line+"="+strings.Replace(c.Node(1).Properties[line], `password="`, `password="wrong`, 1))
	c.AwaitLog(1, "cannot authenticate with another node")
	c.AwaitLog(101, "gave a wrong password")
	if strings.Contains(c.Log(1)+c.Log(101), c.Security.Password("")) {
		t.Error("a password was logged")
	}
}
