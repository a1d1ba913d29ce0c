package reactor

import (
	"context"
	"crypto/tls"
	"net"
)

// A tlsSession is a tls.Conn that can be moved from one way of reaching its socket to another.
type tlsSession struct {
	*tls.Conn
	beneath struct{ net.Conn }
}

func newTLSSession(side func(net.Conn, *tls.Config) *tls.Conn, conn net.Conn, config *tls.Config) *tlsSession {
	s := new(tlsSession)
	s.beneath.Conn = conn
	s.Conn = side(&s.beneath, config)
	return s
}

// over carries on a session, which nobody may be using, on socket.
func (s *tlsSession) over(socket net.Conn) net.Conn {
	s.beneath.Conn = socket
	return &tlsStream{Conn: s.Conn, session: s, socket: socket}
}

// A tlsStream is a session whose Close closes the socket without a word. That of tls.Conn
// writes, which may wait for seconds and which only a guest itself may do on its socket.
type tlsStream struct {
	net.Conn
	session *tlsSession
	socket  net.Conn
}

func (s *tlsStream) Close() error { return s.socket.Close() }

// NetConn is the socket, as with tls.Conn.
func (s *tlsStream) NetConn() net.Conn { return s.socket }

// ClientTLS makes a client's handshake on socket, which it closes if that fails. Any goroutine may
// close the result, and a Guest may adopt it. A guest calls it off the processor, as it does to dial.
func ClientTLS(ctx context.Context, socket net.Conn, config *tls.Config) (net.Conn, error) {
	session := newTLSSession(tls.Client, socket, config)
	if err := session.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return session.over(socket), nil
}

// TLS describes the connection's TLS session. It is nil for plaintext.
func (c *Conn) TLS() *tls.ConnectionState {
	if c.tls == nil {
		return nil
	}
	return c.tls.state
}
