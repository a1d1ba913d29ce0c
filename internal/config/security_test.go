package config

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// securedFile follows brokerFile. Each of its secrets has "hunter" in it.
const securedFile = `listeners=IN://b1:9092,OUT://b1:9094
inter.broker.listener.name=IN
listener.security.protocol.map=IN:SSL,OUT:SASL_SSL,CONTROLLER:SASL_PLAINTEXT
ssl.keystore.location=/node.jks
ssl.keystore.password="hunter #1 ${x}"
ssl.truststore.location=/trust.jks
listener.name.in.ssl.client.auth=required
sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN
sasl.mechanism.controller.protocol=SCRAM-SHA-256
listener.name.controller.scram-sha-256.sasl.jaas.config=` + scramModule + ` required username=node password="hunter2";
listener.name.out.plain.sasl.jaas.config=` + plainModule + ` required \
  user_ann="hunter3" \
  user_bob@example.org='hunter;4';
`

const withTokens = `listener.name.out.sasl.enabled.mechanisms=OAUTHBEARER
listener.name.out.oauthbearer.sasl.server.callback.handler.class=` + tokenValidator + `
listener.name.out.oauthbearer.sasl.oauthbearer.jwks.endpoint.url=https://issuer/keys
listener.name.out.sasl.oauthbearer.expected.audience=kafka,other
sasl.oauthbearer.expected.issuer=https://issuer
`

func TestEachListenerTakesItsMostSpecificSettings(t *testing.T) {
	c := mustParse(t, securedFile+`listener.name.OUT.ssl.keystore.location=
listener.name.out.ssl.keystore.type=pem
listener.name.out.ssl.keystore.key=-----BEGIN K----- hunter5 -----END K-----
listener.name.out.ssl.keystore.certificate.chain=-----BEGIN C-----END
listener.name.out.ssl.endpoint.identification.algorithm=
listener.name.out.max.connections=7
connections.max.reauth.ms=1000
listener.name.out.connections.max.reauth.ms=2000
listener.name.out.plain.connections.max.reauth.ms=3000`, RoleBroker)
	base := Security{LoginTimeout: 10 * time.Second, FailedLoginDelay: 100 * time.Millisecond, MaxLoginBytes: 524288, MaxConnections: math.MaxInt32, MaxConnectionRate: math.MaxInt32}
	shared := TLS{
		KeyStore: Store{Type: JKS, Location: "/node.jks", Password: `"hunter #1 ${x}"`}, TrustStore: Store{Type: JKS, Location: "/trust.jks"},
		MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13, MaxDialVersion: tls.VersionTLS13, PrincipalRules: "DEFAULT",
	}
	in, out, controller := base, base, base
	in.Listener, in.Protocol, in.TLS = "IN", SSL, shared
	in.TLS.ClientAuth = tls.RequireAndVerifyClientCert
	out.Listener, out.Protocol, out.TLS, out.MaxConnections = "OUT", SASLSSL, shared, 7
	out.TLS.SkipHostName = true
	out.TLS.KeyStore = Store{PEM, "", shared.KeyStore.Password, "-----BEGIN K----- hunter5 -----END K-----", "-----BEGIN C-----END"}
	out.Mechanisms = []Mechanism{
		{Name: ScramSHA512, MaxReauth: 2 * time.Second},
		{Name: Plain, MaxReauth: 3 * time.Second, Users: map[string]Secret{"ann": "hunter3", "bob@example.org": "hunter;4"}},
	}
	controller.Listener, controller.Protocol, controller.Login = "CONTROLLER", SASLPlaintext, Login{Mechanism: ScramSHA256, User: "node", Password: "hunter2"}
	for _, want := range []Security{in, out, controller} {
		got := c.Security(want.Listener)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", want.Listener, diff)
		}
		if shown := fmt.Sprintf("%v %+v %#v %s", got, got, got, asJSON(t, got)); strings.Contains(shown, "hunter") {
			t.Errorf("a secret is shown: %s", shown)
		}
	}
	if c.Listeners[1].Protocol != SASLSSL || len(c.Warnings) > 0 {
		t.Errorf("got %v, with the warnings %q", c.Listeners, c.Warnings)
	}
	if shown := asJSON(t, c.DescribeBroker()); strings.Contains(shown, "hunter") || !strings.Contains(shown, `"listener.name.out.plain.sasl.jaas.config","Value":null`) {
		t.Errorf("a secret is described, or its name is not: %s", shown)
	}
}

