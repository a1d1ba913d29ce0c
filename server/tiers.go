package server

import (
	"fmt"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/objects"
	"github.com/kontiki-log/kontiki/internal/tier"
)

// openRemote makes ready the store of tiered topics, if there is to be one.
func (b *Broker) openRemote() (err error) {
	switch {
	case !config.RemoteStorageEnable.Get(b.config):
		b.remote = nil
	case b.remote == nil:
		b.remote, err = objects.Open(b.config)
	}
	return err
}

// checkRemote stops a broker that the store refuses, unless it has logs. Those must be served whatever the store does.
func (b *Broker) checkRemote() error {
	if b.remote == nil || len(b.store.Logs()) > 0 {
		return nil
	}
	if err := tier.Refusal(b.ctx, b.remote, b.dirs.ClusterID); err != nil {
		return fmt.Errorf("cannot use the remote store (%s): %w", config.RemoteURL.Name, err)
	}
	return nil
}

func (b *Broker) newTiers() *tier.Service {
	return tier.New(tier.Options{Config: b.config, ClusterID: b.dirs.ClusterID, Store: b.remote, Controller: b.controller, Logger: b.log.Named("tiering")})
}
