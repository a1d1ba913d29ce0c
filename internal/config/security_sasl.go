package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	supportedMechanisms = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"
	defaultLoginTimeout = 5 * time.Second
)

var errURLWithLogin = errors.New("a URL is shown in logs, so it must hold no user or password; remove them")

func errKerberos(name string) error {
	return fmt.Errorf("%s asks for GSSAPI, which is its default, but Kontiki does not support Kerberos: set it to %s", name, supportedMechanisms)
}

func (v view) of(mechanism string) view {
	v.mechanism = mechanism
	return v
}

// readJAAS returns the line of the view's mechanism, which has no options if there is none.
func (v view) readJAAS() (jaas, error) {
	name, text := v.find(saslJAASConfig.declaration)
	line, _ := parseJAAS(text) // Its declaration has checked it.
	if want := moduleOf(v.mechanism); text != "" && line.module != want {
		if name != v.nameFor(saslJAASConfig.Name) {
			return jaas{}, nil // A line without the mechanism's prefix is for the mechanisms of its module.
		}
		return jaas{}, fmt.Errorf("%s has the login module of another mechanism than %s: use %s", name, v.mechanism, want)
	}
	switch {
	case len(line.withPrefix("unsecured")) > 0:
		return jaas{}, fmt.Errorf("%s has options for unsecured tokens, which anyone can forge and Kontiki does not support: remove them, and use an issuer that signs its tokens", name)
	case strings.EqualFold(line.options["tokenauth"], "true"):
		return jaas{}, fmt.Errorf("%s asks for a delegation token, which Kontiki does not support: remove tokenauth, and give a user's name and password", name)
	}
	for option := range line.options {
		if !isOptionOf(line.module, option) {
			return jaas{}, fmt.Errorf("%s has an option that its login module does not know: use only %s", name, strings.Join(moduleOptions[line.module], ", "))
		}
	}
	return line, nil
}

// moduleOptions has * for the rest of a name. Kafka's guides put serviceName and user_NAME where they have no effect.
var moduleOptions = map[string][]string{
	plainModule: {"username", "password", "user_*", "serviceName"},
	scramModule: {"username", "password", "user_*", "serviceName", "tokenauth"},
	oauthModule: {"clientId", "clientSecret", "scope", "extension_*", "ssl.*"},
}

func isOptionOf(module, option string) bool {
	return slices.ContainsFunc(moduleOptions[module], func(known string) bool {
		start, isOpen := strings.CutSuffix(known, "*")
		return option == known || isOpen && strings.HasPrefix(option, start)
	})
}

func (v view) readMechanisms() (accepted []Mechanism, err error) {
	names := saslEnabledMechanisms.in(v)
	switch {
	case slices.Contains(names, kerberos):
		return nil, errKerberos(saslEnabledMechanisms.nameIn(v))
	case len(names) == 0:
		return nil, fmt.Errorf("%s is empty, so nobody could log in to listener %s: set it to %s", saslEnabledMechanisms.nameIn(v), v.listener, supportedMechanisms)
	}
	for _, name := range names {
		m, err := v.of(name).readMechanism()
		if err != nil {
			return nil, err
		}
		accepted = append(accepted, m)
	}
	return accepted, nil
}

func (v view) readMechanism() (Mechanism, error) {
	m := Mechanism{Name: v.mechanism, MaxReauth: connectionsMaxReauth.in(v)}
	line, err := v.readJAAS()
	if err != nil {
		return m, err
	}
	name, handler := v.find(saslServerHandler.declaration)
	if own := map[string]string{Plain: plainValidator, OAuthBearer: tokenValidator}[m.Name]; handler != "" && handler != own && name == v.nameFor(saslServerHandler.Name) {
		return m, fmt.Errorf("%s is the handler of another mechanism than %s: remove it", name, m.Name)
	}
	switch m.Name {
	case Plain:
		if line.module == "" {
			return m, fmt.Errorf(`listener %s accepts PLAIN but has no users, and Kontiki reads no JAAS file: set %s=%s required user_NAME="PASSWORD";`,
				v.listener, v.nameFor(saslJAASConfig.Name), plainModule)
		}
		m.Users = map[string]Secret{}
		for user, password := range line.withPrefix("user_") {
			m.Users[user] = Secret(password)
		}
	case OAuthBearer:
		m.Tokens, err = v.readTokenCheck(line)
	}
	return m, err
}