func asJSON(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestSASLListenerAsksForCertificatesOnlyUnderItsPrefix(t *testing.T) {
	c := mustParse(t, securedFile+"ssl.client.auth=required", RoleBroker)
	if got := c.Security("OUT").TLS.ClientAuth; got != tls.NoClientCert || len(c.Warnings) != 1 {
		t.Errorf("got %v, with the warnings %q", got, c.Warnings)
	}
	if got := mustParse(t, securedFile+"listener.name.out.ssl.client.auth=requested", RoleBroker).Security("OUT").TLS.ClientAuth; got != tls.VerifyClientCertIfGiven {
		t.Errorf("got %v", got)
	}
}

func TestVersionsFollowTheSuites(t *testing.T) {
	const v12, v13 = tls.VersionTLS12, tls.VersionTLS13
	for lines, want := range map[string][3]uint16{
		"ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1": {v12, v12, v12},
		"ssl.enabled.protocols=TLSv1.3":               {v13, v13, v13},
		"ssl.protocol=TLSv1.2":                        {v12, v13, v12},
		"ssl.cipher.suites=TLS_AES_128_GCM_SHA256":    {v13, v13, v13},

		"ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_DHE_RSA_WITH_AES_256_GCM_SHA384": {v12, v12, v12},
	} {
		if got := mustParse(t, securedFile+lines, RoleBroker).Security("IN").TLS; [3]uint16{got.MinVersion, got.MaxVersion, got.MaxDialVersion} != want {
			t.Errorf("%s: got %+v", lines, got)
		}
	}
}

func TestTokenSettings(t *testing.T) {
	c := mustParse(t, securedFile+withTokens+`inter.broker.listener.name=OUT
sasl.mechanism.inter.broker.protocol=OAUTHBEARER
sasl.oauthbearer.token.endpoint.url=https://issuer/token
sasl.oauthbearer.scope=kafka
listener.name.out.oauthbearer.sasl.jaas.config=`+oauthModule+` required clientId=b1 clientSecret="hunter6" scope=old extension_zone="a" ssl.truststore.location="/issuer.jks";`, RoleBroker)
	s := c.Security("OUT")
	check, source := s.Mechanisms[0].Tokens, s.Login.Token
	got := []any{check.JWKSURL, check.Audiences, check.Issuer, check.ClockSkew, check.TLS.TrustStore.Location, source.ClientID, source.ClientSecret, source.Scope, source.Extensions}
	want := []any{"https://issuer/keys", []string{"kafka", "other"}, "https://issuer", 30 * time.Second, "/issuer.jks", "b1", Secret("hunter6"), "kafka", map[string]string{"zone": "a"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSecurityThatCannotBeHonouredStopsStartUp(t *testing.T) {
	const plainLine = "listener.name.out.plain.sasl.jaas.config="
	const tokenLine = withTokens + "listener.name.out.oauthbearer.sasl.jaas.config=" + oauthModule + " required "
	for lines, want := range map[string]string{
		"sasl.enabled.mechanisms=unset":                  "sasl.enabled.mechanisms asks for GSSAPI",
		"sasl.enabled.mechanisms=PLAIN,GSSAPI":           "does not support Kerberos",
		"sasl.enabled.mechanisms=":                       "nobody could log in",
		"sasl.enabled.mechanisms=AWS_MSK_IAM":            "use PLAIN, SCRAM-SHA-256",
		"sasl.mechanism.controller.protocol=unset":       "sasl.mechanism.controller.protocol asks for GSSAPI",
		"sasl.mechanism.controller.protocol=PLAIN":       "set listener.name.controller.plain.sasl.jaas.config=",
		"inter.broker.listener.name=OUT":                 "sasl.mechanism.inter.broker.protocol asks for GSSAPI",
		"security.inter.broker.protocol=SASL_SSL":        "which uses SSL",
		"listener.name.out.sasl.kerberos.service.name=k": "Kerberos is not supported",
		"delegation.token.secret.key=hunter":             "delegation tokens",
		"delegation.token.master.key=hunter":             "unknown security setting",
		"sasl.login.refresh.window.factor=0.5":           "paces its own",
		"ssl.provider=BC":                                "loads no Java classes",
		"security.providers=a.B":                         "loads no Java classes",
		"client.quota.callback.class=a.B":                "loads no Java classes",
		"listener.name.in.ssl.engine.factory.class=a.B":  "loads no Java classes",
		"listener.name.in.principal.builder.class=a.B":   "use " + defaultPrincipalBuilder,

		"inter.broker.listener.name=OUT\nsasl.mechanism.inter.broker.protocol=SCRAM-SHA-256": "which listener OUT does not accept",
		"listener.name.out.plain.sasl.server.callback.handler.class=a.B":                     "use " + tokenValidator,
		"listener.name.out.plain.sasl.server.callback.handler.class=" + tokenValidator:       "handler of another mechanism",

		"ssl.keystore.pasword=hunter":                      "did you mean ssl.keystore.password?",
		"sll.client.auth=required":                         "did you mean ssl.client.auth?",
		"ssl.require.client.certificates=true":             "unknown security setting",
		"super.user=User:a":                                "did you mean super.users?",
		"listener.name.in.ssl.client.auht=required":        "did you mean ssl.client.auth?",
		"listener.name.in.sll.client.auth=required":        "did you mean ssl.client.auth?",
		"listeners.name.in.ssl.client.auth=required":       "write listener.name.LISTENER.SETTING",
		"listener.name.ni.ssl.client.auth=required":        `a listener named "NI"`,
		"listener.name.IN.ssl.client.auth=none":            "given twice",
		"listener.name.out.plain.ssl.client.auth=required": `write "listener.name.out.ssl.client.auth"`,
		"listener.name.out.max.connections.per.ip=1":       `write "max.connections.per.ip"`,
		"listener.name.out.super.users=User:a":             `write "super.users"`,

		"listener.name.out.scram-sha512.connections.max.reauth.ms=1": `a listener named "OUT.SCRAM-SHA512"`,

		"super.users=admin":                          "User:NAME;User:NAME",
		"super.users=User:a, User:b":                 "with semicolons",
		"max.connections.per.ip.overrides=10.0.0.1":  "HOST:COUNT",
		"ssl.keystore.location=unset":                "has no certificate",
		"ssl.keystore.key=-----BEGIN K-----\nhunter": "at the end of each line",
		"ssl.keystore.key=-----BEGIN-----END":        "give both",
		"ssl.key.password=hunter\xe9":                "not UTF-8",
		"ssl.enabled.protocols=TLSv1.1":              "neither TLSv1.2 nor TLSv1.3",
		"ssl.cipher.suites=TLS_AES_256_GCM_SHA384":   "lacks TLS_AES_128_GCM_SHA256",
		"ssl.cipher.suites=AES128-SHA":               "standard names",

		"ssl.cipher.suites=SSL_RSA_WITH_RC4_128_MD5":                                    "no suite that Kontiki supports",
		"ssl.truststore.certificates=-----BEGIN-----END":                                "remove one",
		"ssl.truststore.certificates=-----BEGIN-----END\nssl.truststore.location=unset": "set it to PEM",

		plainLine + "unset": "has no users",
		plainLine + plainModule + " required \n user_a=\"hunter\";":          "does not end with a semicolon",
		plainLine + plainModule + ` required user_a="hunter;`:                "a quote is not closed",
		plainLine + plainModule + ` required user_a="x"; user_b="hunter";`:   "follows the first semicolon",
		plainLine + plainModule + ` required user_a="x" hunter;`:             "option 2 is malformed",
		plainLine + plainModule + ` required hunter="x";`:                    "does not know",
		plainLine + plainModule + ` user_a="hunter";`:                        "no flag",
		plainLine + scramModule + ` required;`:                               "module of another mechanism",
		plainLine + `hunter.Module required;`:                                "loads no Java classes",
		plainLine + `com.sun.security.auth.module.Krb5LoginModule required;`: "Kerberos",

		"listener.name.controller.scram-sha-256.sasl.jaas.config=" + scramModule + ` required username=a password=hunter tokenauth=true;`: "delegation token",

		"listener.name.out.sasl.enabled.mechanisms=OAUTHBEARER":                   "takes no unsecured ones",
		tokenLine + `unsecuredLoginStringClaim_sub="hunter";`:                     "unsecured tokens",
		tokenLine + `ssl.truststore.type="hunter";`:                               "ssl.* options",
		withTokens + "sasl.oauthbearer.expected.issuer=unset":                     "sasl.oauthbearer.allow.unverified.issuer=true",
		withTokens + "listener.name.out.sasl.oauthbearer.expected.audience=unset": "sasl.oauthbearer.allow.unverified.audience=true",
		"sasl.oauthbearer.token.endpoint.url=https://a:hunter@issuer/":            "no user or password",
	} {
		_, err := parse(t, securedFile+lines, RoleBroker)
		if wantLine(t, lines, err, want); strings.Contains(fmt.Sprint(err), "hunter") {
			t.Errorf("%q: the error shows a secret: %v", lines, err)
		}
	}
}

func TestEverySecuritySettingOfKafkaIsHonouredOrRefused(t *testing.T) {
	for _, name := range kafkaNodeNames() {
		words := strings.Split(name, ".")
		isOfSecurity := slices.ContainsFunc([]string{"ssl", "sasl", "security", "authorizer", "principal", "delegation", "acl", "users"}, func(word string) bool { return slices.Contains(words, word) })
		if nodeSettings[name] != nil || !isOfSecurity {
			continue
		}
		for _, prefix := range []string{"", "listener.name.out.", "listener.name.out.plain."} {
			_, err := parse(t, securedFile+prefix+name+"=7", RoleBroker)
			wantLine(t, prefix+name, err, "cannot be honoured")
		}
	}
}

func TestWarningsAboutSecurity(t *testing.T) {
	for lines, want := range map[string]string{
		"listener.name.controller.ssl.client.auth=required": "since that listener uses SASL_PLAINTEXT",
		"security.protocol=SSL":                             "is for clients",
		"ssl.truststore.location=unset":                     "any authority that this machine trusts",
		"ssl.enabled.protocols=TLSv1.2,TLSv1":               "never uses",

		"listener.name.in.ssl.client.auth=none\nauthorizer.class.name=" + StandardAuthorizer:      "listener IN as User:ANONYMOUS",
		"listener.name.in.ssl.client.auth=requested\nauthorizer.class.name=" + StandardAuthorizer: "without a certificate as User:ANONYMOUS",
		"allow.everyone.if.no.acl.found=true\nauthorizer.class.name=" + StandardAuthorizer:        "every user has ClusterAction",

		"super.users=User:ann":                 "super.users has no effect",
		"allow.everyone.if.no.acl.found=false": "allow.everyone.if.no.acl.found has no effect",
	} {
		if got := mustParse(t, securedFile+lines, RoleBroker).Warnings; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q: got warnings %q, want one with %q", lines, got, want)
		}
	}
}

func TestLimitsOnConnectionsAreLive(t *testing.T) {
	const own = "listener.name.out.max.connections"
	layer, err := OfBroker.Edit(nil, []Edit{{Name: own, Value: "5"}, {Name: MaxConnectionsPerIPOverrides.Name, Value: "b2:1, [::1]:2,10.0.0.1:0"}})
	if err != nil {
		t.Fatal(err)
	}
	c := mustParse(t, securedFile+own+"=9\nmax.connections=20", RoleBroker).WithDynamic(map[string]string{own: "6"}, layer)
	got := []any{c.Security("OUT").MaxConnections, c.Security("IN").MaxConnections, MaxConnections.Get(c), MaxConnectionsPerIPOverrides.Get(c), len(c.OverriddenByCluster())}
	if diff := cmp.Diff([]any{5, math.MaxInt32, 20, map[string]int{"b2": 1, "::1": 2, "10.0.0.1": 0}, 0}, got); diff != "" {
		t.Error(diff)
	}
	for _, name := range []string{"ssl.keystore.password", "listener.name.out.plain.sasl.jaas.config", "listener.name.OUT.max.connections"} {
		if _, err := OfCluster.Edit(nil, []Edit{{Name: name, Value: "1"}}); err == nil {
			t.Errorf("%s can be kept in the metadata", name)
		}
	}
}

func TestClientFiles(t *testing.T) {
	const login = "security.protocol=sasl_ssl\nsasl.mechanism=PLAIN\nsasl.jaas.config=" + plainModule + " required username=ann password=hunter;\n"
	s, warnings, err := LoadClient(writeFile(t, login+"bootstrap.servers=b1:9092\nacks=all\ncompression.type=none\nssl.truststore.location=/t.jks"))
	if err != nil || len(warnings) > 0 || s.Protocol != SASLSSL || s.Login.User != "ann" || s.Login.Password != "hunter" || s.TLS.TrustStore.Location != "/t.jks" {
		t.Errorf("got %+v, %q, %v", s, warnings, err)
	}
	if _, warnings, _ := LoadClient(writeFile(t, "ssl.truststore.location=/t.jks")); len(warnings) != 1 {
		t.Errorf("without security.protocol, got the warnings %q", warnings)
	}
	for lines, want := range map[string]string{
		"security.protocol=SASL_SSL":                            "sasl.mechanism asks for GSSAPI",
		"securty.protocol=SSL":                                  "did you mean security.protocol?",
		"sasl.mechanisms=PLAIN":                                 "did you mean sasl.mechanism?",
		"sasl.password=hunter":                                  "it is librdkafka's",
		"listener.name.clients.max.connections=9":               "give a client's file, not a broker's",
		login + "sasl.mechanism=SCRAM-SHA-256":                  "use " + scramModule,
		login + "sasl.mechanism=OAUTHBEARER\nsasl.jaas.config=": "set sasl.oauthbearer.token.endpoint.url",
		login + "sasl.client.callback.handler.class=a.B":        "loads no Java classes",
	} {
		_, _, err := LoadClient(writeFile(t, lines))
		wantLine(t, lines, err, want)
	}
}

func TestRestatingTellsNothingOfASecret(t *testing.T) {
	const pem = "-----BEGIN C-----END"
	c := mustParse(t, securedFile+"ssl.key.password=hunter\nssl.truststore.location=\nssl.truststore.type=PEM\nssl.truststore.certificates="+pem, RoleBroker)
	for _, test := range []struct {
		setting, right string
		accepted       bool
	}{{"ssl.key.password", "hunter", true}, {"ssl.truststore.certificates", pem, false}} {
		for _, guess := range []string{test.right, test.right + "x"} {
			if _, err := c.Restated(Edit{Name: "listener.name.in." + test.setting, Value: guess}); (err == nil) != test.accepted {
				t.Errorf("%s=%s: got %v", test.setting, guess, err)
			}
		}
	}
}
