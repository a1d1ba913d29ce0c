package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func (c *Conn) encrypt(ctx context.Context, e *entrance) error {
	if e.tls == nil {
		return nil
	}
	host, _, _ := net.SplitHostPort(c.address)
	socket, err := reactor.ClientTLS(ctx, c.socket, e.tls(host))
	if err != nil {
		return fmt.Errorf("TLS handshake with %s: %w", c.address, err)
	}
	c.socket = socket
	return nil
}

// logIn goes through SASL. A guest leaves its processor for each of the mechanism's steps, which may fetch a token or derive a key.
func (c *Conn) logIn(ctx context.Context, deadline time.Time) error {
	name := c.mechanism.Name()
	c.guest.Leave()
	session, message, err := c.mechanism.Authenticate(ctx, c.address)
	if err != nil {
		return &loginError{name, c.address, err}
	}
	shaken, err := c.shakeHands(ctx, deadline, name)
	switch {
	case err != nil:
		return err
	case shaken.ErrorCode == kerr.IllegalSaslState.Code:
		return fmt.Errorf("%s takes no SASL login", c.address)
	case shaken.ErrorCode != 0:
		return &loginError{name, c.address, fmt.Errorf("%w; it offers %.40q", kerr.ErrorForCode(shaken.ErrorCode), shaken.SupportedMechanisms)}
	}
	for done := false; !done; {
		asked := time.Now()
		resp, err := c.do(ctx, deadline, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message})
		if err != nil {
			return err
		}
		answer := resp.(*kmsg.SASLAuthenticateResponse)
		c.guest.Leave()
		if err = wire.ErrorFor(answer.ErrorCode, answer.ErrorMessage); err == nil {
			done, message, err = session.Challenge(answer.SASLAuthBytes)
		}
		if err != nil {
			return &loginError{name, c.address, err}
		}
		if done && answer.SessionLifetimeMillis > 0 {
			c.renewAt = asked.Add(time.Duration(min(answer.SessionLifetimeMillis, longestSession.Milliseconds())) * time.Millisecond / 2)
		}
	}
	return nil
}

const (
	// longestSession keeps a server's number from overflowing a Duration.
	longestSession = 365 * 24 * time.Hour
	// renewalTimeout bounds a later login, which has no dialer's timeout.
	renewalTimeout = 30 * time.Second
)

func (c *Conn) shakeHands(ctx context.Context, deadline time.Time, mechanism string) (*kmsg.SASLHandshakeResponse, error) {
	resp, err := c.do(ctx, deadline, &kmsg.SASLHandshakeRequest{Mechanism: mechanism})
	if err != nil {
		return nil, err
	}
	return resp.(*kmsg.SASLHandshakeResponse), nil
}

// renew logs in again, or closes the Conn.
func (c *Conn) renew(deadline time.Time) error {
	c.renewAt = time.Time{}
	if latest := time.Now().Add(renewalTimeout); deadline.IsZero() || deadline.After(latest) {
		deadline = latest
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	err := c.logIn(ctx, deadline)
	if err != nil {
		c.Close()
	}
	return err
}

// expectNoLogin tells a listener without SASL from one with it, since both answer ApiVersions.
func (c *Conn) expectNoLogin(ctx context.Context) error {
	shaken, err := c.shakeHands(ctx, time.Time{}, "")
	if err == nil && shaken.ErrorCode != kerr.IllegalSaslState.Code {
		err = fmt.Errorf("%s wants a SASL login", c.address)
	}
	return err
}

// loginError is a login that failed for another reason than the connection.
type loginError struct {
	mechanism, address string
	cause              error
}

func (e *loginError) Unwrap() error { return e.cause }

func (e *loginError) Error() string {
	return fmt.Sprintf("cannot log in to %s by %s: %v", e.address, e.mechanism, e.cause)
}

// IsRefusal reports whether either side did not accept the other's credentials.
func IsRefusal(err error) bool {
	_, login := errors.AsType[*loginError](err)
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	alert, isNetwork := errors.AsType[*net.OpError](err)
	return login || certificate || isNetwork && alert.Op == "remote error" // That is how crypto/tls reports an alert.
}
