package api

import (
	"fmt"
	"io"
	"net"
	"time"

	"github.com/kontiki-log/kontiki/internal/reactor"
)

// mayDivert lets only a node speak another protocol.
func (s *Server) mayDivert(conn *reactor.Conn) error {
	if err := s.identify(conn); err != nil {
		return err
	}
	switch session := sessionOf(conn); {
	case session.stage != settled && session.stage != expiring:
		return fmt.Errorf("a controller's greeting came before the SASL login; listener %s is %s", conn.Listener, session.login.door.protocol)
	case session.login.hasExpired():
		return errSessionExpired
	case !s.mayActAsNode(session.principal, conn.Listener, conn.Remote):
		return fmt.Errorf("%.200q may not join the controllers' quorum, as it lacks ClusterAction; put the controllers' principals in super.users", session.principal)
	}
	return nil
}

func (s *Server) divert(socket net.Conn) {
	if l := sessionOf(socket.(*reactor.Diverted).From).login; l.isRepeated() {
		socket = &expiringConn{Conn: socket, expires: l.expires}
	}
	s.options.Divert(socket)
}

// expiringConn ends at the first request after its session has expired, and its peer then dials
// again. A request that is under way, such as a snapshot, is not cut short.
type expiringConn struct {
	net.Conn
	expires  time.Time
	answered bool
}

func (c *expiringConn) Write(b []byte) (int, error) {
	c.answered = true
	return c.Conn.Write(b)
}

func (c *expiringConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if c.answered && time.Until(c.expires) <= 0 {
		return 0, io.EOF
	}
	c.answered = false
	return n, err
}
