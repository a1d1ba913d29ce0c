package fuzz

import (
	"crypto/tls"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
)

// Who a session is on a secured cluster, if not one of its users.
const (
	// stranger shakes hands by TLS, and knows no password.
	stranger = "stranger"
	// passerBy speaks to the port as if it had no TLS.
	passerBy = "passer-by"
)

// callers take turns on a secured cluster. Bob has only such rights as the super user's requests happen to give him.
var callers = []string{devcluster.Admin, stranger, devcluster.Bob, devcluster.Admin, stranger, devcluster.Bob, passerBy}

var (
	logins = family{kmsg.SASLHandshake, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.SASLAuthenticate, kmsg.ApiVersions}
	access = family{
		kmsg.CreateACLs, kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs,
		kmsg.AlterUserSCRAMCredentials, kmsg.DescribeUserSCRAMCredentials, kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas,
	}
	loginMessages = []string{
		"\x00admin\x00guess", "admin\x00nobody\x00guess", "n,,n=t,r=nonce", "n,a=t,n=t,r=nonce,more=x", "c=biws,r=nonce,p=cHJvb2Y=",
		"n,,\x01auth=Bearer e30.e30.\x01\x01", "\x01",
	}
)

// become makes the next connections those of another caller.
func (s *session) become(caller string) {
	s.hangUp()
	s.caller = caller
}

// logIn takes a new connection as far as the session's caller can.
func (s *session) logIn() {
	if s.security == nil || s.caller == passerBy {
		return
	}
	host, _, _ := net.SplitHostPort(s.address) // It has been dialled.
	secured := tls.Client(s.conn.Conn, &tls.Config{RootCAs: s.security.CA.Pool(), ServerName: host})
	if err := secured.HandshakeContext(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	if s.conn.Conn = secured; s.caller == stranger {
		return
	}
	s.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	reply := s.ask(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + s.caller + "\x00" + s.security.Password(s.caller))})
	if code := reply.(*kmsg.SASLAuthenticateResponse).ErrorCode; code != 0 {
		s.t.Fatalf("%s cannot log in: error %d", s.caller, code)
	}
}

// mayBeAnswered says whether the caller has a right to any reply at all.
func (s *session) mayBeAnswered(req kmsg.Request) bool {
	return s.caller != stranger || slices.Contains(logins, kmsg.Key(req.Key()))
}

// spareTheSession keeps a quota from being a default, which would rightly slow the test's own connections.
func spareTheSession(req kmsg.Request) {
	if alter, ok := req.(*kmsg.AlterClientQuotasRequest); ok {
		for _, entry := range alter.Entries {
			for i, part := range entry.Entity {
				if part.Name == nil {
					entry.Entity[i].Name = new("192.0.2.1")
				}
			}
		}
	}
}

// shutsOut is true of the name of a setting that could rightly keep the test's own connections out.
func shutsOut(name string) bool { return strings.Contains(name, "connection") }
