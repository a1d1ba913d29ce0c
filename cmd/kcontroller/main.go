// Kcontroller runs a Kontiki controller: kcontroller FILE [--override NAME=VALUE]...
package main

import (
	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/daemon"
	"github.com/kontiki-log/kontiki/quorum"
)

func main() {
	daemon.Main(config.RoleController, func(cfg *config.Config, log hclog.Logger) (daemon.Node, error) {
		return quorum.Start(quorum.Options{Config: cfg, Logger: log})
	})
}
