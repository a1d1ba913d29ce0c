// Package certstest issues certificates for tests and benchmarks, and writes them in each of Kafka's formats.
// What it does in memory cannot fail but for a bug, so it panics where it would otherwise return an error.
package certstest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/kontiki-log/kontiki/internal/config"
)

// Password protects every JKS and PKCS12 store.
const Password = "store-secret"

// Identity is a key and its certificate, followed by those of the authorities above it.
type Identity struct {
	Key   *ecdsa.PrivateKey
	Chain []*x509.Certificate
}

// CA is an authority that issues certificates.
type CA struct{ Identity }

// NewCA returns a root authority with the subject CN=name.
func NewCA(name string) *CA { return new(CA).Intermediate(name) }

// Intermediate returns an authority under ca.
func (ca *CA) Intermediate(name string) *CA {
	return &CA{ca.Sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign})}
}

// Issue returns a certificate for servers and clients alike, with the subject CN=name. Hosts are names or addresses.
func (ca *CA) Issue(name string, hosts ...string) Identity {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return ca.Sign(template)
}

// Sign issues any certificate, for a new key. Unless the template has a NotAfter, it is valid for a year.
func (ca *CA) Sign(template *x509.Certificate) Identity {
	if template.NotAfter.IsZero() {
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	parent, signer := template, key
	if ca.Key != nil {
		parent, signer = ca.Chain[0], ca.Key
	}
	leaf := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))))
	return Identity{key, slices.Concat([]*x509.Certificate{leaf}, ca.Chain)}
}

// Pool trusts ca alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.Chain[0])
	return pool
}

// TLS is id for a tls.Config.
func (id Identity) TLS() tls.Certificate { return must(tls.X509KeyPair(id.ChainPEM(), id.KeyPEM())) }

// KeyPEM is the key in PKCS#8, not encrypted.
func (id Identity) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(id.Key))})
}

// ChainPEM is the certificates.
func (id Identity) ChainPEM() (text []byte) {
	for _, c := range id.Chain {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return text
}

// KeyStore is the contents of a key store of type config.PEM, config.PKCS12 or config.JKS.
func (id Identity) KeyStore(storeType string) []byte {
	switch storeType {
	case config.PEM:
		return append(id.KeyPEM(), id.ChainPEM()...)
	case config.PKCS12:
		return must(pkcs12.Modern2023.Encode(id.Key, id.Chain[0], id.Chain[1:], Password))
	}
	entry := keystore.PrivateKeyEntry{PrivateKey: must(x509.MarshalPKCS8PrivateKey(id.Key))}
	for _, c := range id.Chain {
		entry.CertificateChain = append(entry.CertificateChain, keystore.Certificate{Type: "X.509", Content: c.Raw})
	}
	store := keystore.New()
	check(store.SetPrivateKeyEntry("key", entry, []byte(Password)))
	return encodeJKS(store)
}

// TrustStore is the contents of a trust store with ca and any others.
func (ca *CA) TrustStore(storeType string, others ...*CA) []byte {
	trusted := []*x509.Certificate{ca.Chain[0]}
	for _, other := range others {
		trusted = append(trusted, other.Chain[0])
	}
	switch storeType {
	case config.PEM:
		return Identity{Chain: trusted}.ChainPEM()
	case config.PKCS12:
		return must(pkcs12.Modern2023.EncodeTrustStore(trusted, Password))
	}
	store := keystore.New()
	for i, c := range trusted {
		entry := keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: c.Raw}}
		check(store.SetTrustedCertificateEntry(strconv.Itoa(i), entry))
	}
	return encodeJKS(store)
}

// WriteStores writes new files in dir: a trust store with ca and, unless id is zero, a key store.
// It returns the ssl.* settings that use them, which suit a node and a client alike.
func (ca *CA) WriteStores(dir, storeType string, id Identity) (map[string]string, error) {
	stores := map[string][]byte{"truststore": ca.TrustStore(storeType)}
	if id.Key != nil {
		stores["keystore"] = id.KeyStore(storeType)
	}
	settings := map[string]string{}
	for name, data := range stores {
		file, err := os.CreateTemp(dir, name+"-*."+strings.ToLower(storeType))
		if err != nil {
			return nil, err
		}
		file.Close()
		if err := os.WriteFile(file.Name(), data, 0o600); err != nil {
			return nil, err
		}
		settings["ssl."+name+".type"], settings["ssl."+name+".location"] = storeType, file.Name()
		if storeType != config.PEM {
			settings["ssl."+name+".password"] = Password
		}
	}
	return settings, nil
}

func encodeJKS(store keystore.KeyStore) []byte {
	var data bytes.Buffer
	check(store.Store(&data, []byte(Password)))
	return data.Bytes()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
