package config

import (
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// class accepts those of Kafka's own Java classes whose behaviour Kontiki has.
func class(names ...string) kind[string] {
	return kind[string]{choice(kmsg.ConfigTypeClass, names...), verbatim}
}

func secretText(allowed string, isAllowed func(string) bool) kind[Secret] {
	clean := func(text string) (string, bool) { return text, text == "" || isAllowed(text) }
	return kind[Secret]{syntax{wireType: kmsg.ConfigTypePassword, allowed: allowed, clean: clean}, func(text string) Secret { return Secret(text) }}
}

func password() kind[Secret] { return secretText("any text", func(string) bool { return true }) }

// pemText insists on an end. Without one the lines of a key would be read, and shown, as names of settings.
func pemText() kind[Secret] {
	return secretText(`PEM from -----BEGIN to -----END, with \ at the end of each line but the last`, func(text string) bool {
		return strings.Contains(text, "-----BEGIN") && strings.Contains(text, "-----END")
	})
}

func jaasLine() kind[Secret] {
	k := secretText(`MODULE required NAME="VALUE" ...;`, func(string) bool { return true })
	k.fault = func(text string) error {
		_, err := parseJAAS(text)
		return err
	}
	return k
}

func endpointURL() kind[string] {
	k := anyText("an https://, http:// or file: URL")
	k.clean = func(text string) (string, bool) {
		u, err := url.Parse(text)
		return text, text == "" || err == nil && (u.Scheme == "file" && u.Path != "" || (u.Scheme == "http" || u.Scheme == "https") && u.Host != "")
	}
	k.fault = func(text string) error {
		if _, rest, _ := strings.Cut(text, "://"); strings.Contains(strings.SplitN(rest, "/", 2)[0], "@") {
			return errURLWithLogin
		}
		return nil
	}
	return k
}

// principals are separated by semicolons, since a certificate's subject has commas.
func principals() kind[[]string] {
	split := func(text string) (items []string) {
		for item := range strings.SplitSeq(text, ";") {
			if item = strings.TrimSpace(item); item != "" {
				items = append(items, item)
			}
		}
		return items
	}
	clean := func(text string) (string, bool) {
		for _, item := range split(text) {
			if kind, name, _ := strings.Cut(item, ":"); kind == "" || name == "" || strings.Contains(strings.ReplaceAll(name, " ", ""), ",User:") {
				return "", false
			}
		}
		return strings.Join(split(text), ";"), true
	}
	return kind[[]string]{syntax{wireType: kmsg.ConfigTypeString, allowed: "User:NAME;User:NAME;... with semicolons", clean: clean}, split}
}
