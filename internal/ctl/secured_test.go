package ctl

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/internal/certs/certstest"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/daemon"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum"
	"github.com/kontiki-log/kontiki/server"
)

const shopPassword = "shop's #1 secret"

// securedExample is deploy/config/secure with one controller and one broker, in a test's directory and on its address.
type securedExample struct {
	*testing.T
	dir, host string
	ca        *certstest.CA
}

func newSecuredExample(t *testing.T) securedExample {
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	e := securedExample{t, t.TempDir(), host, certstest.NewCA("ca")}
	e.write("ca.pem", string(e.ca.TrustStore(config.PEM)))
	e.write("secrets.properties", "keystore.password="+certstest.Password+"\nshop="+shopPassword)
	e.write("shop.password", shopPassword)
	e.issue("node.p12", "nodes", "first")
	e.issue("operator.p12", "operators", "ann")
	local := strings.NewReplacer("/etc/kontiki", e.dir, "/var/lib/kontiki", e.dir, ",102@c2:9093,103@c3:9093", "",
		"c1:", host+":", "b1:", host+":", "://:", "://"+host+":", "localhost:", host+":", "factor=3", "factor=1",
		// Parallel tests cannot set the environment.
		"${env:KEYSTORE_PASSWORD}", "${env:"+e.path("secrets.properties")+":keystore.password}", "${env:KAFKA_PASSWORD}", "${env:"+e.path("secrets.properties")+":shop}",
		"EnvVarConfigProvider", "FileConfigProvider")
	for _, name := range []string{"controller-101", "broker-1", "admin", "client"} {
		text, err := os.ReadFile("../../deploy/config/secure/" + name + ".properties")
		if err != nil {
			t.Fatal(err)
		}
		e.write(name, local.Replace(string(text))+"offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\ngroup.initial.rebalance.delay.ms=0\n")
	}
	return e
}

func (e securedExample) path(name string) string { return filepath.Join(e.dir, name) }

func (e securedExample) write(name, text string) {
	if err := os.WriteFile(e.path(name), []byte(text), 0o600); err != nil {
		e.Fatal(err)
	}
}

// vary writes a file that is another with more lines.
func (e securedExample) vary(name, from, lines string) {
	text, err := os.ReadFile(e.path(from))
	if err != nil {
		e.Fatal(err)
	}
	e.write(name, string(text)+lines)
}

func (e securedExample) issue(file, unit, name string) {
	id := e.ca.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: name, OrganizationalUnit: []string{unit}}, IPAddresses: []net.IP{net.ParseIP(e.host)}})
	e.write(file, string(id.KeyStore(config.PKCS12)))
}

func (e securedExample) start(file string, role config.Role, clusterID string) {
	e.expect(0, "storage format -c DIR/"+file+" --cluster-id="+clusterID, "")
	cfg, err := config.Load(e.path(file), nil, role)
	if err != nil || len(cfg.Warnings) > 0 {
		e.Fatalf("%s: %v, %v", file, err, cfg)
	}
	var node daemon.Node
	if log := daemon.NewLogger(cfg, role, e.Output()); role == config.RoleController {
		node, err = quorum.Start(quorum.Options{Config: cfg, Logger: log})
	} else {
		node, err = server.Start(server.Options{Config: cfg, Logger: log})
	}
	if err != nil {
		e.Fatal(err)
	}
	e.Cleanup(func() {
		if err := node.Shutdown(e.Context()); err != nil {
			e.Error(err)
		}
	})
	select {
	case <-node.Ready():
	case <-node.Done():
		e.Fatal(node.Err())
	}
}

// run has such a long timeout that a command which waits for it fails the test.
func (e securedExample) run(line string) (status int, output string) {
	const patient = " --timeout 1h --command-config "
	line = strings.NewReplacer("ADMIN", "-b "+e.host+":9094"+patient+e.path("admin"), "SHOP", "-b "+e.host+":9092"+patient+e.path("client"),
		"HOST", e.host, "DIR", e.dir).Replace(line)
	var out strings.Builder
	status = Main(context.Background(), strings.Fields(line), strings.NewReader("hello\n"), &out, &out)
	if strings.Contains(out.String(), certstest.Password) || strings.Contains(out.String(), shopPassword) {
		e.Errorf("kctl %s shows a password:\n%s", line, &out)
	}
	return status, out.String()
}

