//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const (
	storePassword, keyPassword = "store-secret", "key-secret"
	loginModules               = "org.apache.kafka.common.security."
)

// A listener is one of those that each broker has.
type listener struct {
	name, protocol string
	firstPort      int
}

var (
	sslListener  = listener{"SSL", "SSL", 22092}
	saslListener = listener{"SASL_SSL", "SASL_SSL", 23092}
	// briefListener ends sessions after two seconds.
	briefListener = listener{"BRIEF", "SASL_PLAINTEXT", 24092}
)

// A user has one way to log in, and rights to the topics and groups whose names start with its own.
type user struct{ name, mechanism string }

const byCertificate = ""

var (
	superUser = user{"node", byCertificate}
	users     = []user{{"alice", byCertificate}, {"bob", "PLAIN"}, {"carol", "SCRAM-SHA-256"}, {"dave", "SCRAM-SHA-512"}, {"erin", "OAUTHBEARER"}}
)

func passwordOf(name string) string { return name + "-secret" }

// securedCluster has the settings and stores that an operator would bring from Kafka.
type securedCluster struct {
	*cluster
	stores string // A directory.
	issuer *issuer
	// super is a client of the super user, and admin wraps it.
	super   *kgo.Client
	admin   *kadm.Client
	granted int // How many ACLs the users have.
}

func startSecured(t *testing.T) *securedCluster {
	t.Helper()
	t.Parallel()
	nodes := rig.New(t, rig.Options{Properties: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "3",
		"auto.create.topics.enable": "false", // or a broker that had yet to hear of a topic would deny its creation
	}})
	c := &securedCluster{cluster: &cluster{Layout: nodes.Layout, t: t}, stores: t.TempDir(), issuer: startIssuer(t)}
	c.broker = c.address(sslListener, 1)
	c.makeStores()
	for _, id := range slices.Concat(nodes.ControllerIDs(), nodes.BrokerIDs()) {
		n := nodes.Node(id)
		maps.Copy(n.Properties, c.nodeProperties(id))
		if slices.Contains(nodes.BrokerIDs(), id) {
			maps.Copy(n.Properties, c.brokerProperties(id))
		}
		c.must(n.Write())
		nodes.Start(id)
	}
	c.super = c.client(c.franzOptions(visit{user: superUser, listener: sslListener})...)
	c.admin = kadm.NewClient(c.super)
	rig.Eventually(t, "the brokers", func() error {
		listed, err := c.admin.ListBrokers(t.Context())
		if err == nil && len(listed) != c.Brokers {
			err = fmt.Errorf("%d are listed", len(listed))
		}
		return err
	})
	c.admitUsers()
	return c
}

// in returns the same cluster for a subtest.
func (c *securedCluster) in(t *testing.T) *securedCluster {
	plain, secured := *c.cluster, *c
	plain.t, secured.cluster = t, &plain
	return &secured
}

func (c *securedCluster) address(l listener, broker int32) string {
	return net.JoinHostPort(c.Host, strconv.Itoa(l.firstPort+int(broker)-1))
}

func (c *securedCluster) store(name string) string { return filepath.Join(c.stores, name) }

// makeStores has keytool sign certificates for the nodes and for alice. The impostor has her name, and signs its own.
func (c *securedCluster) makeStores() {
	c.t.Helper()
	const (
		create  = "-genkeypair -validity 2 -startdate -1d "
		extract = "-importkeystore -srckeystore all.p12 -srcstorepass " + storePassword + " "
		trust   = "-importcert -noprompt -alias ca -file ca.pem "
	)
	kafka := apacheKafka(c.t)
	for _, line := range []string{
		create + "-keystore all.p12 -alias ca -keyalg EC -dname CN=ca -ext bc:c",
		create + "-keystore all.p12 -alias node -keyalg RSA -keysize 2048 -signer ca -dname CN=Node,OU=Interop -ext san=ip:" + c.Host,
		create + "-keystore all.p12 -alias alice -keyalg EC -signer ca -dname CN=Alice,OU=Interop",
		create + "-keystore impostor.p12 -alias alice -keyalg EC -dname CN=Alice,OU=Interop",
		extract + "-srcalias node -keystore node.jks -storetype JKS -destkeypass " + keyPassword,
		extract + "-srcalias node -keystore node.p12",
		extract + "-srcalias alice -keystore alice.p12",
		"-exportcert -rfc -keystore all.p12 -alias ca -file ca.pem",
		trust + "-keystore trust.jks -storetype JKS",
		trust + "-keystore trust.p12",
	} {
		c.run("", func(ctx context.Context) *exec.Cmd {
			cmd := kafka.Keytool(ctx, append(strings.Fields(line), "-storepass", storePassword)...)
			cmd.Dir = c.stores
			return cmd
		})
	}
}

