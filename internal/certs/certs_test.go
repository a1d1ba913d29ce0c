package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/certs/certstest"
	"github.com/kontiki-log/kontiki/internal/config"
)

var storeTypes = []string{config.PEM, config.PKCS12, config.JKS}

// settings trusts ca and has id's key, with more settings as name=value.
func settings(t *testing.T, ca *certstest.CA, storeType string, id certstest.Identity, more ...string) config.Security {
	t.Helper()
	stores, err := ca.WriteStores(t.TempDir(), storeType, id)
	if err != nil {
		t.Fatal(err)
	}
	given := map[string]string{"security.protocol": config.SSL}
	maps.Copy(given, stores)
	for _, line := range more {
		name, value, _ := strings.Cut(line, "=")
		given[name] = value
	}
	s, _, err := config.ParseClient(given)
	if err != nil {
		t.Fatal(err)
	}
	s.TLS.ClientAuth = tls.RequireAndVerifyClientCert
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func overwrite(t *testing.T, s config.Store, data []byte) {
	t.Helper()
	if err := os.WriteFile(s.Location, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// connect returns the server's common name and the client's principal, or what either end objects to.
func connect(t *testing.T, l *Listener, d *Dialer, host string) string {
	t.Helper()
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	defer socket.Close()
	client := tls.Client(must(net.Dial("tcp", socket.Addr().String())), d.Config(host))
	server := tls.Server(must(socket.Accept()), l.Config())
	defer client.Close()
	defer server.Close()
	dialled := make(chan error, 1)
	go func() { dialled <- client.Handshake() }()
	if err := errors.Join(server.Handshake(), <-dialled); err != nil {
		return err.Error()
	}
	principal, err := l.Principal(server.ConnectionState())
	if err != nil {
		return err.Error()
	}
	return client.ConnectionState().PeerCertificates[0].Subject.CommonName + " serves " + principal
}

func want(t *testing.T, what string, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Errorf("%s: got %v, want %q", what, got, part)
	}
}

func TestWhoIsAdmitted(t *testing.T) {
	ca, other := certstest.NewCA("ca"), certstest.NewCA("ca")
	broker, ann := ca.Intermediate("middle").Issue("b1", "b1.example", "10.0.0.1"), ca.Issue("ann")
	constrained := &certstest.CA{Identity: ca.Sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "team"}, IsCA: true, BasicConstraintsValid: true, PermittedDNSDomains: []string{"team.example"},
	})}
	expired := ca.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: "old"}, NotBefore: time.Unix(1, 0), NotAfter: time.Unix(2, 0)})
	const anyHost = "ssl.endpoint.identification.algorithm="
	for name, test := range map[string]struct {
		server, client      certstest.Identity
		host, setting, want string
	}{
		"by name":                  {broker, ann, "b1.example", "", "b1 serves CN=ann"},
		"by address":               {broker, ann, "10.0.0.1", "", "b1 serves CN=ann"},
		"another host":             {broker, ann, "b2.example", "", "not b2.example"},
		"any host":                 {broker, ann, "b2.example", anyHost, "b1 serves CN=ann"},
		"any host, but a stranger": {other.Issue("b1", "b1"), ann, "b1", anyHost, "unknown authority"},
		"common name alone":        {ca.Issue("b1"), ann, "b1", "", "b1 serves CN=ann"},
		"another common name":      {ca.Issue("b1"), ann, "b2", "", "failed to verify"},
		"common name beside names": {broker, ann, "b1", "", "not b1"},
		"constrained common name":  {constrained.Issue("b1"), ann, "b1", "", "failed to verify"},
		"expired server":           {expired, ann, "old", "", "expired"},
		"expired client":           {broker, expired, "b1.example", "", "expired"},
		"stranger as client":       {broker, other.Issue("ann"), "b1.example", "", "unknown authority"},
		"no certificate":           {broker, certstest.Identity{}, "b1.example", "", "didn't provide a certificate"},
		"no version in common":     {broker, ann, "b1.example", "ssl.enabled.protocols=TLSv1.2", "unsupported versions"},
	} {
		l := must(Server(settings(t, ca, config.PEM, test.server, "ssl.enabled.protocols=TLSv1.3"), nil))
		want(t, name, connect(t, l, must(Client(settings(t, ca, config.PEM, test.client, test.setting), nil)), test.host), test.want)
	}
	s := settings(t, ca, config.PEM, broker)
	s.TLS.ClientAuth = tls.VerifyClientCertIfGiven
	nobody := must(Client(settings(t, ca, config.PEM, certstest.Identity{}), nil))
	want(t, "requested", connect(t, must(Server(s, nil)), nobody, "b1.example"), "b1 serves ANONYMOUS")
	s.TLS.CipherSuites = []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256}
	want(t, "a suite of TLS 1.3", connect(t, must(Server(s, nil)), nobody, "b1.example"), "not in ssl.cipher.suites")
}

