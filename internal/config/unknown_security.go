package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// securityStarts begin the names of the settings that are never ignored.
var securityStarts = []string{
	"ssl.", "sasl.", "security.", "authorizer.", "principal.", "super.user", "allow.everyone", "delegation.token.",
	"max.connection", "connections.max.reauth", "client.quota.", providersName,
}

func isSecurityName(name string) bool {
	name = separators.Replace(strings.ToLower(name))
	return slices.ContainsFunc(securityStarts, func(start string) bool { return strings.HasPrefix(name, start) })
}

// unsupported says what Kontiki lacks for each of Kafka's security settings that it does not declare, by the start of the name.
var unsupported = []struct{ start, reason string }{
	{"sasl.kerberos.", "Kerberos is not supported"},
	{"delegation.token.", "delegation tokens are not supported"},
	{"sasl.oauthbearer.assertion.", "tokens are fetched by client credentials only"},
	{"sasl.oauthbearer.jwks.endpoint.retry.", "Kontiki paces its own requests for keys"},
	{"sasl.login.re", "Kontiki paces its own requests for tokens"},
	{"sasl.oauthbearer.header.urlencode", "Kontiki chooses how client credentials are encoded"},
	{"", "Kontiki loads no Java classes or providers"},
}

// harmless are Kafka's defaults for such settings. A file that spells them out asks for nothing.
var harmless = map[string]string{
	"sasl.login.refresh.window.factor": "0.8", "sasl.login.refresh.window.jitter": "0.05",
	"sasl.login.refresh.min.period.seconds": "60", "sasl.login.refresh.buffer.seconds": "300",
	"sasl.login.retry.backoff.ms": "100", "sasl.login.retry.backoff.max.ms": "10000",
	"sasl.oauthbearer.jwks.endpoint.retry.backoff.ms": "100", "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms": "10000",
	"sasl.oauthbearer.header.urlencode": "false",
}

// checkSecurity refuses a name without a declaration if it is, or was meant to be, a security setting. It never shows the value.
func checkSecurity(name, value string) error {
	p := splitPrefix(name)
	first, _, _ := strings.Cut(name, ".")
	_, isKnown := harmless[p.setting]
	isKnown = isKnown || slices.Contains(kafkaNodeNames(), p.setting) || nodeSettings[p.setting] != nil
	switch value = strings.TrimSpace(value); {
	case !isKnown && len(first) < 16 && len(first) < len(name) && levenshtein.ComputeDistance(strings.ToLower(first), "listener") <= typo && mentionsSecurity(name):
		return fmt.Errorf("unknown setting %s: write listener.name.LISTENER.SETTING or listener.name.LISTENER.MECHANISM.SETTING%s", quote(name), suggestSecurity(name))
	case !isSecurityName(p.setting):
		return nil
	case !isKnown:
		return fmt.Errorf("unknown security setting %s: correct or remove it%s", quote(name), suggestSecurity(name))
	case nodeSettings[p.setting] != nil:
		if p.mechanism = ""; !nodeSettings[p.setting].isPerListener {
			p.listener = ""
		}
		return fmt.Errorf("%s has a prefix that this setting does not take: write %s", quote(name), quote(p.String()))
	case value == "" || value == harmless[p.setting]:
		return nil
	}
	i := slices.IndexFunc(unsupported, func(u struct{ start, reason string }) bool { return strings.HasPrefix(p.setting, u.start) })
	return fmt.Errorf("%s cannot be honoured, since %s: remove it if you can do without", quote(name), unsupported[i].reason)
}

// tails returns what follows each of the first dots of a name, and the name itself.
func tails(name string) []string {
	found := []string{name}
	for len(found) < 8 {
		_, tail, ok := strings.Cut(found[len(found)-1], ".")
		if !ok {
			break
		}
		found = append(found, tail)
	}
	return found
}

func mentionsSecurity(name string) bool {
	return slices.ContainsFunc(tails(name), isSecurityName) || suggestSecurity(name) != ""
}

// librdkafkaNames gives the Java client's setting for those of librdkafka that have another name.
var librdkafkaNames = map[string]string{
	"sasl.username": "sasl.jaas.config", "sasl.password": "sasl.jaas.config", "ssl.ca.location": "ssl.truststore.location",
	"ssl.certificate.location": "ssl.keystore.location", "ssl.key.location": "ssl.keystore.location",
}

func suggestSecurity(name string) string {
	if meant, ok := librdkafkaNames[name]; ok {
		return "; it is librdkafka's, and this file takes " + meant
	}
	known := slices.AppendSeq(slices.Collect(maps.Keys(nodeSettings)), maps.Keys(clientSettings))
	known = slices.DeleteFunc(known, func(name string) bool { return !isSecurityName(name) })
	for _, most := range []int{typo, resemblance} {
		for _, tail := range tails(name) {
			if meant, distance := nearest(tail, known); distance <= most {
				return "; did you mean " + meant + "?"
			}
		}
	}
	return ""
}
