package quorum

import (
	"time"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/sasl"
)

// provisionalSession is how soon a login that was taken on the word of this controller's file is checked against the metadata.
const provisionalSession = 30 * time.Second

// logins is how a controller logs in to the others, and lets them in before it has the metadata.
type logins struct {
	security *peer.Security
	// own has the SCRAM logins that this controller dials with.
	own         map[scramUser]sasl.Credential
	hasCaughtUp func() bool
}

type scramUser struct{ mechanism, name string }

func (c *Controller) prepareLogins() (err error) {
	c.logins.own = map[scramUser]sasl.Credential{}
	for _, listener := range c.cfg.ControllerListeners {
		login := c.cfg.Security(listener).Login
		credential, isScram, err := sasl.CredentialOf(login, c.dirs.ClusterID)
		if err != nil {
			return err
		}
		if isScram {
			credential.Lifetime = provisionalSession
			c.logins.own[scramUser{login.Mechanism, login.User}] = credential
		}
	}
	c.logins.security, err = peer.NodeSecurity(c.cfg, c.log.Named("network"), c.cfg.ControllerListeners...)
	return err
}

// credential is a sasl.Credentials. Until it has caught up, a controller accepts the login in its
// own file: what it last knew may be out of date, and only a leader that can log in can tell it more.
func (c *Controller) credential(mechanism, user string) (sasl.Credential, bool) {
	if own, ok := c.logins.own[scramUser{mechanism, user}]; ok && !c.logins.hasCaughtUp() {
		return own, true
	}
	return accessapi.Credential(c.credentials(), mechanism, user)
}
