//go:build interop

package interop

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// A visit logs in, writes to a topic, and reads it back in a group of the same name. Its outcome is "ok" or an error's text.
type visit struct {
	user
	listener listener
	topic    string
	// impostor has the user's name, and not its secret.
	impostor bool
	// renewals is how often Java's clients must log in again before the visit ends.
	renewals int
}

const welcome = "ok"

func (v visit) password() string {
	if v.impostor {
		return "a-guess"
	}
	return passwordOf(v.name)
}

// keyStore is empty for a visit without a certificate.
func (v visit) keyStore() string {
	switch {
	case v.mechanism != byCertificate:
		return ""
	case v.impostor:
		return "impostor"
	}
	return v.name
}

// javaProperties returns the path of a file of them.
func (c *securedCluster) javaProperties(v visit) string {
	p := c.storeProperties(v.keyStore(), v.user == superUser || v.mechanism == "PLAIN")
	p["security.protocol"] = v.listener.protocol
	login := fmt.Sprintf("LoginModule required username=%q password=%q;", v.name, v.password())
	switch v.mechanism {
	case byCertificate:
	case "PLAIN":
		p["sasl.mechanism"], p["sasl.jaas.config"] = v.mechanism, loginModules+"plain.Plain"+login
	case "OAUTHBEARER":
		p["sasl.mechanism"], p["sasl.jaas.config"] = v.mechanism, loginModules+"oauthbearer.OAuthBearerLoginModule required;"
		p["sasl.login.callback.handler.class"] = loginModules + "oauthbearer.OAuthBearerLoginCallbackHandler"
		p["sasl.oauthbearer.token.endpoint.url"] = c.issuer.URL + "/token"
		p["sasl.oauthbearer.client.credentials.client.id"] = v.name
		p["sasl.oauthbearer.client.credentials.client.secret"] = v.password()
	default:
		p["sasl.mechanism"], p["sasl.jaas.config"] = v.mechanism, loginModules+"scram.Scram"+login
	}
	if v.topic != "" {
		maps.Copy(p, map[string]string{
			"bootstrap.servers": c.address(v.listener, 1), "group.id": v.topic, "auto.offset.reset": "earliest", "enable.auto.commit": "false",
			"buffer.memory": "1048576", "visit.renewals": fmt.Sprint(v.renewals),
		})
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(p)) {
		fmt.Fprintf(&text, "%s=%s\n", name, p[name])
	}
	return tempFile(c.t, text.String())
}

// visitByJava makes all the visits in one JVM, and returns their outcomes by topic.
func (c *securedCluster) visitByJava(visits []visit) map[string]string {
	c.t.Helper()
	args := []string{c.issuer.URL + "/token"}
	for _, v := range visits {
		args = append(args, c.javaProperties(v))
	}
	program := javaProgram(c.t, "Visitor", args...)
	stdout, stderr := c.run("", func(ctx context.Context) *exec.Cmd {
		cmd := exec.CommandContext(ctx, program.Path, program.Args[1:]...) // Unlike the program, it has a time limit.
		cmd.SysProcAttr = program.SysProcAttr
		return cmd
	})
	c.t.Logf("Java logged:\n%.20000s", stderr)
	outcomes := map[string]string{}
	for line := range strings.Lines(stdout) {
		topic, outcome, _ := strings.Cut(strings.TrimSpace(line), " ")
		outcomes[topic] = outcome
	}
	return outcomes
}

func (c *securedCluster) visitByLibrdkafka(program string, v visit) string {
	c.t.Helper()
	token, properties := "", []string{
		"bootstrap.servers=" + c.address(v.listener, 1), "security.protocol=" + v.listener.protocol, "ssl.ca.location=" + c.store("ca.pem"),
		"group.id=" + v.topic, "auto.offset.reset=earliest",
	}
	switch v.mechanism {
	case byCertificate:
		properties = append(properties, "ssl.keystore.location="+c.store(v.keyStore()+".p12"), "ssl.keystore.password="+storePassword)
	case "OAUTHBEARER":
		token, properties = c.issuer.token(v.name, v.password()), append(properties, "sasl.mechanism="+v.mechanism)
	default:
		properties = append(properties, "sasl.mechanism="+v.mechanism, "sasl.username="+v.name, "sasl.password="+v.password())
	}
	stdout, _ := c.run("", func(ctx context.Context) *exec.Cmd {
		return exec.CommandContext(ctx, program, append([]string{"visit", v.topic, token}, properties...)...)
	})
	return strings.TrimSpace(stdout)
}

func (c *securedCluster) franzOptions(v visit) (options []kgo.Opt) {
	c.t.Helper()
	if v.listener.protocol != "SASL_PLAINTEXT" {
		options = append(options, kgo.DialTLSConfig(c.franzTLS(v.keyStore())))
	}
	switch byPassword := (scram.Auth{User: v.name, Pass: v.password()}); v.mechanism {
	case "PLAIN":
		options = append(options, kgo.SASL(plain.Auth{User: v.name, Pass: v.password()}.AsMechanism()))
	case "SCRAM-SHA-256":
		options = append(options, kgo.SASL(byPassword.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		options = append(options, kgo.SASL(byPassword.AsSha512Mechanism()))
	case "OAUTHBEARER":
		options = append(options, kgo.SASL(oauth.Auth{Token: c.issuer.token(v.name, v.password())}.AsMechanism()))
	}
	return append(options, kgo.MetadataMinAge(50*time.Millisecond))
}

func (c *securedCluster) franzTLS(keyStore string) *tls.Config {
	c.t.Helper()
	authority, err := os.ReadFile(c.store("ca.pem"))
	c.must(err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if keyStore != "" {
		stored, err := os.ReadFile(c.store(keyStore + ".p12"))
		c.must(err)
		key, leaf, _, err := pkcs12.DecodeChain(stored, storePassword)
		c.must(err)
		// Go would keep back a certificate whose signer the broker has not asked for.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key}, nil
		}
	}
	return config
}

func (c *securedCluster) visitByFranz(v visit) string {
	c.t.Helper()
	client, err := kgo.NewClient(append(c.franzOptions(v), kgo.SeedBrokers(c.address(v.listener, 1)), kgo.ConsumerGroup(v.topic))...)
	c.must(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	// A producer would try a refused login again and again.
	if err := client.Ping(ctx); err != nil {
		return err.Error()
	}
	written := &kgo.Record{Topic: v.topic, Value: []byte("hello")}
	if err := client.ProduceSync(ctx, written).FirstErr(); err != nil {
		return err.Error()
	}
	client.AddConsumeTopics(v.topic)
	fetches := client.PollFetches(ctx)
	if err := errors.Join(fetches.Err(), client.CommitUncommittedOffsets(ctx)); err != nil {
		return err.Error()
	}
	if read := fetches.Records(); len(read) != 1 || string(read[0].Value) != string(written.Value) {
		return fmt.Sprintf("wrote one record and read %v", read)
	}
	return welcome
}
