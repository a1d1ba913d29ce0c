package devcluster

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/certs/certstest"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/metadata"
)

// The users of a secured cluster. The first two are super users, and the others have no ACLs.
const (
	NodeUser = "node"
	Admin    = "admin"
	Alice    = "alice"
	Bob      = "bob"
)

var users = []string{NodeUser, Admin, Alice, Bob}

// tokenLife outlasts any run.
const tokenLife = 30 * 24 * time.Hour

// Security has every listener of a Layout use one protocol, and turns the authorizer on. With
// PLAIN or SSL its settings also suit Apache Kafka. The methods that give a client's view accept
// a nil Security, which is plain text.
type Security struct {
	// CA has issued every certificate.
	CA *certstest.CA

	security  config.Security // only its Protocol
	mechanism string
	dir       string
	secret    string
	signer    certstest.Identity
	stores    map[string]map[string]string
	clients   map[string]*peer.Security
}

// NewSecurity is SASL_SSL with PLAIN. It writes its files in dir, with a certificate for the nodes at hosts.
func NewSecurity(dir string, hosts ...string) (*Security, error) {
	return NewSecurityBy(config.SASLSSL, config.Plain, dir, hosts...)
}

// NewSecurityBy is NewSecurity with any protocol but PLAINTEXT, and any mechanism. SSL has none: clients show certificates.
func NewSecurityBy(protocol, mechanism, dir string, hosts ...string) (*Security, error) {
	s := &Security{
		CA: certstest.NewCA("devcluster"), security: config.Security{Protocol: protocol}, mechanism: mechanism,
		dir: filepath.Join(dir, "security"), secret: rand.Text(), stores: map[string]map[string]string{}, clients: map[string]*peer.Security{},
	}
	s.signer = s.CA.Issue("tokens")
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.writeKeySet(); err != nil {
		return nil, err
	}
	for _, user := range users {
		if err := s.enrol(user, hosts); err != nil {
			return nil, fmt.Errorf("the files of user %s: %w", user, err)
		}
	}
	return s, nil
}

func (s *Security) writeKeySet() error {
	if s.mechanism != config.OAuthBearer {
		return nil
	}
	key, err := jwkset.NewJWKFromKey(s.signer.Key.Public(), jwkset.JWKOptions{})
	if err != nil {
		return err
	}
	text, err := json.Marshal(jwkset.JWKSMarshal{Keys: []jwkset.JWKMarshal{key.Marshal()}})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.dir, "jwks.json"), text, 0o600)
}

func (s *Security) enrol(user string, hosts []string) (err error) {
	var id certstest.Identity
	if user == NodeUser {
		id = s.CA.Issue(user, hosts...)
	} else if !s.security.UsesSASL() {
		id = s.CA.Issue(user)
	}
	if s.security.UsesTLS() {
		if s.stores[user], err = s.CA.WriteStores(s.dir, config.PEM, id); err != nil {
			return err
		}
	}
	if s.mechanism == config.OAuthBearer {
		claims := jwt.MapClaims{"sub": user, "iss": "devcluster", "aud": "kafka", "iat": time.Now().Unix(), "exp": time.Now().Add(tokenLife).Unix()}
		token, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(s.signer.Key)
		if err == nil {
			err = os.WriteFile(filepath.Join(s.dir, user+".jwt"), []byte(token), 0o600)
		}
		if err != nil {
			return err
		}
	}
	client, _, err := config.ParseClient(s.ClientProperties(user))
	if err != nil {
		return err
	}
	if s.clients[user], err = peer.NewSecurity(client); err != nil {
		return err
	}
	return os.WriteFile(s.ClientFile(user), encodeProperties(s.ClientProperties(user)), 0o600)
}

// Password is a user's for PLAIN and SCRAM.
func (s *Security) Password(user string) string { return user + "-" + s.secret }

// loginLine is a JAAS line without its semicolon.
func (s *Security) loginLine(user string) string {
	const module = "org.apache.kafka.common.security.%s required"
	login := fmt.Sprintf(` username="%s" password="%s"`, user, s.Password(user))
	switch s.mechanism {
	case config.Plain:
		return fmt.Sprintf(module, "plain.PlainLoginModule") + login
	case config.OAuthBearer:
		return fmt.Sprintf(module, "oauthbearer.OAuthBearerLoginModule")
	}
	return fmt.Sprintf(module, "scram.ScramLoginModule") + login
}

