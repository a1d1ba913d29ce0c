package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const withProviders = securedFile + `config.providers=file, env,dir
config.providers.file.class=` + fileProvider + `
config.providers.env.class=` + envProvider + `
config.providers.dir.class=` + directoryProvider + "\n"

func TestProvidedValuesApplyAndAreNotDescribed(t *testing.T) {
	secrets, whole := writeFile(t, "\ufeffstore = hunter ${env:RACK} #\r\nhours=31337\r\n"), writeFile(t, "hunter8\n")
	t.Setenv("RACK", "hunter-rack")
	c := mustParse(t, withProviders+fmt.Sprintf(`ssl.keystore.password=${file:%s:store}
listener.name.in.ssl.truststore.location=/${env:RACK}/${env:RACK}
ssl.key.password=${dir:%s:%s}
broker.rack=${env:RACK}
log.retention.hours=${file:%[1]s:hours}
num.partitions=${file:%[1]s:hours}`, secrets, filepath.Dir(whole), filepath.Base(whole)), RoleBroker)
	in := c.Security("IN").TLS
	got := []any{in.KeyStore.Password, in.KeyPassword, in.TrustStore.Location, c.Rack, NumPartitions.Get(c)}
	if diff := cmp.Diff([]any{Secret("hunter ${env:RACK} #"), Secret("hunter8"), "/hunter-rack/hunter-rack", "hunter-rack", 31337}, got); diff != "" {
		t.Error(diff)
	}
	onAnotherBroker := mustParse(t, "", RoleBroker).WithDecided(c.Decided()).DescribeBroker()
	shown := asJSON(t, []any{c.DescribeBroker(), c.DescribeTopic(nil), c.Decided(), onAnotherBroker, c.WithDynamic(map[string]string{"log.retention.ms": "1"}, nil).OverriddenByCluster()})
	for _, secret := range []string{"hunter", "31337", fmt.Sprint(31337 * 3_600_000)} {
		if strings.Contains(shown, secret) {
			t.Errorf("%s is shown", secret)
		}
	}
	if !strings.Contains(asJSON(t, onAnotherBroker), `"num.partitions","Value":null`) {
		t.Error("a broker reports a value in the place of the controller's hidden one")
	}
}

func TestVariablesThatFail(t *testing.T) {
	secrets := writeFile(t, "key=hunter")
	t.Setenv("SECRET", "hunter")
	for lines, want := range map[string]string{
		"ssl.key.password=${vault:hunter}":                 "provider is not in config.providers",
		"ssl.key.password=${env:ABSENT_FROM_HERE}":         `cannot resolve "${env:ABSENT_FROM_HERE}" in ssl.key.password`,
		"ssl.key.password=${file:" + secrets + ":other}":   "no such key",
		"ssl.key.password=${file:" + secrets + ".not:key}": "no such file",
		"ssl.key.password=${file:key}":                     "has no path",
		"ssl.key.password=${dir:/:../x}":                   "its key is a path",
		"config.providers.env.class=a.Vault":               "loads no Java classes",
		"config.providers.vault.class=" + envProvider:      "unknown security setting",
		"num.partitions=${env:SECRET}":                     "once its variables are replaced: use a whole number",
		"listeners=${env:SECRET}":                          `invalid value "${env:SECRET}" for listeners`,
		"inter.broker.listener.name=${env:SECRET}":         `the listener named "${env:SECRET}"`,

		"config.providers.env.param.allowlist.pattern=KAFKA_.*\nssl.key.password=${env:SECRET}":                       "allowlist.pattern",
		"config.providers.file.param.allowed.paths=/allowed\nssl.key.password=${file:/allowed/.." + secrets + ":key}": "outside the provider's allowed.paths",
	} {
		_, err := parse(t, withProviders+lines, RoleBroker)
		if wantLine(t, lines, err, want); strings.Contains(strings.ToLower(fmt.Sprint(err)), "hunter") {
			t.Errorf("%q: the error shows a secret: %v", lines, err)
		}
	}
	_, err := Load(secrets, []string{"ssl.key.password:hunter"}, RoleBroker)
	wantLine(t, "an override", err, `invalid override "ssl.key.password..."`)
}

func TestProvidedValuesSideBySideAreAllConcealed(t *testing.T) {
	t.Setenv("HOST", "hunter")
	t.Setenv("PORT", "31337")
	c := mustParse(t, withProviders+"kontiki.http.listener=${env:HOST}:${env:PORT}", RoleBroker)
	got := c.Conceal(fmt.Errorf("cannot listen on %s", HTTPListener.Get(c))).Error()
	if want := "cannot listen on ${env:HOST}:${env:PORT}"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
