package server

import (
	"context"
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const advertisedCheckTimeout = 5 * time.Second

// checkAdvertised warns of an advertised address that does not lead back to this
// broker. It cannot be an error: behind NAT the address may work for clients alone.
func (b *Broker) checkAdvertised(ctx context.Context, endpoints []metadata.Endpoint) {
	for _, endpoint := range endpoints {
		if err := b.answersAt(ctx, endpoint); err != nil && ctx.Err() == nil {
			b.log.Warn("an advertised address does not lead back to this broker; clients will be sent there, so check advertised.listeners",
				"listener", endpoint.Listener, "address", endpoint.Address(), "error", err)
		}
	}
}

func (b *Broker) answersAt(ctx context.Context, endpoint metadata.Endpoint) error {
	ctx, cancel := context.WithTimeout(ctx, advertisedCheckTimeout)
	defer cancel()
	dialer := b.dialer
	if endpoint.Listener != b.config.InterBrokerListener {
		dialer.Security = nil
		// The broker has no identity on this listener, so it can only see that something listens.
		if b.config.Security(endpoint.Listener).Protocol != config.Plaintext || b.config.HasAuthorizer() {
			socket, err := dialer.Stream(ctx, endpoint.Address())
			if err == nil {
				socket.Close()
			}
			return err
		}
	}
	conn, err := dialer.Dial(ctx, endpoint.Address())
	if err != nil {
		return err
	}
	defer conn.Close()
	node, err := peer.Ask(ctx, conn, wire.VoterStatus, struct{}{})
	if err != nil {
		return fmt.Errorf("another server answers there: %w", err)
	}
	if own := b.status(); node.NodeID != own.NodeID || node.ClusterID != own.ClusterID || node.Role != own.Role {
		return fmt.Errorf("node %d of cluster %q answers there", node.NodeID, node.ClusterID)
	}
	return nil
}