func (e securedExample) expect(wantStatus int, line, pattern string) {
	e.Helper()
	if status, output := e.run(line); status != wantStatus || !regexp.MustCompile("(?m)"+pattern).MatchString(output) {
		e.Errorf("kctl %s: status %d, want %d and %q in:\n%s", line, status, wantStatus, pattern, output)
	}
}

func TestSecuredExample(t *testing.T) {
	t.Parallel()
	e, clusterID := newSecuredExample(t), metadata.NewUUID().String()
	e.start("controller-101", config.RoleController, clusterID)
	e.start("broker-1", config.RoleBroker, clusterID)
	e.expect(0, "topic create orders private ADMIN", "")
	e.expect(0, "user set shop --password-file DIR/shop.password ADMIN", "")
	e.expect(0, "acl add --principal User:shop --producer --consumer --topic orders --group shop ADMIN", "")
	for status := 1; status != 0 && pause(t.Context()); { // Until the broker has the user and the ACLs.
		status, _ = e.run("produce orders SHOP")
	}
	for name, check := range map[string]func(securedExample){
		"operators": checkOperators, "least rights": checkLeastRights, "failed connections": checkFailedConnections, "doctor": checkDoctor,
	} {
		t.Run(name, func(t *testing.T) { check(securedExample{t, e.dir, e.host, e.ca}) })
	}
	checkRenewal(e)
}

func checkOperators(e securedExample) {
	e.expect(0, "cluster health ADMIN", "^Controllers +1 of 1 up")
	e.expect(0, "node list ADMIN", "^101 ")
	e.expect(0, "quorum describe --status --bootstrap-controller HOST:9093 --command-config DIR/admin", "LeaderId: +101")
	e.expect(0, "metadata backup DIR/backup --from-node HOST:9094 --command-config DIR/admin", "")
	e.expect(0, "config get --broker 1 ADMIN", `^ssl.keystore.password +\S+ +\(hidden\)`)
	e.expect(0, "debug bundle DIR/bundle --cpu-profile 0s ADMIN", "lists 0 gaps")
	e.expect(0, "__complete topic describe ADMIN ord", "^orders$")

	// An operator who logs in to brokers with a password needs other settings for controllers.
	e.expect(0, "acl add --principal User:shop --cluster --operation describe ADMIN", "")
	for status := 1; status != 0 && pause(e.Context()); {
		status, _ = e.run("quorum describe --status SHOP")
	}
	e.expect(1, "node list SHOP", "cannot connect to a controller .* give --controller-config")
	e.expect(1, "cluster health SHOP", `(?s)0 of 1 answered, leader unknown.*turned kctl away.*Give --controller-config.*: 1 problem`)
	e.expect(0, "cluster health SHOP --controller-config DIR/admin", "^Controllers +1 of 1 up")
	e.expect(0, "node list SHOP --controller-config DIR/admin", "^101 ")
	e.expect(0, "cluster plan describe SHOP --controller-config DIR/admin", "There is no plan")
	e.expect(0, "acl remove --principal User:shop --cluster --operation describe --yes ADMIN", "")
	for status := 0; status == 0 && pause(e.Context()); {
		status, _ = e.run("quorum describe --status SHOP")
	}
}

