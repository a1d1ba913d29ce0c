package config

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"regexp"
	"slices"
)

func (v view) readTLS() (TLS, error) {
	t := TLS{
		KeyStore: Store{
			Type: sslKeyStoreType.in(v), Location: sslKeyStoreLocation.in(v), Password: sslKeyStorePassword.in(v),
			Key: sslKeyStoreKey.in(v), Certificates: sslKeyStoreChain.in(v),
		},
		TrustStore: Store{
			Type: sslTrustStoreType.in(v), Location: sslTrustStoreLocation.in(v), Password: sslTrustStorePassword.in(v),
			Certificates: sslTrustStoreCertificates.in(v),
		},
		KeyPassword:    sslKeyPassword.in(v),
		SkipHostName:   sslEndpointIdentification.in(v) == "",
		PrincipalRules: sslPrincipalRules.in(v),
		KeepSubject:    !sslAllowDNChanges.in(v), KeepAltNames: !sslAllowSANChanges.in(v),
	}
	if (t.KeyStore.Key == "") != (t.KeyStore.Certificates == "") {
		return TLS{}, fmt.Errorf("only one of %s and %s is set: give both", sslKeyStoreKey.nameIn(v), sslKeyStoreChain.nameIn(v))
	}
	err := cmp.Or(
		checkStore(t.KeyStore, sslKeyStoreType.nameIn(v), sslKeyStoreLocation.nameIn(v), sslKeyStoreKey.nameIn(v)),
		checkStore(t.TrustStore, sslTrustStoreType.nameIn(v), sslTrustStoreLocation.nameIn(v), sslTrustStoreCertificates.nameIn(v)),
		v.readSuites(&t))
	if err != nil {
		return TLS{}, err
	}
	err = v.readVersions(&t)
	return t, err
}

func checkStore(s Store, typeName, locationName, inlineName string) error {
	switch {
	case s.Certificates == "":
	case s.Location != "":
		return fmt.Errorf("both %s and %s are set: remove one", locationName, inlineName)
	case s.Type != PEM:
		return fmt.Errorf("%s is set, but %s is not PEM: set it to PEM", inlineName, typeName)
	}
	return nil
}

var olderSuite = regexp.MustCompile(`^(TLS|SSL)_[A-Za-z0-9_]+_WITH_[A-Z0-9_]+_(SHA|SHA256|SHA384|MD5)$`)

// readSuites leaves out the suites that Go lacks or holds to be weak, which only narrows what the file allows.
func (v view) readSuites(t *TLS) error {
	name, known := sslCipherSuites.nameIn(v), tls.CipherSuites()
	for _, given := range sslCipherSuites.in(v) {
		switch i := slices.IndexFunc(known, func(s *tls.CipherSuite) bool { return s.Name == given }); {
		case i >= 0:
			t.CipherSuites = append(t.CipherSuites, known[i].ID)
		case olderSuite.MatchString(given):
			v.warnf("%s allows %s, which Kontiki never uses", name, given)
		default:
			return invalid(name, given, "use the standard names of cipher suites, such as TLS_AES_128_GCM_SHA256")
		}
	}
	if len(sslCipherSuites.in(v)) > 0 && len(t.CipherSuites) == 0 {
		return fmt.Errorf("%s has no suite that Kontiki supports: add TLS_AES_128_GCM_SHA256 or TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", name)
	}
	return nil
}

// readVersions keeps the enabled versions that have a cipher suite.
func (v view) readVersions(t *TLS) error {
	enabled, name := sslEnabledProtocols.in(v), sslEnabledProtocols.nameIn(v)
	var usable []uint16
	for version, spelling := range map[uint16]string{tls.VersionTLS12: "TLSv1.2", tls.VersionTLS13: "TLSv1.3"} {
		hasSuite := t.CipherSuites == nil || slices.ContainsFunc(tls.CipherSuites(), func(s *tls.CipherSuite) bool {
			return slices.Contains(t.CipherSuites, s.ID) && slices.Contains(s.SupportedVersions, version)
		})
		if hasSuite && (len(enabled) == 0 || slices.Contains(enabled, spelling)) {
			usable = append(usable, version)
		}
	}
	if len(usable) == 0 {
		return fmt.Errorf("%s has neither TLSv1.2 nor TLSv1.3, or %s has no suite for them: add one", name, sslCipherSuites.nameIn(v))
	}
	if slices.Contains(enabled, "TLSv1") || slices.Contains(enabled, "TLSv1.1") {
		v.warnf("%s allows a version before TLSv1.2, which Kontiki never uses", name)
	}
	t.MinVersion, t.MaxVersion = slices.Min(usable), slices.Max(usable)
	if t.MaxDialVersion = t.MaxVersion; sslProtocol.in(v) == "TLSv1.2" {
		t.MaxDialVersion = t.MinVersion
	}
	if t.MaxVersion == tls.VersionTLS13 && t.CipherSuites != nil && !slices.Contains(t.CipherSuites, tls.TLS_AES_128_GCM_SHA256) {
		return fmt.Errorf("%s lacks TLS_AES_128_GCM_SHA256, which Go's TLS 1.3 cannot be kept from choosing: add it, or set %s=TLSv1.2", sslCipherSuites.nameIn(v), name)
	}
	return nil
}

// readServerTLS adds what only the side that accepts connections needs.
func (v view) readServerTLS(s *Security) error {
	if !s.TLS.KeyStore.IsSet() {
		return fmt.Errorf("listener %s uses %s but has no certificate: set %s, or the same without its prefix", s.Listener, s.Protocol, v.nameFor(sslKeyStoreLocation.Name))
	}
	wanted := sslClientAuth.in(v)
	switch {
	case wanted == "none":
		return nil
	case s.UsesSASL() && sslClientAuth.nameIn(v) == sslClientAuth.Name: // KIP-684
		v.warnf("as in Kafka, ssl.client.auth does not apply to the SASL_SSL listener %s: to ask its clients for certificates, set %s", s.Listener, v.nameFor(sslClientAuth.Name))
		return nil
	case wanted == "required":
		s.TLS.ClientAuth = tls.RequireAndVerifyClientCert
	default:
		s.TLS.ClientAuth = tls.VerifyClientCertIfGiven
	}
	if !s.TLS.TrustStore.IsSet() {
		v.warnf("listener %s has no trust store, so it accepts a client's certificate from any authority that this machine trusts: set ssl.truststore.location", s.Listener)
	}
	return nil
}
