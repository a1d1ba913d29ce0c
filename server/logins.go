package server

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/metadata"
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
	return b.logins.Credential(img.Credentials(), img, mechanism, user)
}

func (b *Broker) limitConnections(img *metadata.Image, d metadata.Delta) {
	if !b.isReady() || d.NodeConfigs {
		b.network.SetLimits(b.settings(img))
	}
}

// protocolNumber is Kafka's number for a security protocol.
func protocolNumber(protocol string) int16 {
	return int16(slices.Index([]string{config.Plaintext, config.SSL, config.SASLPlaintext, config.SASLSSL}, protocol))
}
