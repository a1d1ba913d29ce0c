//go:build interop

package interop

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// refusals are patterns for what a client says of a wrong certificate, password or token, and of a topic that is another's.
type refusals struct{ certificate, password, token, topic string }

// The subtests share a cluster, since its stores take ten runs of keytool.
func TestSecuredCluster(t *testing.T) {
	c := startSecured(t)
	t.Run("franz-go", func(t *testing.T) {
		c := c.in(t)
		// The broker's alert may be overtaken by its closing of the socket.
		refused := refusals{"tls: |reset|broken pipe", "SASL_AUTHENTICATION_FAILED", "oauth|SASL_AUTHENTICATION_FAILED", "TOPIC_AUTHORIZATION_FAILED"}
		c.wantOutcomes(c.plan("franz"), c.visitByFranz, refused)
	})
	t.Run("librdkafka", func(t *testing.T) {
		c, program := c.in(t), librdkafkaProgram(t)
		refused := refusals{" alert ", "SASL authentication error", "SASL authentication error", "Topic authorization failed"}
		c.wantOutcomes(c.plan("rdkafka"), func(v visit) string { return c.visitByLibrdkafka(program, v) }, refused)
	})
	t.Run("Java", func(t *testing.T) {
		c := c.in(t)
		visits := c.plan("java")
		for _, u := range users[1:] {
			visits = append(visits, c.prepared(visit{user: u, listener: briefListener, topic: u.name + "-renewing", renewals: 2}))
		}
		outcomes := c.visitByJava(visits)
		refused := refusals{"SslAuthenticationException", "SaslAuthenticationException", "SaslAuthenticationException.*invalid_token", "TopicAuthorizationException"}
		c.wantOutcomes(visits, func(v visit) string { return outcomes[v.topic] }, refused)
	})
	t.Run("kctl with Java's properties", func(t *testing.T) {
		c := c.in(t)
		for _, u := range users {
			v := c.prepared(visit{user: u, listener: u.listener(), topic: u.name + "-kctl"})
			rig.Eventually(t, "kctl to list "+v.topic, func() error {
				result := rig.Run(t, "kctl", "topic", "list", "--bootstrap-server", c.address(v.listener, 1), "--command-config", c.javaProperties(visit{user: u, listener: v.listener}))
				if result.ExitCode != 0 {
					t.Fatalf("%v: %s", u, result.Stderr)
				}
				for _, other := range users {
					if other != u && strings.Contains(result.Stdout, other.name) {
						t.Fatalf("%v is shown topics of %v:\n%s", u, other, result.Stdout)
					}
				}
				if !strings.Contains(result.Stdout, v.topic) {
					return errors.New(result.Stdout)
				}
				return nil
			})
		}
	})
	t.Run("Kafka's tools", func(t *testing.T) { c.in(t).manageByKafkasTools() })
}

func (u user) listener() listener {
	if u.mechanism == byCertificate {
		return sslListener
	}
	return saslListener
}

// plan has each user visit, be impersonated, and try a topic that it has no right to.
func (c *securedCluster) plan(client string) (visits []visit) {
	for _, u := range users {
		visits = append(visits,
			c.prepared(visit{user: u, listener: u.listener(), topic: u.name + "-" + client}),
			c.prepared(visit{user: u, listener: u.listener(), topic: u.name + "-impostor-" + client, impostor: true}),
			c.prepared(visit{user: u, listener: u.listener(), topic: "not-for-" + u.name + "-" + client}))
	}
	return visits
}

func (c *securedCluster) prepared(v visit) visit {
	c.t.Helper()
	_, err := c.admin.CreateTopic(c.t.Context(), 1, 3, nil, v.topic)
	c.must(err)
	return v
}

func (c *securedCluster) wantOutcomes(visits []visit, outcome func(visit) string, refused refusals) {
	c.t.Helper()
	var untouched []string
	for _, v := range visits {
		want := "^" + welcome + "$"
		switch {
		case v.impostor && v.mechanism == byCertificate:
			want = refused.certificate
		case v.impostor && v.mechanism == "OAUTHBEARER":
			want = refused.token
		case v.impostor:
			want = refused.password
		case !strings.HasPrefix(v.topic, v.name):
			want = refused.topic
		}
		got := outcome(v)
		if !regexp.MustCompile(want).MatchString(got) {
			c.t.Errorf("%v at %s: got %q, want %q", v.user, v.topic, got, want)
		}
		if got != welcome {
			untouched = append(untouched, v.topic)
		}
	}
	ends, err := c.admin.ListEndOffsets(c.t.Context(), untouched...)
	c.must(errors.Join(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset != 0 {
			c.t.Errorf("a visit that failed has written to %s", end.Topic)
		}
	})
}

// manageByKafkasTools takes a user from its creation to its removal.
func (c *securedCluster) manageByKafkasTools() {
	login := " --command-config " + c.javaProperties(visit{user: superUser, listener: sslListener})
	configs := func(line string) string { return c.kafka("kafka-configs --user frank "+line+login, "") }
	acls := func(line string) string { return c.kafka("kafka-acls "+line+login, "") }
	const completed, rights = "Completed updating config for user frank.\n", "--allow-principal User:frank --producer --consumer --topic ledger --group ledger"
	frank := c.prepared(visit{user: user{"frank", "SCRAM-SHA-512"}, listener: saslListener, topic: "ledger"})

	c.wantEqual(configs("--alter --add-config SCRAM-SHA-512=[iterations=5000,password="+frank.password()+"]"), completed)
	c.wantEqual(configs("--alter --add-config producer_byte_rate=1048576,request_percentage=50"), completed)
	acls("--add " + rights)
	c.awaitACLs(c.granted + 5)
	c.wantEqual(c.visitByFranz(frank), welcome)

	described := configs("--describe")
	c.wantMatches(described, 1, `^SCRAM credential configs for user-principal 'frank' are SCRAM-SHA-512=iterations=5000$`)
	c.wantMatches(described, 1, `^Quota configs for user-principal 'frank' are .*\bproducer_byte_rate=1048576\.0\b`)
	c.wantMatches(described, 1, `^Quota configs for user-principal 'frank' are .*\brequest_percentage=50\.0\b`)
	listed := acls("--list --principal User:frank")
	c.wantMatches(listed, 1, `ResourcePattern\(resourceType=TOPIC, name=ledger, patternType=LITERAL\)`)
	c.wantMatches(listed, 1, `ResourcePattern\(resourceType=GROUP, name=ledger, patternType=LITERAL\)`)
	c.wantMatches(listed, 5, `\(principal=User:frank, host=\*, operation=(READ|WRITE|DESCRIBE|CREATE), permissionType=ALLOW\)`)

	acls("--remove --force " + rights)
	c.awaitACLs(c.granted)
	c.wantMatches(c.visitByFranz(frank), 1, "TOPIC_AUTHORIZATION_FAILED")
	c.wantEqual(configs("--alter --delete-config SCRAM-SHA-512"), completed)
	rig.Eventually(c.t, "frank to be refused", func() error {
		if outcome := c.visitByFranz(frank); !strings.Contains(outcome, "SASL_AUTHENTICATION_FAILED") {
			return errors.New(outcome)
		}
		return nil
	})
}
