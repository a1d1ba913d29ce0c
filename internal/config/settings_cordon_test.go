package config

import (
	"strings"
	"testing"
)

func TestCordonedLogDirs(t *testing.T) {
	parse := func(cordoned string) (*Config, error) {
		return Parse(map[string]string{
			"process.roles": "broker", "node.id": "1", "controller.quorum.voters": "101@localhost:9093", "controller.listener.names": "CONTROLLER",
			"listeners": "PLAINTEXT://localhost:9092", "log.dirs": "/a,/b", "cordoned.log.dirs": cordoned,
		}, RoleBroker)
	}
	for text, want := range map[string][2]bool{"": {}, " * ": {true, true}, "/b/": {false, true}, "/b, /a": {true, true}} {
		c, err := parse(text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		if got := [2]bool{c.IsCordoned("/a"), c.IsCordoned("/b")}; got != want {
			t.Errorf("%q cordons %v, want %v", text, got, want)
		}
		if c.WithDynamic(nil, map[string]string{CordonedLogDirs.Name: ""}).IsCordoned("/b") {
			t.Errorf("%q beats an empty live value", text)
		}
	}
	for text, want := range map[string]string{"*,/a": "* alone", "/c": `"/c", which is not in log.dirs (/a,/b)`} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got error %v, want one with %q", text, err, want)
		}
	}
}
