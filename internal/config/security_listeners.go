package config

import (
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// readSecurity resolves the settings of each listener that the file binds or dials.
func (n network) readSecurity() error {
	protocols, err := n.protocols()
	if err != nil {
		return err
	}
	if err := n.checkPrefixes(protocols); err != nil {
		return err
	}
	inUse := slices.Clone(n.ControllerListeners)
	for _, e := range n.bound {
		inUse = append(inUse, e.name)
	}
	n.security = map[string]Security{}
	for _, name := range inUse {
		if protocols[name] == "" {
			return fmt.Errorf("listener %s has no security protocol: add %[1]s:PLAINTEXT to listener.security.protocol.map, or SSL, SASL_PLAINTEXT or SASL_SSL in the place of PLAINTEXT", name)
		}
		if n.security[name], err = n.securityOf(name, protocols[name]); err != nil {
			return err
		}
	}
	n.warnOfRights()
	return n.checkInterBrokerProtocol()
}

// warnOfRights points out settings that protect less than they seem to.
func (n network) warnOfRights() {
	const ignored = "%s has no effect, and every client may do everything: set authorizer.class.name=" + StandardAuthorizer
	switch {
	case n.HasAuthorizer() && AllowEveryoneIfNoACLFound.Get(n.Config):
		n.warnf("with %s=true every user has ClusterAction and Alter, and so can do everything, unless the cluster resource has an ACL: give it one", AllowEveryoneIfNoACLFound.Name)
	case n.HasAuthorizer():
	case len(SuperUsers.Get(n.Config)) > 0:
		n.warnf(ignored, SuperUsers.Name)
	case AllowEveryoneIfNoACLFound.IsSet(n.Config):
		n.warnf(ignored, AllowEveryoneIfNoACLFound.Name)
	}
}

// checkPrefixes refuses the settings of a listener that does not exist: the one that was meant would go without them.
func (n network) checkPrefixes(protocols map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(n.static)) {
		p := splitPrefix(name)
		listener := strings.ToUpper(p.listener)
		if _, isBound := findEndpoint(n.bound, listener); listener != "" && protocols[listener] == "" && !isBound {
			return fmt.Errorf("%s is for a listener named %s, which is neither in listeners nor in listener.security.protocol.map: correct or remove it", quote(name), quote(listener))
		}
		if s := (Security{Protocol: protocols[listener]}); s.Protocol != "" && listener != "" &&
			(strings.HasPrefix(p.setting, "ssl.") && !s.UsesTLS() || strings.HasPrefix(p.setting, "sasl.") && !s.UsesSASL()) {
			n.warnf("%s has no effect, since that listener uses %s: see listener.security.protocol.map", quote(name), s.Protocol)
		}
	}
	return nil
}

func (n network) securityOf(listener, protocol string) (s Security, err error) {
	v := view{Config: n.Config, listener: listener}
	s = Security{
		Listener: listener, Protocol: protocol,
		LoginTimeout: loginTimeout.in(v), FailedLoginDelay: failedAuthenticationDelay.in(v), MaxLoginBytes: saslMaxReceiveSize.in(v),
	}
	_, isBound := findEndpoint(n.bound, listener)
	if s.UsesTLS() {
		if s.TLS, err = v.readTLS(); err == nil && isBound {
			err = v.readServerTLS(&s)
		}
	}
	if err == nil && s.UsesSASL() {
		err = v.readSASL(&s, isBound)
	}
	if err == nil && isBound {
		n.warnIfOpen(s)
	}
	return s, err
}

func (v view) readSASL(s *Security, isBound bool) (err error) {
	if isBound {
		if s.Mechanisms, err = v.readMechanisms(); err != nil {
			return err
		}
	}
	switch {
	case s.Listener == v.ControllerListener:
		s.Login, err = v.readOwnLogin(saslControllerMechanism, isBound)
	case s.Listener == v.InterBrokerListener:
		s.Login, err = v.readOwnLogin(saslInterBrokerMechanism, isBound)
	case slices.Contains(v.ControllerListeners, s.Listener):
		// Kafka never dials these, so its files need have no login for them.
		if login, lack := v.readOwnLogin(saslControllerMechanism, isBound); lack == nil {
			s.Login = login
		}
	}
	return err
}

func (v view) readOwnLogin(source Setting[string], isBound bool) (Login, error) {
	mechanism := source.Get(v.Config)
	if isBound && mechanism != kerberos && !slices.Contains(saslEnabledMechanisms.in(v), mechanism) {
		return Login{}, fmt.Errorf("%s is %s, which listener %s does not accept: add it to %s", source.Name, mechanism, v.listener, saslEnabledMechanisms.nameIn(v))
	}
	return v.readLogin(mechanism, source.Name)
}

// warnIfOpen points out a listener between nodes that lets strangers in.
func (n network) warnIfOpen(s Security) {
	betweenNodes := slices.Contains(n.ControllerListeners, s.Listener) || s.Listener == n.InterBrokerListener
	if !n.HasAuthorizer() || !betweenNodes || s.UsesSASL() {
		return
	}
	switch s.TLS.ClientAuth {
	case tls.VerifyClientCertIfGiven:
		n.warnf("listener %s, which nodes use, lets in anyone without a certificate as User:ANONYMOUS: set ssl.client.auth=required", s.Listener)
	case tls.NoClientCert:
		n.warnf("nodes reach listener %s as User:ANONYMOUS, so anyone who can connect to it has their rights: use SASL, or SSL with ssl.client.auth=required", s.Listener)
	}
}

// checkInterBrokerProtocol keeps brokers from replicating with less protection than security.inter.broker.protocol asks for.
func (n network) checkInterBrokerProtocol() error {
	s, ok := n.security[n.InterBrokerListener]
	if wanted := interBrokerProtocol.Get(n.Config); ok && interBrokerProtocol.IsSet(n.Config) && s.Protocol != wanted {
		return fmt.Errorf("security.inter.broker.protocol is %s, but brokers replicate through listener %s, which uses %s: set only inter.broker.listener.name", wanted, s.Listener, s.Protocol)
	}
	return nil
}
