package certs

import (
	"crypto/x509"
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
)

// Check reports whether a listener can serve with what its files hold now, and until when.
func Check(s config.Security) (expires time.Time, err error) {
	l, err := Server(s, nil)
	if err != nil {
		return time.Time{}, err
	}
	leaf := l.keys.current()[0].Leaf
	return leaf.NotAfter, ofListener(s, checkDates(leaf))
}

// CheckOwn reports whether a node with the same settings would accept this one's certificate at host.
func (d *Dialer) CheckOwn(host string) error {
	var failure error
	for _, key := range d.keys.current() {
		var chain []*x509.Certificate
		for _, der := range key.Certificate {
			if chain, failure = appendCertificate(chain, der); failure != nil {
				return failure
			}
		}
		if failure = d.verify(chain, d.trust.current(), host); failure == nil {
			break
		}
	}
	return failure
}

// earlyError is the fault of a certificate whose time has yet to come.
type earlyError struct{ from time.Time }

func (e earlyError) Error() string {
	return fmt.Sprintf("its certificate is not valid until %s; wait for that, or check this machine's clock", e.from.Format(time.RFC3339))
}

func checkDates(c *x509.Certificate) error {
	if time.Now().Before(c.NotBefore) {
		return earlyError{c.NotBefore}
	}
	if time.Now().After(c.NotAfter) {
		return fmt.Errorf("its certificate expired at %s; issue a new one", c.NotAfter.Format(time.RFC3339))
	}
	return nil
}