func (v view) readTokenCheck(line jaas) (check TokenCheck, err error) {
	check = TokenCheck{
		JWKSURL: oauthJWKSURL.in(v), JWKSRefresh: oauthJWKSRefresh.in(v), Audiences: oauthAudience.in(v), Issuer: oauthIssuer.in(v),
		ClockSkew: oauthClockSkew.in(v), SubjectClaim: oauthSubjectClaim.in(v), ScopeClaim: oauthScopeClaim.in(v),
	}
	const unverified = "listener %s would accept tokens %s: set %s, or %s=true"
	switch {
	case check.JWKSURL == "":
		return check, fmt.Errorf("listener %s accepts OAUTHBEARER but has no keys to check tokens with, and Kontiki takes no unsecured ones: set %s", v.listener, oauthJWKSURL.Name)
	case len(check.Audiences) == 0 && !oauthAnyAudience.in(v):
		return check, fmt.Errorf(unverified, v.listener, "that were meant for other services", oauthAudience.Name, oauthAnyAudience.Name)
	case check.Issuer == "" && !oauthAnyIssuer.in(v):
		return check, fmt.Errorf(unverified, v.listener, "of any issuer that shares the keys", oauthIssuer.Name, oauthAnyIssuer.Name)
	}
	check.TLS, err = v.readEndpointTLS(line)
	return check, err
}

// readEndpointTLS reads the ssl.* options of a JAAS line, which is where Kafka takes those for the issuer from.
func (v view) readEndpointTLS(line jaas) (TLS, error) {
	given := map[string]string{"security.protocol": SSL}
	for rest, value := range line.withPrefix("ssl.") {
		given["ssl."+rest] = value
	}
	s, _, err := ParseClient(given)
	if err != nil { // Its text could repeat a part of the line.
		delete(given, "security.protocol")
		known := slices.DeleteFunc(slices.Sorted(maps.Keys(given)), func(name string) bool { return nodeSettings[name] == nil })
		return TLS{}, fmt.Errorf("the ssl.* options of %s are not valid: give them the names and values that they have in a client's file (those recognised are %q)", saslJAASConfig.nameIn(v), known)
	}
	return s.TLS, nil
}

// readLogin reads what is dialled with. The mechanism came from the setting called source.
func (v view) readLogin(mechanism, source string) (Login, error) {
	if mechanism == kerberos {
		return Login{}, errKerberos(source)
	}
	v = v.of(mechanism)
	line, err := v.readJAAS()
	if err != nil {
		return Login{}, err
	}
	login := Login{Mechanism: mechanism, User: line.options["username"], Password: Secret(line.options["password"])}
	switch {
	case mechanism == OAuthBearer:
		login.Token, err = v.readTokenSource(line)
	case login.User == "" || login.Password == "":
		err = fmt.Errorf(`%s is %s, but there is no user and password to log in with, and Kontiki reads no JAAS file: set %s=%s required username="NAME" password="PASSWORD";`,
			source, mechanism, v.nameFor(saslJAASConfig.Name), moduleOf(mechanism))
	}
	return login, err
}

func (v view) readTokenSource(line jaas) (source TokenSource, err error) {
	source = TokenSource{
		URL:          oauthTokenURL.in(v),
		ClientID:     cmp.Or(oauthClientID.in(v), line.options["clientId"]),
		ClientSecret: cmp.Or(oauthClientSecret.in(v), Secret(line.options["clientSecret"])),
		Scope:        cmp.Or(oauthScope.in(v), line.options["scope"]),
		Extensions:   line.withPrefix("extension_"),
		Timeout:      cmp.Or(loginConnectTimeout.in(v), defaultLoginTimeout) + cmp.Or(loginReadTimeout.in(v), defaultLoginTimeout),
	}
	switch {
	case source.URL == "":
		return source, fmt.Errorf("logging in by OAUTHBEARER needs a token, and Kontiki makes no unsecured ones: set %s", oauthTokenURL.Name)
	case !strings.HasPrefix(strings.ToLower(source.URL), "file:") && (source.ClientID == "" || source.ClientSecret == ""):
		return source, fmt.Errorf("%s needs client credentials: set %s and %s", oauthTokenURL.nameIn(v), oauthClientID.Name, oauthClientSecret.Name)
	}
	source.TLS, err = v.readEndpointTLS(line)
	return source, err
}
