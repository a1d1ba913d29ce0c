package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/sasl"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	// greetingFrameBytes bounds every request before a login, but one that may hold a token.
	greetingFrameBytes = 4 << 10
	// mostGreetings lets a client ask for versions again in an older layout, and then shake hands.
	mostGreetings = 4
)

// A stage is how far a connection's login has got.
type stage uint8

const (
	unidentified stage = iota // nothing has been served
	greeting                  // SaslHandshake is due
	exchanging                // SaslAuthenticate is due
	bareTokens                // after SaslHandshake v0, the mechanism's messages have no header
	expiring                  // logged in, until login.expires
	settled                   // logged in, or without need to, for as long as the connection lasts
)

// login is a session's progress with its listener's door.
type login struct {
	door      *door
	greetings int
	mechanism string
	exchange  sasl.Exchange
	expires   time.Time // set once a login that must be repeated has succeeded
}

func (l *login) isRepeated() bool { return !l.expires.IsZero() }

func (l *login) hasExpired() bool { return l.isRepeated() && time.Until(l.expires) <= 0 }

func (s *Server) loginRoutes() []Route {
	return []Route{
		Parked(0, 1, s.saslHandshake).Needs(Open).MaxFrame(apiVersionsFrameBytes),
		Parked(0, 2, s.saslAuthenticate).Needs(Open),
	}
}

// screen judges a frame from a connection that has yet to log in, before any memory is spent on it.
func (d *door) screen(conn *reactor.Conn, size int, head []byte) error {
	session := sessionOf(conn)
	limit := d.mostBytes(session.login.mechanism)
	if session.stage != bareTokens {
		key := keyOf(head)
		if key != kmsg.ApiVersions && key != kmsg.SASLHandshake && (key != kmsg.SASLAuthenticate || session.stage != exchanging) {
			return fmt.Errorf("a request (%s) came before the SASL login; set the client's security.protocol to %s", key.Name(), d.protocol)
		}
	}
	switch {
	case size > limit:
		return fmt.Errorf("a request of %d bytes came before the SASL login; the limit is %d", size, limit)
	case session.stage <= greeting && session.login.greetings >= mostGreetings:
		return fmt.Errorf("%d requests have not led to a SASL login", mostGreetings)
	}
	return nil
}

func (d *door) mostBytes(mechanism string) int {
	if mechanism == config.OAuthBearer {
		return d.loginBytes
	}
	return min(d.loginBytes, greetingFrameBytes)
}

var errSessionExpired = errors.New("its SASL session has expired, and it has not logged in again (connections.max.reauth.ms, or its token's expiry)")

// checkLogin is for each request of a session that is not settled. It reports whether it has dealt with the request itself.
func (s *Server) checkLogin(c *Call, frame []byte) (dealt bool, err error) {
	session, key := c.session, keyOf(frame)
	if err := s.identify(c.request.Conn()); err != nil {
		return false, err
	}
	c.Principal = session.principal
	switch session.stage {
	case greeting:
		session.login.greetings++
	case bareTokens:
		c.Aside(func() { s.step(c, frame) })
		return true, nil
	case exchanging:
		if key != kmsg.SASLAuthenticate && key != kmsg.SASLHandshake {
			return false, fmt.Errorf("a request (%s) came in the middle of a SASL login", key.Name())
		}
	case expiring:
		if key != kmsg.SASLHandshake && session.login.hasExpired() {
			return false, errSessionExpired
		}
	}
	return false, nil
}

// identify gives a new session the principal that its connection alone has.
func (s *Server) identify(conn *reactor.Conn) error {
	session := sessionOf(conn)
	if session.stage != unidentified {
		return nil
	}
	d, principal, next := s.doors[conn.Listener], anonymous, settled
	switch {
	case d == nil:
	case d.sasl != nil:
		next = greeting
	case conn.TLS() != nil:
		var err error
		if principal, err = d.principalOf(conn.TLS()); err != nil {
			d.failures.Add(1)
			return err
		}
		d.logins.Add(1)
	}
	session.login.door, session.principal, session.stage = d, principal, next
	return nil
}

func (s *Server) saslHandshake(c *Call, req *kmsg.SASLHandshakeRequest) {
	session, l := c.session, &c.session.login
	resp := &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
	switch {
	case session.stage == settled:
		c.Reply(resp)
		return
	case session.stage == exchanging, l.isRepeated() && req.Version == 0:
		s.turnAway(c, resp, "SaslHandshake came out of turn")
		return
	}
	resp.ErrorCode, resp.SupportedMechanisms = 0, l.door.sasl.Mechanisms()
	switch {
	case !slices.Contains(resp.SupportedMechanisms, req.Mechanism):
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		s.turnAway(c, resp, fmt.Sprintf("the mechanism %.40q is not in sasl.enabled.mechanisms", req.Mechanism))
		return
	case l.isRepeated() && req.Mechanism != l.mechanism:
		l.exchange = refusedExchange(fmt.Sprintf("SASL mechanism '%s' requested by client is not supported for re-authentication of mechanism '%s'", req.Mechanism, l.mechanism))
	default:
		l.mechanism, l.exchange = req.Mechanism, l.door.sasl.Begin(req.Mechanism)
	}
	if session.stage = exchanging; req.Version == 0 {
		session.stage = bareTokens
	}
	c.Reply(resp)
}