// storeProperties name a key store, unless owner is empty, and the trust store.
func (c *securedCluster) storeProperties(owner string, jks bool) map[string]string {
	kind, suffix := "PKCS12", ".p12"
	if jks {
		kind, suffix = "JKS", ".jks"
	}
	p := map[string]string{"ssl.truststore.type": kind, "ssl.truststore.location": c.store("trust" + suffix), "ssl.truststore.password": storePassword}
	if owner != "" {
		p["ssl.keystore.type"], p["ssl.keystore.location"], p["ssl.keystore.password"] = kind, c.store(owner+suffix), storePassword
		if jks {
			p["ssl.key.password"] = keyPassword
		}
	}
	return p
}

// nodeProperties give JKS stores to nodes with odd IDs, and PKCS12 to the others.
func (c *securedCluster) nodeProperties(id int32) map[string]string {
	p := c.storeProperties(superUser.name, id%2 == 1)
	maps.Copy(p, map[string]string{
		"listener.security.protocol.map": "CONTROLLER:SSL,SSL:SSL,SASL_SSL:SASL_SSL,BRIEF:SASL_PLAINTEXT",
		"ssl.client.auth":                "required",
		"ssl.principal.mapping.rules":    "RULE:^CN=([^,]+),OU=Interop$/$1/L,DEFAULT",
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                    "User:" + superUser.name,
	})
	return p
}

func (c *securedCluster) brokerProperties(id int32) map[string]string {
	p := map[string]string{
		"inter.broker.listener.name":         sslListener.name,
		"sasl.enabled.mechanisms":            "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"sasl.oauthbearer.jwks.endpoint.url": c.issuer.URL + "/keys",
		"sasl.oauthbearer.expected.issuer":   c.issuer.URL,
		"sasl.oauthbearer.expected.audience": audience,

		"listener.name.brief.connections.max.reauth.ms": "2000",
	}
	var listeners []string
	for _, l := range []listener{sslListener, saslListener, briefListener} {
		listeners = append(listeners, l.name+"://"+c.address(l, id))
		if l == sslListener {
			continue
		}
		prefix := "listener.name." + strings.ToLower(l.name) + "."
		p[prefix+"plain.sasl.jaas.config"] = fmt.Sprintf("%splain.PlainLoginModule required user_bob=%q;", loginModules, passwordOf("bob"))
		p[prefix+"scram-sha-256.sasl.jaas.config"] = loginModules + "scram.ScramLoginModule required;"
		p[prefix+"scram-sha-512.sasl.jaas.config"] = loginModules + "scram.ScramLoginModule required;"
		p[prefix+"oauthbearer.sasl.jaas.config"] = loginModules + "oauthbearer.OAuthBearerLoginModule required;"
		p[prefix+"oauthbearer.sasl.server.callback.handler.class"] = loginModules + "oauthbearer.OAuthBearerValidatorCallbackHandler"
	}
	p["listeners"] = strings.Join(listeners, ",")
	return p
}

// admitUsers stores the users' SCRAM credentials and ACLs, and waits until every broker has them.
func (c *securedCluster) admitUsers() {
	c.t.Helper()
	altered, err := c.admin.AlterUserSCRAMs(c.t.Context(), nil, []kadm.UpsertSCRAM{
		{User: "carol", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: passwordOf("carol")},
		{User: "dave", Mechanism: kadm.ScramSha512, Iterations: 8192, Password: passwordOf("dave")},
	})
	c.must(errors.Join(err, altered.Error()))
	for _, u := range users {
		created, err := c.admin.CreateACLs(c.t.Context(), kadm.NewACLs().Allow("User:"+u.name).Operations(kadm.OpRead, kadm.OpWrite).
			Topics(u.name).Groups(u.name).ResourcePatternType(kadm.ACLPatternPrefixed))
		c.must(err)
		for _, acl := range created {
			c.must(acl.Err)
		}
		c.granted += len(created)
	}
	c.awaitACLs(c.granted)
}

// awaitACLs waits until each broker has n.
func (c *securedCluster) awaitACLs(n int) {
	c.t.Helper()
	for id := 1; id <= c.Brokers; id++ {
		rig.Eventually(c.t, fmt.Sprintf("broker %d to have %d ACLs", id, n), func() error {
			return countACLs(c.t.Context(), c.super.Broker(id), n)
		})
	}
}

func countACLs(ctx context.Context, broker *kgo.Broker, want int) error {
	described, err := (&kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	n := 0
	for _, resource := range described.Resources {
		n += len(resource.ACLs)
	}
	if n != want {
		return fmt.Errorf("it has %d, and the error code %d", n, described.ErrorCode)
	}
	return nil
}
