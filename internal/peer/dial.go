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
)

// Dialer says how to connect to other nodes. The zero value works.
type Dialer struct {
	ClientID string
	// Timeout bounds connecting and agreeing on versions, together: a frozen
	// process accepts connections but never answers. The default is 3 s, and 1 s
	// for a Quorum, which has other addresses to try.
	Timeout time.Duration
	// MaxReplyBytes bounds one reply. The default is 256 MiB.
	MaxReplyBytes int
	// Connect opens the transport. The default is plain TCP.
	Connect func(ctx context.Context, network, address string) (net.Conn, error)
	// Guest, if set, adopts each connection, and is then the only one that may dial or make calls.
	Guest *reactor.Guest
	// Admit, if set, may refuse a new connection before anything else uses it.
	Admit func(context.Context, *Conn) error
}

// Dial connects to address and learns which versions it serves.
func (d Dialer) Dial(ctx context.Context, address string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(d.Timeout, defaultDialTimeout))
	defer cancel()
	if d.Connect == nil {
		d.Connect = new(net.Dialer).DialContext
	}
	socket, err := d.Connect(ctx, "tcp", address)
	if err == nil {
		socket, err = d.Guest.Adopt(socket)
	}
	if err != nil {
		return nil, err
	}
	c := &Conn{
		socket:        socket,
		address:       address,
		formatter:     kmsg.NewRequestFormatter(kmsg.FormatterClientID(d.ClientID)),
		maxReplyBytes: maxVersionsBytes,
	}
	if err := c.learnVersions(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.maxReplyBytes = cmp.Or(d.MaxReplyBytes, defaultMaxReplyBytes)
	if d.Admit != nil {
		if err := d.Admit(ctx, c); err != nil {
			c.Close()
			return nil, fmt.Errorf("passing over %s: %w", address, err)
		}
	}
	return c, nil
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
