//go:build interop

package differential

import (
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
)

// A client has one connection to each node of a cluster, and replaces one that the node closes.
type client struct {
	*cluster
	user  string // in a secured cluster
	conns map[int32]*wiretest.Conn
}

func newClient(t *testing.T, c *cluster, user string) client {
	conns := map[int32]*wiretest.Conn{}
	t.Cleanup(func() {
		for _, conn := range conns {
			conn.Close()
		}
	})
	return client{c, user, conns}
}

// exchange returns nil if the node closes the connection. For a request that has no
// reply, it returns an empty one if the connection survives.
func (c client) exchange(node int32, req kmsg.Request) (resp kmsg.Response, err error) {
	conn := c.conns[node]
	if conn == nil {
		if conn, err = wiretest.Dial(c.Addresses[node]); err != nil {
			return nil, err
		}
		if c.conns[node] = conn; c.security != nil {
			if err := conn.LogIn(c.user, c.security.Password(c.user)); err != nil {
				return nil, fmt.Errorf("logging in to node %d of %s: %w", node, c.Name, err)
			}
		}
	}
	if wiretest.ExpectsReply(req) {
		resp, err = conn.Do(req)
	} else if err = conn.Send(req); err == nil {
		resp = req.ResponseKind()
		_, err = conn.Do(kmsg.NewPtrApiVersionsRequest())
	}
	if err == nil {
		return resp, nil
	}
	conn.Close()
	delete(c.conns, node)
	if errors.Is(err, wiretest.ErrClosed) {
		return nil, nil
	}
	return nil, fmt.Errorf("%s v%d to node %d of %s: %w", kmsg.NameForKey(req.Key()), req.GetVersion(), node, c.Name, err)
}
