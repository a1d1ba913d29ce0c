package config

import (
	"maps"
	"strings"
	"testing"
)

const (
	brokerFile = `process.roles=broker
node.id=1
controller.quorum.voters=101@c1:9093,102@c2:9093
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://b1:9092
log.dirs=/var/lib/kontiki
`
	asController = "process.roles=controller\nnode.id=101\nlisteners=CONTROLLER://c1:9093\n"
	asCombined   = "process.roles=broker,controller\nnode.id=101\nlisteners=PLAINTEXT://b1:9092,CONTROLLER://:9093\n"
)

// parse reads brokerFile with more lines after it. The value "unset" removes a setting.
func parse(t *testing.T, lines string, role Role) (*Config, error) {
	t.Helper()
	given, err := ParseProperties([]byte(brokerFile + lines))
	if err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(given, func(_, value string) bool { return value == "unset" })
	return Parse(given, role)
}

func mustParse(t *testing.T, lines string, role Role) *Config {
	t.Helper()
	c, err := parse(t, lines, role)
	if err != nil {
		t.Fatalf("%q: %v", lines, err)
	}
	return c
}

func wantLine(t *testing.T, input any, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.ContainsAny(err.Error(), "\r\n") {
		t.Errorf("%.100q: got error %v, want one line with %q", input, err, want)
	}
}
