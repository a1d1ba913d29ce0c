package ctl

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/certs"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/peer"
)

// renewalNotice is how long before its end a certificate is warned of.
const renewalNotice = 14 * 24 * time.Hour

func (e *examination) certificates() (found checks) {
	for _, cfg := range e.roles {
		for _, l := range cfg.Listeners {
			if cfg.Security(l.Name).UsesTLS() {
				found = append(found, e.certificate(l)...)
			}
		}
	}
	return found
}

func (e *examination) certificate(l config.Listener) (found checks) {
	s := e.cfg.Security(l.Name)
	expires, err := certs.Check(s)
	until := fmt.Sprintf("the certificate of listener %s is valid until %s", l.Name, expires.UTC().Format(time.RFC3339))
	switch {
	case err != nil:
		found.add(health.Problem, "certificate", e.cfg.Conceal(err).Error(), "correct that, as the user that will run the node")
		return found
	case time.Until(expires) < renewalNotice:
		found.add(health.Warning, "certificate", until, "write a new one over it; a running node needs no restart")
	default:
		found.pass("certificate", "%s", until)
	}
	if l.Name != e.cfg.InterBrokerListener && !slices.Contains(e.cfg.ControllerListeners, l.Name) {
		return found
	}
	dialer, err := certs.Client(s, nil)
	if err == nil {
		err = dialer.CheckOwn(l.AdvertisedHost)
	}
	if err != nil {
		found.add(health.Warning, "certificate", fmt.Sprintf("a node with this trust store would refuse the certificate of listener %s: %v", l.Name, e.cfg.Conceal(err)),
			"issue one that names "+l.AdvertisedHost+", from an authority in the trust store")
	}
	return found
}

// asNode is ctx for dialling listeners with the node's own credentials.
func (e *examination) asNode(ctx context.Context, listeners ...string) (context.Context, error) {
	security, err := peer.NodeSecurity(e.cfg, hclog.NewNullLogger(), listeners...)
	return credentials{security, security}.in(ctx), e.cfg.Conceal(err)
}
