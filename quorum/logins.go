package quorum

import (
	"fmt"
	"net"
	"time"

	"github.com/kontiki-log/kontiki/internal/accessapi"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/metadata"
)

// provisionalSession is how soon a login that was taken on the word of this controller's file is checked against the metadata.
const provisionalSession = 30 * time.Second

const raftConnectTimeout = 2 * time.Second

// logins is how a controller logs in to the others, and lets them in before it has the metadata.
type logins struct {
	security *peer.Security
	users    accessapi.Logins
	// own has the SCRAM logins that this controller dials with.
	own         map[scramUser]sasl.Credential
	hasCaughtUp func() bool
}

type scramUser struct{ mechanism, name string }

func (c *Controller) prepareLogins() (err error) {
	c.logins.own = map[scramUser]sasl.Credential{}
	for _, listener := range c.cfg.ControllerListeners {
		login := c.cfg.Security(listener).Login
		if metadata.ScramMechanismNamed(login.Mechanism) == 0 {
			continue
		}
		// With the salt that it would show otherwise, the challenge does not single out the nodes' user.
		like, _ := c.stored(login.Mechanism, login.User)
		credential, err := sasl.CredentialOf(login, like)
		if err != nil {
			return err
		}
		credential.Lifetime = provisionalSession
		c.logins.own[scramUser{login.Mechanism, login.User}] = credential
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
	return c.stored(mechanism, user)
}

func (c *Controller) stored(mechanism, user string) (sasl.Credential, bool) {
	return c.logins.users.Credential(c.dirs.ClusterID, c.users(), mechanism, user)
}

// raftDialer leaves the time for a login to raft's transport. TCP gets less, as its own retries grow far apart.
func (c *Controller) raftDialer() peer.Dialer {
	return peer.Dialer{
		ClientID: fmt.Sprintf("controller-%d", c.cfg.NodeID), Security: c.logins.security,
		Connect: (&net.Dialer{Timeout: raftConnectTimeout}).DialContext,
	}
}
