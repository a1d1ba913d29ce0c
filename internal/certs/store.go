package certs

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/kontiki-log/kontiki/internal/config"
)

var (
	errKeyPassword   = errors.New("the password does not open its key; correct ssl.key.password")
	errStorePassword = errors.New("its password is wrong or not set, or the file is damaged; correct the store's password")
	errKeyKind       = errors.New("its key is damaged, or is not RSA, ECDSA or Ed25519; issue a new one")

	jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}
)

// contents is what a store holds. As in Java, the certificate of a key counts as trusted.
type contents struct {
	keys    []tls.Certificate
	trusted []*x509.Certificate
}

func parseKeyStore(data []byte, t config.TLS) ([]tls.Certificate, error) {
	found, err := decode(data, t.KeyStore, t.KeyPassword, true)
	if err == nil && len(found.keys) == 0 {
		err = errors.New("it holds no key; give the store with the key and its certificate")
	}
	return found.keys, err
}

func parseTrustStore(data []byte, t config.TLS) (*x509.CertPool, error) {
	found, err := decode(data, t.TrustStore, t.KeyPassword, false)
	if err == nil && len(found.trusted) == 0 {
		err = errors.New("it holds no certificate; add that of the authority")
	}
	pool := x509.NewCertPool()
	for _, c := range found.trusted {
		pool.AddCert(c)
	}
	return pool, err
}

func decode(data []byte, s config.Store, keyPassword config.Secret, wantsKeys bool) (found contents, err error) {
	defer func() { // The libraries trust the lengths in a file, and a damaged one must not stop a running node.
		if recover() != nil {
			found, err = contents{}, errors.New("it is damaged; write it again")
		}
	}()
	switch {
	case len(data) == 0:
		return found, errors.New("it is empty; write it again")
	case s.Type == config.PEM:
		return decodePEM(data, keyPassword)
	case bytes.HasPrefix(data, jksMagic):
		return decodeJKS(data, s.Password, cmp.Or(keyPassword, s.Password), wantsKeys)
	case bytes.Contains(data, []byte("-----BEGIN")):
		return found, fmt.Errorf("it is in PEM, but its type is %s; set the store's type to PEM", s.Type)
	}
	return decodePKCS12(data, s.Password)
}

func decodePKCS12(data []byte, password config.Secret) (contents, error) {
	if err := checkEffort(data); err != nil {
		return contents{}, err
	}
	trusted, err := pkcs12.DecodeTrustStore(data, string(password))
	switch {
	case err == nil:
		return contents{trusted: trusted}, nil
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return contents{}, errStorePassword
	}
	key, first, others, err := pkcs12.DecodeChain(data, string(password))
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ": asn1: ") // The rest is a dump of the parser's state.
		return contents{}, fmt.Errorf("it is not JKS, nor PKCS12 with one key under the store's password or with certificates marked as trusted (%s); write it again with keytool, or use PEM", cause)
	}
	return pair(key, slices.Insert(others, 0, first))
}

// pair finds a key's certificate and those above it, in whatever order. The rest are trusted:
// keytool stores an authority a second time if it is an entry of its own.
func pair(key any, certificates []*x509.Certificate) (contents, error) {
	signer, ok := key.(crypto.Signer)
	if !ok {
		return contents{}, errKeyKind
	}
	rest, own := slices.Clone(certificates), tls.Certificate{PrivateKey: key}
	next := slices.IndexFunc(rest, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if next < 0 {
		return contents{}, errors.New("none of its certificates belongs to its key; store the key with its own certificate")
	}
	own.Leaf = rest[next]
	for next >= 0 {
		last := rest[next]
		own.Certificate, rest = append(own.Certificate, last.Raw), slices.Delete(rest, next, next+1)
		next = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return issued(c, last) })
	}
	return contents{[]tls.Certificate{own}, append(rest, own.Leaf)}, nil
}

// issued tells a renewed authority from its namesake by their key IDs.
func issued(authority, c *x509.Certificate) bool {
	sameKey := len(authority.SubjectKeyId) == 0 || len(c.AuthorityKeyId) == 0 || bytes.Equal(authority.SubjectKeyId, c.AuthorityKeyId)
	return sameKey && bytes.Equal(authority.RawSubject, c.RawIssuer) && !authority.Equal(c)
}

func appendCertificate(list []*x509.Certificate, der []byte) ([]*x509.Certificate, error) {
	c, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("one of its certificates cannot be read (%w); remove or replace that", err)
	}
	return append(list, c), nil
}
