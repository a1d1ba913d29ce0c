package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	defaultDialTimeout   = 3 * time.Second
	defaultMaxReplyBytes = 256 << 20
	maxVersionsBytes     = 64 << 10
	// loginTime is for up to three round trips, and a key to be derived or a token fetched.
	loginTime = 3 * time.Second
)

// Dialer says how to connect to other nodes. The zero value works.
type Dialer struct {
	ClientID string
	// Timeout bounds connecting and agreeing on versions: a frozen process accepts
	// connections but never answers. The default is 3 s, and 1 s for a Quorum, which
	// has other addresses to try. A node that has answered gets loginTime more, under Security.
	Timeout time.Duration
	// MaxReplyBytes bounds one reply. The default is 256 MiB.
	MaxReplyBytes int
	// Connect opens the transport. The default is plain TCP.
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
	// Security, if set, has connections encrypted and logged in.
	Security *Security
	// Guest, if set, adopts each connection, and is then the only one that may dial or make calls.
	Guest *reactor.Guest
	// Admit, if set, may refuse a new connection before anything else uses it.
	Admit func(context.Context, *Conn) error
}

// Dial connects to address, learns which versions it serves, and logs in.
func (d Dialer) Dial(ctx context.Context, address string) (*Conn, error) {
	timeout := cmp.Or(d.Timeout, defaultDialTimeout)
	greeting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if d.Security != nil {
		timeout = max(timeout, timeout+loginTime) // The sum overflows for a caller that sets no bound.
	}
	ctx, cancel = context.WithTimeout(ctx, timeout)
	defer cancel()
	c, err := d.open(ctx, greeting, address, (*Conn).learnVersions)
	if err != nil {
		return nil, err
	}
	// A guest adopts the socket last, so that no handshake runs on a processor.
	adopted, err := d.Guest.Adopt(c.socket)
	if err != nil {
		c.Close()
		return nil, err
	}
	c.socket, c.guest, c.maxReplyBytes = adopted, d.Guest, cmp.Or(d.MaxReplyBytes, defaultMaxReplyBytes)
	if d.Admit != nil {
		if err := d.Admit(ctx, c); err != nil {
			c.Close()
			return nil, fmt.Errorf("passing over %s: %w", address, err)
		}
	}
	return c, nil
}

// Stream connects to a Kontiki node and logs in, for a protocol other than Kafka's. Only ctx bounds that, and the connection outlives it.
func (d Dialer) Stream(ctx context.Context, address string) (net.Conn, error) {
	c, err := d.open(ctx, ctx, address, func(c *Conn, _ context.Context) error {
		c.versions = map[int16]versionRange{int16(kmsg.SASLHandshake): {1, 1}, int16(kmsg.SASLAuthenticate): {1, 1}}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return c.socket, nil
}

// open tries each listener that may be at address. greeting bounds all that comes before the login.
func (d Dialer) open(ctx, greeting context.Context, address string, agree func(*Conn, context.Context) error) (*Conn, error) {
	if d.Connect == nil {
		d.Connect = new(net.Dialer).DialContext
	}
	var faults error
	entrances := d.Security.entrancesAt(address)
	for _, e := range entrances {
		transport, err := d.Connect(greeting, "tcp", address)
		if err != nil {
			return nil, err
		}
		c := &Conn{
			socket: transport, transport: transport, address: address, mechanism: e.mechanism,
			formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(d.ClientID)), maxReplyBytes: maxVersionsBytes,
		}
		if err = c.encrypt(greeting, e); err == nil {
			err = agree(c, greeting)
		}
		switch {
		case err == nil && e.mechanism != nil:
			err = c.logIn(ctx, time.Time{})
		case err == nil && len(entrances) > 1:
			err = c.expectNoLogin(ctx)
		}
		if err == nil && c.closed.Load() { // A context ended just as its reply came, and may still be closing the socket.
			err = cmp.Or(greeting.Err(), net.ErrClosed)
		}
		if err == nil {
			d.Security.entered(address, e)
			return c, nil
		}
		c.Close()
		if faults != nil {
			err = fmt.Errorf("%w; then as listener %s: %w", faults, e.listener, err)
		}
		if faults = err; ctx.Err() != nil {
			return nil, faults
		} else if greeting.Err() != nil {
			break
		}
	}
	d.Security.report(address, faults)
	return nil, faults
}

// learnVersions asks in version 0, which every server reads and which tells all we need.
func (c *Conn) learnVersions(ctx context.Context) error {
	c.versions = map[int16]versionRange{int16(kmsg.ApiVersions): {}}
	resp, err := c.Do(ctx, kmsg.NewPtrApiVersionsRequest())
	if err != nil {
		return err
	}
	served := resp.(*kmsg.ApiVersionsResponse)
	if err := wire.ErrorFor(served.ErrorCode, nil); err != nil {
		return fmt.Errorf("ApiVersions to %s: %w", c.address, err)
	}
	for _, api := range served.ApiKeys {
		c.versions[api.ApiKey] = versionRange{min: api.MinVersion, max: api.MaxVersion}
	}
	return nil
}

// Refused reports whether connecting to address is refused, which shows that
// nothing listens there. Silence and every other failure show nothing.
func Refused(ctx context.Context, address string) bool {
	dialer := net.Dialer{Timeout: defaultDialTimeout}
	socket, err := dialer.DialContext(ctx, "tcp", address)
	if err == nil {
		socket.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
