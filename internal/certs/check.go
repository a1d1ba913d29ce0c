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
	return leaf.NotAfter, ofListener(s, checkExpiry(leaf))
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

func checkExpiry(c *x509.Certificate) error {
	if time.Now().After(c.NotAfter) {
		return fmt.Errorf("its certificate expired at %s; issue a new one", c.NotAfter.Format(time.RFC3339))
	}
	return nil
}
