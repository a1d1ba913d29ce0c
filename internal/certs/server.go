package certs

import (
	"crypto/tls"
	"errors"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

// anonymous is the user of a connection without a certificate.
const anonymous = "ANONYMOUS"

// Listener is the accepting end of TLS.
type Listener struct {
	stores
	rules rules
}

// Server opens the stores of a listener that uses TLS. log may be nil.
func Server(s config.Security, log hclog.Logger) (*Listener, error) {
	if !s.TLS.KeyStore.IsSet() {
		return nil, ofListener(s, errors.New("it has no key store: set ssl.keystore.location"))
	}
	mapping, err := parseRules(s.TLS.PrincipalRules)
	if err != nil {
		return nil, ofListener(s, err)
	}
	opened, err := openStores(s, log)
	if err != nil {
		return nil, err
	}
	return &Listener{opened, mapping}, nil
}

// Config serves any number of connections. Each handshake reads the stores' files.
func (l *Listener) Config() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c := l.config()
		if c.ClientAuth = l.settings.ClientAuth; c.ClientAuth != tls.NoClientCert {
			c.ClientCAs = l.trust.current()
		}
		return c, nil
	}}
}

// Principal returns the user's name, without "User:", after a handshake: the subject of the client's
// certificate under ssl.principal.mapping.rules, or Anonymous. With an error the connection must be closed.
func (l *Listener) Principal(state tls.ConnectionState) (string, error) {
	if len(state.VerifiedChains) == 0 {
		return anonymous, nil
	}
	return l.rules.apply(subjectOf(state.VerifiedChains[0][0]))
}