func TestNewConnectionsFollowTheFiles(t *testing.T) {
	for _, storeType := range storeTypes {
		old, next := certstest.NewCA("old"), certstest.NewCA("next")
		server, client := settings(t, old, storeType, old.Intermediate("middle").Issue("first", "b1")), settings(t, old, storeType, old.Issue("ann"))
		var log bytes.Buffer
		l, d := must(Server(server, hclog.New(&hclog.LoggerOptions{Output: &log}))), must(Client(client, nil))
		step := func(what, outcome string) { t.Helper(); want(t, storeType+", "+what, connect(t, l, d, "b1"), outcome) }
		step("at first", "first serves CN=ann")

		renewed := next.Issue("second", "b1").KeyStore(storeType)
		expired := old.Sign(&x509.Certificate{NotBefore: time.Unix(1, 0), NotAfter: time.Unix(2, 0)}).KeyStore(storeType)
		for _, bad := range [][]byte{renewed[:len(renewed)-40], nil, expired} {
			overwrite(t, server.TLS.KeyStore, bad)
			step("a bad file", "first serves CN=ann")
			step("the same again", "first serves CN=ann")
		}
		if count := strings.Count(log.String(), "the old one stays in use"); count != 3 {
			t.Errorf("%s: three bad files were logged %d times:\n%s", storeType, count, &log)
		}

		overwrite(t, server.TLS.KeyStore, renewed)
		step("a new authority", "unknown authority")
		overwrite(t, client.TLS.TrustStore, old.TrustStore(storeType, next))
		step("once that is trusted", "second serves CN=ann")
		overwrite(t, server.TLS.TrustStore, next.TrustStore(storeType))
		step("trust withdrawn", "didn't provide a certificate")
		overwrite(t, client.TLS.KeyStore, next.Issue("bob").KeyStore(storeType))
		step("a new client certificate", "second serves CN=bob")
	}
}

func TestARenewalWaitsForItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := certstest.NewCA("ca")
		s := settings(t, ca, config.PEM, ca.Issue("first"))
		l := must(Server(s, nil))
		renewed := ca.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: "second"}, NotBefore: time.Now().Add(time.Hour), NotAfter: time.Now().AddDate(1, 0, 0)})
		overwrite(t, s.TLS.KeyStore, renewed.KeyStore(config.PEM))
		_, err := Check(s)
		want(t, "the check", err, "not valid until")
		for _, served := range []string{"first", "first", "second", "second"} {
			want(t, time.Now().String(), l.keys.current()[0].Leaf.Subject.CommonName, served)
			time.Sleep(30 * time.Minute)
		}
	})
}

func TestNamesCanBeKeptFromChanging(t *testing.T) {
	ca := certstest.NewCA("ca")
	s := settings(t, ca, config.PEM, ca.Issue("b1", "a", "b"), "ssl.allow.dn.changes=false", "ssl.allow.san.changes=false")
	l := must(Server(s, nil))
	for i, id := range []certstest.Identity{ca.Issue("b2", "a", "b"), ca.Issue("b1", "a"), ca.Issue("b1", "a", "b", "c")} {
		overwrite(t, s.TLS.KeyStore, id.KeyStore(config.PEM))
		if taken := l.keys.current()[0].Leaf.Equal(id.Chain[0]); taken != (i == 2) {
			t.Errorf("certificate %d: taken is %v", i, taken)
		}
	}
}

func TestHTTPClientUsesTheStoresAndStaysEncrypted(t *testing.T) {
	ca := certstest.NewCA("ca")
	issuer := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" {
			http.Redirect(w, r, "http://"+r.Host, http.StatusFound)
		}
		must(io.WriteString(w, "keys"))
	}))
	issuer.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Issue("issuer", "127.0.0.1").TLS()}}
	issuer.StartTLS()
	defer issuer.Close()
	get := func(trusted *certstest.CA, path string) string {
		resp, err := must(HTTPClient(settings(t, trusted, config.JKS, certstest.Identity{}).TLS)).Get(issuer.URL + path)
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		return string(must(io.ReadAll(resp.Body)))
	}
	want(t, "trusted", get(ca, "/"), "keys")
	want(t, "redirected", get(ca, "/down"), "from https to http")
	want(t, "not trusted", get(certstest.NewCA("other"), "/"), "unknown authority")
}
