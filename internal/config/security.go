package config

import (
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"strings"
	"time"
)

// The security protocols.
const (
	Plaintext     = "PLAINTEXT"
	SSL           = "SSL"
	SASLPlaintext = "SASL_PLAINTEXT"
	SASLSSL       = "SASL_SSL"
)

// The SASL mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"

	kerberos = "GSSAPI"
)

// The types of key store and trust store.
const (
	JKS    = "JKS"
	PKCS12 = "PKCS12"
	PEM    = "PEM"
)

// Hidden stands where a secret would be shown.
const Hidden = "[hidden]"

// Secret is a text that prints and marshals as Hidden. string(s) is the text itself.
type Secret string

// Format implements fmt.Formatter.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, Hidden) }

// MarshalText implements encoding.TextMarshaler.
func (Secret) MarshalText() ([]byte, error) { return []byte(Hidden), nil }

// Security is how one listener is served and dialled, or how a client connects. The zero
// value is plain text with no login. Its slices and maps are shared and must not be changed.
type Security struct {
	Listener string // In upper case; empty for a client.
	Protocol string

	// TLS is set if UsesTLS.
	TLS TLS
	// Mechanisms are those that the listener accepts, if UsesSASL and the node's file binds it.
	Mechanisms []Mechanism
	// Login is set if UsesSASL, for a client and for the listeners that nodes dial. For a
	// controller listener after the first it is set only if the file has a login for it.
	Login Login

	// LoginTimeout is the time from accepting a connection to the end of its handshake and login.
	LoginTimeout time.Duration
	// FailedLoginDelay is how long the reply to a failed login, and the closing, are held back.
	FailedLoginDelay time.Duration
	// MaxLoginBytes is the size of the largest request before a login.
	MaxLoginBytes int

	// MaxConnections and MaxConnectionRate (a second) are the listener's own limits, which apply
	// beside the node's, or math.MaxInt32. They are live: read them under WithDynamic.
	MaxConnections, MaxConnectionRate int
}

// UsesTLS reports whether connections are encrypted.
func (s Security) UsesTLS() bool { return s.Protocol == SSL || s.Protocol == SASLSSL }

// UsesSASL reports whether connections start with a login.
func (s Security) UsesSASL() bool { return s.Protocol == SASLPlaintext || s.Protocol == SASLSSL }

// TLS is the ssl.* settings. Package certs turns them into a tls.Config.
type TLS struct {
	// KeyStore may be unset on the side that dials. Without a TrustStore the system's authorities count.
	KeyStore, TrustStore Store
	KeyPassword          Secret

	MinVersion, MaxVersion uint16
	MaxDialVersion         uint16
	// CipherSuites is nil for Go's choice. It includes those of TLS 1.3.
	CipherSuites []uint16

	ClientAuth     tls.ClientAuthType
	SkipHostName   bool
	PrincipalRules string
	// KeepSubject and KeepAltNames refuse a new certificate that changes its subject or loses a name.
	KeepSubject, KeepAltNames bool
}

// Store is a key store or a trust store: a file, or PEM text.
type Store struct {
	Type, Location    string
	Password          Secret
	Key, Certificates Secret
}

// IsSet reports whether there is a store.
func (s Store) IsSet() bool { return s.Location != "" || s.Certificates != "" }

// Mechanism is a way to log in that a listener accepts.
type Mechanism struct {
	Name string
	// MaxReauth is the longest that a login lasts, or zero for no limit.
	MaxReauth time.Duration
	// Users holds the password of each user of PLAIN.
	Users map[string]Secret
	// Tokens is for OAUTHBEARER.
	Tokens TokenCheck
}

// TokenCheck is how a listener validates a JWT.
type TokenCheck struct {
	JWKSURL     string // http, https or file.
	JWKSRefresh time.Duration
	// A token must have one of the Audiences, and the Issuer. Either is empty if any will do.
	Audiences                []string
	Issuer                   string
	ClockSkew                time.Duration
	SubjectClaim, ScopeClaim string
	// TLS is for an https URL, from the ssl.* options of the JAAS line: give it to certs.HTTPClient.
	TLS TLS
}

// Login is what a node or a client logs in with.
type Login struct {
	Mechanism string
	// User and Password are for PLAIN and SCRAM.
	User     string
	Password Secret
	// Token is for OAUTHBEARER.
	Token TokenSource
}

// TokenSource is where a JWT comes from.
type TokenSource struct {
	// URL is an http or https endpoint that takes client credentials, or a file: URL of the token itself.
	URL          string
	ClientID     string
	ClientSecret Secret
	Scope        string
	// Extensions go to the server beside the token (KIP-342).
	Extensions map[string]string
	// Timeout bounds one request to the endpoint.
	Timeout time.Duration
	// TLS is for an https URL, from the ssl.* options of the JAAS line: give it to certs.HTTPClient.
	TLS TLS
}

// Security returns the settings of a listener that the file binds, or of one of ControllerListeners.
func (c *Config) Security(listener string) Security {
	s := c.security[strings.ToUpper(listener)]
	own := func(limit Setting[int]) int {
		if text, ok := c.givenAs(prefixOf(listener) + limit.Name); ok {
			return int(number(text))
		}
		return math.MaxInt32
	}
	s.MaxConnections, s.MaxConnectionRate = own(MaxConnections), own(MaxConnectionCreationRate)
	return s
}

// HasAuthorizer reports whether ACLs are enforced.
func (c *Config) HasAuthorizer() bool { return authorizerClass.Get(c) != "" }
