package server

import (
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/sasl"
)

// prepareLogins loads what this broker needs to connect to other brokers and to the controllers.
func (b *Broker) prepareLogins() (err error) {
	log := b.log.Named("network")
	if b.dialer.Security, err = peer.NodeSecurity(b.config, log, b.config.InterBrokerListener); err != nil {
		return err
	}
	b.toControllers, err = peer.NodeSecurity(b.config, log, b.config.ControllerListeners...)
	return err
}

// credential is a sasl.Credentials.
func (b *Broker) credential(mechanism, user string) (sasl.Credential, bool) {
	img := b.image.Load()
	return b.logins.Credential(img.ClusterID(), img, mechanism, user)
}
