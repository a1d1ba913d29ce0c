package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

// Dialer is the connecting end of TLS.
type Dialer struct{ stores }

// Client opens the stores of a client, or those with which a node dials a listener. log may be nil.
func Client(s config.Security, log hclog.Logger) (*Dialer, error) {
	opened, err := openStores(s, log)
	if err != nil {
		return nil, err
	}
	return &Dialer{opened}, nil
}

// Config is for one connection to host, which has no port. It reads the stores' files.
// A server that is not trusted fails the handshake with a *tls.CertificateVerificationError.
func (d *Dialer) Config(host string) *tls.Config {
	c, roots := d.config(), d.trust.current()
	c.ServerName, c.MaxVersion = host, d.settings.MaxDialVersion
	// Go's own check cannot leave out the host name, nor find it where Java does.
	c.InsecureSkipVerify = true
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if err := d.verify(state.PeerCertificates, roots, host); err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return d.checkSuite(state)
	}
	return c
}

// verify is given at least one certificate.
func (d *Dialer) verify(shown []*x509.Certificate, roots *x509.CertPool, host string) error {
	leaf, intermediates := shown[0], x509.NewCertPool()
	for _, c := range shown[1:] {
		intermediates.AddCert(c)
	}
	chains, err := leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates})
	if err != nil || d.settings.SkipHostName {
		return err
	}
	// Java takes the common name of a certificate without host names for one. An authority's
	// constraints on names have not been applied to that, so under any it does not count.
	isConstrained := func(c *x509.Certificate) bool { return len(c.PermittedDNSDomains)+len(c.ExcludedDNSDomains) > 0 }
	if len(leaf.DNSNames) == 0 && leaf.Subject.CommonName != "" && !slices.ContainsFunc(chains[0], isConstrained) {
		named := *leaf
		if named.DNSNames = []string{leaf.Subject.CommonName}; named.VerifyHostname(host) == nil {
			return nil
		}
	}
	return leaf.VerifyHostname(host)
}

// HTTPClient reaches an issuer of tokens with the given stores. It has no time limit of its own,
// keeps no connection open, and follows no redirect from https to http.
func HTTPClient(t config.TLS) (*http.Client, error) {
	d, err := Client(config.Security{TLS: t}, nil)
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{Config: d.Config(host)}).DialContext(ctx, network, address)
	}
	checkRedirect := func(next *http.Request, earlier []*http.Request) error {
		const most = 10
		if len(earlier) >= most || earlier[len(earlier)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("redirected too often, or from https to http: give the final URL")
		}
		return nil
	}
	return &http.Client{Transport: &http.Transport{DialTLSContext: dial, DisableKeepAlives: true}, CheckRedirect: checkRedirect}, nil
}
