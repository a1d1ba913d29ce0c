package config

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// How a node is watched.
var (
	HTTPListener = declare(brokers, "kontiki.http.listener", "", hostAndPort(),
		"Where a broker serves /metrics, /healthz, /readyz and profiles, without authentication. An empty host means every interface.")
	ControllerHTTPListener = declare(controllers, "kontiki.controller.http.listener", "", hostAndPort(),
		"What kontiki.http.listener is to a broker, for a controller. It has a name of its own so that both roles can share one file.")
	LogFormat = declare(both, "kontiki.log.format", "text", oneOf("text", "json"),
		"Whether each line of the log is text or a JSON object.")
)

// HTTPListenerOf returns the setting that gives a role's HTTP address.
func HTTPListenerOf(role Role) Setting[string] {
	if role == RoleController {
		return ControllerHTTPListener
	}
	return HTTPListener
}

func hostAndPort() kind[string] {
	return kind[string]{syntax{
		wireType: kmsg.ConfigTypeString, allowed: "HOST:PORT with a port from 1 to 65535, such as localhost:9404",
		clean: func(text string) (string, bool) {
			at, ok := parseAddress(text)
			if text == "" {
				return "", true
			}
			return at.String(), ok && at.port != 0
		},
	}, verbatim}
}

func (c *Config) checkHTTPListeners() error {
	broker, controller := HTTPListener.Get(c), ControllerHTTPListener.Get(c)
	switch {
	case broker == "":
	case !c.HasRole(RoleBroker) && controller == "":
		c.warnf("%s is for brokers, so this controller serves no metrics: set %s", HTTPListener.Name, ControllerHTTPListener.Name)
	case len(c.Roles) > 1 && broker == controller:
		return fmt.Errorf("%s and %s are both %s, but each role is a process of its own: give them different ports",
			HTTPListener.Name, ControllerHTTPListener.Name, broker)
	}
	return nil
}