// ClientProperties are a user's settings, by Kafka's names. The map is the caller's.
func (s *Security) ClientProperties(user string) map[string]string {
	p := map[string]string{}
	if s == nil {
		return p
	}
	maps.Copy(p, s.stores[user])
	if p["security.protocol"] = s.security.Protocol; s.security.UsesSASL() {
		p["sasl.mechanism"], p["sasl.jaas.config"] = s.mechanism, s.loginLine(user)+";"
	}
	if s.mechanism == config.OAuthBearer {
		p["sasl.oauthbearer.token.endpoint.url"] = "file://" + filepath.Join(s.dir, user+".jwt")
	}
	return p
}

// ClientFile is the path of a file with ClientProperties. For plain text it is that of an empty file.
func (s *Security) ClientFile(user string) string {
	if s == nil {
		return os.DevNull
	}
	return filepath.Join(s.dir, user+".properties")
}

// Dialer connects as a user.
func (s *Security) Dialer(user string) peer.Dialer {
	if s == nil {
		return peer.Dialer{ClientID: user}
	}
	return peer.Dialer{ClientID: user, Security: s.clients[user]}
}

// ClientOptions make franz-go connect as a user.
func (s *Security) ClientOptions(user string) []kgo.Opt {
	return s.Dialer(user).Security.ClientOptions()
}

// NodeProperties are what a node needs to serve and dial the named listeners, but for listener.security.protocol.map and the authorizer.
func (s *Security) NodeProperties(listeners ...string) map[string]string {
	p := s.ClientProperties(NodeUser)
	for _, clientOnly := range []string{"security.protocol", "sasl.mechanism", "sasl.jaas.config"} {
		delete(p, clientOnly)
	}
	if !s.security.UsesSASL() {
		p["ssl.client.auth"], p["ssl.principal.mapping.rules"] = "required", "RULE:^CN=([^,]+)$/$1/"
		return p
	}
	p["sasl.enabled.mechanisms"], p["sasl.mechanism.inter.broker.protocol"], p["sasl.mechanism.controller.protocol"] = s.mechanism, s.mechanism, s.mechanism
	line := bytes.NewBufferString(s.loginLine(NodeUser))
	switch s.mechanism {
	case config.Plain:
		for _, user := range users {
			fmt.Fprintf(line, ` user_%s="%s"`, user, s.Password(user))
		}
	case config.OAuthBearer:
		p["sasl.oauthbearer.jwks.endpoint.url"] = "file://" + filepath.Join(s.dir, "jwks.json")
		p["sasl.oauthbearer.expected.issuer"], p["sasl.oauthbearer.expected.audience"] = "devcluster", "kafka"
	}
	for _, listener := range listeners {
		p[strings.ToLower("listener.name."+listener+"."+s.mechanism+".sasl.jaas.config")] = line.String() + ";"
	}
	return p
}

// secure adds to a node's properties.
func (s *Security) secure(p map[string]string) {
	if s == nil {
		return
	}
	maps.Copy(p, s.NodeProperties(securedListener, controllerListener))
	p["listener.security.protocol.map"] = fmt.Sprintf("%s:%[3]s,%[2]s:%[3]s", securedListener, controllerListener, s.security.Protocol)
	p["inter.broker.listener.name"] = securedListener
	p["authorizer.class.name"], p["super.users"] = config.StandardAuthorizer, "User:"+NodeUser+";User:"+Admin
}

// scramUsers are those that the cluster is formatted with.
func (s *Security) scramUsers() (all []metadata.SetScramCredential, err error) {
	if s == nil || metadata.ScramMechanismNamed(s.mechanism) == 0 {
		return nil, nil
	}
	for _, user := range users {
		set, err := accessapi.ParseScram(fmt.Sprintf("%s=[name=%s,password=%s]", s.mechanism, user, s.Password(user)), sasl.NewSalt())
		if err != nil {
			return nil, err
		}
		all = append(all, set)
	}
	return all, nil
}
