package wiretest

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// LogIn authenticates by SASL's PLAIN.
func (c *Conn) LogIn(user, password string) error {
	resp, err := c.Do(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	if err != nil {
		return err
	}
	if err := wire.ErrorFor(resp.(*kmsg.SASLHandshakeResponse).ErrorCode, nil); err != nil {
		return err
	}
	if resp, err = c.Do(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)}); err != nil {
		return err
	}
	verdict := resp.(*kmsg.SASLAuthenticateResponse)
	return wire.ErrorFor(verdict.ErrorCode, verdict.ErrorMessage)
}