func checkLeastRights(e securedExample) {
	e.expect(0, "consume orders --offset earliest --max-messages 1 SHOP", "^hello$")
	e.expect(0, "consume orders --group shop --offset earliest --max-messages 1 SHOP", "^hello$")
	for _, line := range []string{
		"produce private", "consume private", "consume orders --group other", "topic create new", "topic delete orders --yes", "topic trim orders --to-end --yes",
		"group describe other", "group reset-offsets other --topic orders --to-earliest --yes", "txn describe other", "config get --broker 1", "config set --topic orders retention.ms=1",
		"cluster health", "quorum describe --status", "node list", "disk list", "partition moves", "feature list", "acl list", "user list",
		"quota list", "topic alter orders --partitions 9", "group delete other --yes", "cluster rebalance", "cluster plan describe", "partition cancel --all",
	} {
		e.expect(1, line+" SHOP", "ask for the right|--controller-config")
	}
}

func checkFailedConnections(e securedExample) {
	e.write("strange.pem", string(certstest.NewCA("strange").TrustStore(config.PEM)))
	e.issue("guest.p12", "guests", "eve")
	const module = "sasl.jaas.config=org.apache.kafka.common.security."
	for i, test := range []struct{ port, from, lines, want string }{
		{"9092", "client", module + "scram.ScramLoginModule required username=shop password=wrong;", "cannot log in .* by SCRAM-SHA-512"},
		{"9092", "client", "sasl.mechanism=SCRAM-SHA-256", `it offers \["SCRAM-SHA-512"\]`},
		{"9092", "client", "ssl.truststore.location=" + e.path("strange.pem"), "unknown authority"},
		{"9092", "client", "security.protocol=SSL", "that listener's security.protocol"},
		{"9092", "client", "security.protocol=PLAINTEXT", "that listener's security.protocol"},
		{"9094", "client", "", "that listener's security.protocol"},
		{"9094", "admin", "ssl.keystore.location=" + e.path("guest.p12"), "valid credentials"},
		{"9094", "admin", "ssl.keystore.password=wrong", "^kctl: --command-config: .* password is wrong"},
		{"9094", "admin", "ssl.keystore.pasword=x", "did you mean ssl.keystore.password"},
	} {
		file := fmt.Sprint("wrong-", i)
		e.vary(file, test.from, test.lines)
		for _, command := range []string{"topic list", "node list", "cluster health", "quorum describe --status"} {
			e.expect(1, command+" --timeout 1h -b HOST:"+test.port+" --command-config DIR/"+file, test.want)
		}
	}
}

func checkDoctor(e securedExample) {
	e.expect(0, "doctor --timeout 1h -c DIR/broker-1 --override ssl.keystore.password="+certstest.Password,
		`(?s)certificate of listener CLIENTS is valid.*broker 1 is already running.*controller 101 of cluster`)
	e.expect(1, "doctor --timeout 1h -c DIR/broker-1 --override ssl.keystore.password=wrong", "^PROBLEM +listener INTERNAL: .*password is wrong")
	e.issue("outsider.p12", "guests", "eve")
	e.expect(1, "doctor --timeout 1h -c DIR/broker-1 --override ssl.keystore.location=DIR/outsider.p12", "does not admit this node")
}

func checkRenewal(e securedExample) {
	const restate = "config set --broker 1 ADMIN listener.name.clients.ssl.keystore.location="
	wantServed := func(name string) {
		e.Helper()
		conn, err := tls.Dial("tcp", e.host+":9092", &tls.Config{RootCAs: e.ca.Pool()})
		if err != nil {
			e.Fatal(err)
		}
		defer conn.Close()
		if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != name {
			e.Errorf("the broker shows the certificate %q, want %q", got, name)
		}
	}
	e.write("node.p12", "half")
	e.expect(1, restate+"DIR/node.p12", "cannot use the key store")
	wantServed("first")
	e.issue("node.p12", "nodes", "second")
	e.expect(0, restate+"DIR/node.p12 listener.name.clients.ssl.keystore.password="+certstest.Password, "")
	wantServed("second")
	e.expect(1, restate+"DIR/operator.p12", "write the new store over the old one")
	e.expect(1, "config set --cluster ADMIN ssl.keystore.password="+certstest.Password, "cannot be changed live")
	if _, kept := e.run("metadata log ADMIN"); strings.Contains(kept, "keystore") {
		e.Errorf("the metadata has a store's settings:\n%s", kept)
	}
}
