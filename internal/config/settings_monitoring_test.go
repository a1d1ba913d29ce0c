package config

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func parseCombined(extra map[string]string) (*Config, error) {
	given := map[string]string{
		"process.roles": "broker,controller", "node.id": "1", "controller.quorum.voters": "1@localhost:9093", "log.dirs": "/data",
		"controller.listener.names": "CONTROLLER", "listeners": "PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
	}
	maps.Copy(given, extra)
	return Parse(given, RoleBroker)
}

func TestHTTPListenersAreChecked(t *testing.T) {
	for _, bad := range []string{"9404", "localhost", "http://localhost:9404", ":0", ":65536", ":1,:2"} {
		if _, err := parseCombined(map[string]string{HTTPListener.Name: bad}); err == nil || !strings.Contains(err.Error(), "HOST:PORT") {
			t.Errorf("%q: %v", bad, err)
		}
	}
	_, err := parseCombined(map[string]string{HTTPListener.Name: ":9404", ControllerHTTPListener.Name: ":9404"})
	if err == nil || !strings.Contains(err.Error(), "different ports") {
		t.Errorf("one address for both roles: %v", err)
	}
	c, err := parseCombined(map[string]string{HTTPListener.Name: " [::1]:9404 ", ControllerHTTPListener.Name: ""})
	if err != nil || HTTPListenerOf(RoleBroker).Get(c) != "[::1]:9404" || HTTPListenerOf(RoleController).Get(c) != "" {
		t.Errorf("an address for the broker alone: %v", err)
	}
}

func TestOnlySettingsThatDifferCountAsOverridden(t *testing.T) {
	c, err := parseCombined(map[string]string{"log.retention.hours": "1", "min.insync.replicas": "2"})
	if err != nil {
		t.Fatal(err)
	}
	same := map[string]string{"log.retention.ms": "3600000", "min.insync.replicas": "2", "message.max.bytes": "5000"}
	if got := c.WithDynamic(same, nil).OverriddenByCluster(); len(got) > 0 {
		t.Errorf("equal values: %v", got)
	}
	got := c.WithDynamic(map[string]string{"log.retention.ms": "60000", "min.insync.replicas": "1"}, nil).OverriddenByCluster()
	if want := []Overridden{{"log.retention.hours", "1", "log.retention.ms=60000"}, {"min.insync.replicas", "2", "min.insync.replicas=1"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
