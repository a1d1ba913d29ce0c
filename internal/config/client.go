package config

import (
	"fmt"
	"maps"
	"slices"
)

// The settings that only clients have. A node's file may hold them, to no effect, as in Kafka.
var (
	clientProtocol  = &declaration{Name: "security.protocol", syntax: securityProtocols, fallback: Plaintext}
	clientMechanism = &declaration{Name: "sasl.mechanism", syntax: choice(0, mechanismNames...), fallback: kerberos}

	clientSettings = map[string]*declaration{clientProtocol.Name: clientProtocol, clientMechanism.Name: clientMechanism}
)

// LoadClient reads the file of a Kafka client as ParseClient does.
func LoadClient(path string) (s Security, warnings []string, err error) {
	given, err := readFile(path)
	if err != nil {
		return Security{}, nil, err
	}
	if s, warnings, err = ParseClient(given); err != nil {
		return Security{}, nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, warnings, nil
}

// ParseClient reads the security settings among the properties of a Kafka client, and passes over the rest.
func ParseClient(given map[string]string) (s Security, warnings []string, err error) {
	c := &Config{}
	unknown, err := c.readStatic(given, func(name string) *declaration {
		if d := nodeSettings[name]; d != nil && isSecurityName(name) {
			return d
		}
		return clientSettings[name]
	})
	if err == nil {
		err = judgeUnknownOfClient(unknown, given)
	}
	if err == nil {
		s, err = view{Config: c}.readClient()
	}
	if err = c.Conceal(err); err != nil {
		return Security{}, nil, err
	}
	return s, c.Warnings, nil
}

func judgeUnknownOfClient(names []string, given map[string]string) error {
	for _, name := range names {
		if p := splitPrefix(name); p.listener != "" && isSecurityName(p.setting) {
			return fmt.Errorf("%s is for a node's listener, and a client has none: give a client's file, not a broker's or a controller's", quote(name))
		}
		if err := checkSecurity(name, given[name]); err != nil {
			return err
		}
		known := slices.AppendSeq([]string{saslJAASConfig.Name, sslTrustStoreLocation.Name, sslKeyStoreLocation.Name}, maps.Keys(clientSettings))
		if meant, distance := nearest(name, known); distance <= typo {
			return fmt.Errorf("unknown setting %s: did you mean %s? Correct or remove it", quote(name), meant)
		}
	}
	return nil
}

func (v view) readClient() (s Security, err error) {
	_, s.Protocol = v.find(clientProtocol)
	if _, isSet := v.static[clientProtocol.Name]; !isSet && len(v.static) > 0 {
		v.warnf("security.protocol is not set, so the other security settings have no effect: set it to SSL, SASL_PLAINTEXT or SASL_SSL")
	}
	if s.UsesTLS() {
		s.TLS, err = v.readTLS()
	}
	if err == nil && s.UsesSASL() {
		_, mechanism := v.find(clientMechanism)
		s.Login, err = v.readLogin(mechanism, clientMechanism.Name)
	}
	return s, err
}
