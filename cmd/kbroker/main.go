// Kbroker runs a Kontiki broker: kbroker FILE [--override NAME=VALUE]...
package main

import (
	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/daemon"
	"github.com/kontiki-log/kontiki/server"
)

func main() {
	daemon.Main(config.RoleBroker, func(cfg *config.Config, log hclog.Logger) (daemon.Node, error) {
		return server.Start(server.Options{Config: cfg, Logger: log})
	}, server.ErrRestored)
}