func (s *Server) saslAuthenticate(c *Call, req *kmsg.SASLAuthenticateRequest) {
	if c.session.stage != exchanging {
		c.Reply(&kmsg.SASLAuthenticateResponse{
			ErrorCode: kerr.IllegalSaslState.Code, ErrorMessage: new("SaslAuthenticate request received after successful authentication"),
		})
		return
	}
	if l := &c.session.login; len(req.SASLAuthBytes) > l.door.mostBytes(l.mechanism) { // A repeated login is not screened.
		l.exchange = refusedExchange(fmt.Sprintf("Authentication failed: a SASL message may have up to %d bytes", l.door.mostBytes(l.mechanism)))
	}
	c.Aside(func() { s.step(c, req.SASLAuthBytes) })
}

// step answers one of a mechanism's messages. It has a goroutine, as it may verify a signature or wait for keys.
func (s *Server) step(c *Call, message []byte) {
	session, l := c.session, &c.session.login
	bare := session.stage == bareTokens
	answer, who, refused := l.exchange.Step(c.Context(), message)
	if who != nil && l.isRepeated() && "User:"+who.User != session.principal {
		told := fmt.Sprintf("Cannot change principals during re-authentication from %.200q to %.200q", session.principal, "User:"+who.User)
		refused = &sasl.Refusal{Told: told, Reason: told}
	}
	if refused != nil {
		var resp kmsg.Response
		if !bare {
			resp = &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.SaslAuthenticationFailed.Code, ErrorMessage: new(l.explain(refused))}
		}
		s.turnAway(c, resp, refused.Reason)
		return
	}
	var lifetime time.Duration
	if who != nil {
		lifetime = session.logIn(*who)
		c.request.Conn().MarkLoggedIn()
	}
	if bare {
		reply := reactor.NewReply()
		reply.Bytes = append(reply.Bytes, answer...)
		c.request.Reply(reply)
		return
	}
	c.Reply(&kmsg.SASLAuthenticateResponse{SASLAuthBytes: answer, SessionLifetimeMillis: lifetime.Milliseconds()})
}

// logIn returns how long the session lasts (KIP-368), or 0 for as long as its connection.
func (s *session) logIn(who sasl.Identity) (lifetime time.Duration) {
	l := &s.login
	l.door.logins.Add(1)
	s.principal, lifetime = "User:"+who.User, l.door.sasl.MaxSession(l.mechanism)
	if left := max(time.Until(who.Expires), time.Millisecond); !who.Expires.IsZero() && (lifetime == 0 || left < lifetime) {
		lifetime = left
	}
	l.exchange, l.expires, s.stage = nil, time.Time{}, settled
	if lifetime > 0 {
		l.expires, s.stage = time.Now().Add(lifetime), expiring
	}
	return lifetime
}

// explain has Kafka's words.
func (l *login) explain(refused *sasl.Refusal) string {
	if refused.Told != "" {
		return refused.Told
	}
	during := "authentication"
	if l.isRepeated() {
		during = "re-authentication"
	}
	return fmt.Sprintf("Authentication failed during %s due to invalid credentials with SASL mechanism %s", during, l.mechanism)
}

// turnAway ends a failed login. After the listener's delay it sends resp, if there is one, and closes the connection.
func (s *Server) turnAway(c *Call, resp kmsg.Response, reason string) {
	l := &c.session.login
	failures := l.door.failures.Add(1)
	l.door.failureLog.Do(func() {
		s.log.Warn("a login failed", "listener", c.Listener, "remote", c.Remote, "mechanism", l.mechanism, "reason", reason, "failures_so_far", failures)
	})
	var reply *reactor.Reply
	if resp != nil {
		resp.SetVersion(c.header.Version)
		if c.meter != nil {
			c.meter.countErrors(resp)
		}
		reply = reactor.NewReply()
		reply.Bytes = resp.AppendTo(wire.AppendResponseHeader(reply.Bytes, c.header))
	}
	c.request.Dismiss(reply, l.door.failureDelay)
}

// refusedExchange refuses whatever comes, in these words.
type refusedExchange string

func (e refusedExchange) Step(context.Context, []byte) ([]byte, *sasl.Identity, *sasl.Refusal) {
	return nil, nil, &sasl.Refusal{Told: string(e), Reason: string(e)}
}
