package certs

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"slices"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"
	"pgregory.net/rapid"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/kontiki-log/kontiki/internal/certs/certstest"
	"github.com/kontiki-log/kontiki/internal/config"
)

// tripleDESKey takes the key out of an old-style PKCS12 file, where another implementation has encrypted it.
func tripleDESKey(id certstest.Identity, password string) []byte {
	file := must(pkcs12.LegacyDES.Encode(id.Key, id.Chain[0], nil, password))
	_, bag, _ := bytes.Cut(file, must(asn1.Marshal(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 2})))
	var key asn1.RawValue
	must(asn1.Unmarshal(bag, &key))
	return key.Bytes
}

func TestFormsOfKeyStore(t *testing.T) {
	ca := certstest.NewCA("ca")
	id := ca.Intermediate("middle").Issue("b1")
	withChain := func(kind string, der []byte) []byte {
		return append(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), id.ChainPEM()...)
	}
	backwards := certstest.Identity{Key: id.Key, Chain: slices.Clone(id.Chain)}
	slices.Reverse(backwards.Chain)
	namesake := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Intermediate("middle").Chain[0].Raw})
	plain, long := id.KeyStore(config.PEM), strings.Repeat("pässword", 9)
	aes, des := withChain("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(id.Key, []byte(long), nil))), withChain("ENCRYPTED PRIVATE KEY", tripleDESKey(id, long))
	for name, test := range map[string]struct {
		storeType             string
		data                  []byte
		password, keyPassword string
		fault                 string
	}{
		"PEM on one line":        {config.PEM, bytes.ReplaceAll(plain, []byte("\n"), nil), "", "", ""},
		"PEM from Windows":       {config.PEM, slices.Concat([]byte("\ufeffBag Attributes\r\n"), bytes.ReplaceAll(plain, []byte("\n"), []byte("\r\n"))), "", "", ""},
		"PEM backwards":          {config.PEM, backwards.KeyStore(config.PEM), "", "", ""},
		"namesake comes first":   {config.PEM, slices.Concat(namesake, plain), "", "", ""},
		"SEC 1 key":              {config.PEM, withChain("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(id.Key))), "", "", ""},
		"AES key":                {config.PEM, aes, "", long, ""},
		"triple DES key":         {config.PEM, des, "", long, ""},
		"PKCS12 called JKS":      {config.JKS, id.KeyStore(config.PKCS12), certstest.Password, "", ""},
		"JKS called PKCS12":      {config.PKCS12, id.KeyStore(config.JKS), certstest.Password, "", ""},
		"JKS, key password only": {config.JKS, id.KeyStore(config.JKS), "", certstest.Password, ""},

		"no key password":    {config.PEM, aes, "", "", "set ssl.key.password"},
		"wrong for AES":      {config.PEM, aes, "", "x", "correct ssl.key.password"},
		"wrong for DES":      {config.PEM, des, "", "x", "correct ssl.key.password"},
		"wrong for JKS key":  {config.JKS, id.KeyStore(config.JKS), certstest.Password, "x", "correct ssl.key.password"},
		"wrong for JKS":      {config.JKS, id.KeyStore(config.JKS), "x", "", "password is wrong"},
		"wrong for PKCS12":   {config.PKCS12, id.KeyStore(config.PKCS12), "x", "", "password is wrong"},
		"PEM called JKS":     {config.JKS, plain, "", "", "set the store's type to PEM"},
		"JKS called PEM":     {config.PEM, id.KeyStore(config.JKS), "", "", "holds no PEM"},
		"a trust store":      {config.JKS, ca.TrustStore(config.JKS), certstest.Password, "", "holds no key"},
		"another's key":      {config.PEM, append(ca.KeyPEM(), certstest.NewCA("x").ChainPEM()...), "", "", "none of its certificates belongs to its key"},
		"OpenSSL's trust":    {config.PEM, withChain("TRUSTED CERTIFICATE", ca.Chain[0].Raw), "", "", "convert that with openssl x509"},
		"chain is cut short": {config.PEM, plain[:len(plain)-30], "", "", "cut short"},
	} {
		keys, err := parseKeyStore(test.data, config.TLS{KeyStore: config.Store{Type: test.storeType, Password: config.Secret(test.password)}, KeyPassword: config.Secret(test.keyPassword)})
		if test.fault != "" {
			want(t, name, err, test.fault)
		} else if err != nil || !id.Key.Equal(keys[0].PrivateKey) || !slices.EqualFunc(keys[0].Certificate, id.TLS().Certificate, bytes.Equal) {
			t.Errorf("%s: got another key or chain, or %v", name, err)
		}
	}
}

func TestStoreThatAsksForTooMuchWorkIsRefused(t *testing.T) {
	// Each is written with a cost that takes three bytes, and each of those is then raised in turn.
	const cost = 1 << 15
	written, raised := must(asn1.Marshal(cost)), must(asn1.Marshal(mostIterations+1))
	id := certstest.NewCA("ca").Issue("b1")
	encrypted := func(kdf pkcs8.KDFOpts) []byte {
		return must(pkcs8.MarshalPrivateKey(id.Key, []byte("secret"), &pkcs8.Opts{Cipher: pkcs8.AES256CBC, KDFOpts: kdf}))
	}
	openKey := func(der []byte) error { _, err := decryptKey(der, "secret"); return err }
	openStore := func(der []byte) error { _, err := decodePKCS12(der, "secret"); return err }
	for name, test := range map[string]struct {
		der   []byte
		open  func([]byte) error
		costs int
		fault string
	}{
		"PBKDF2":        {encrypted(pkcs8.PBKDF2Opts{SaltSize: 16, IterationCount: cost, HMACHash: crypto.SHA256}), openKey, 1, "5000001 iterations"},
		"scrypt":        {encrypted(pkcs8.ScryptOpts{SaltSize: 16, CostParameter: cost, BlockSize: 1, ParallelizationParameter: 1}), openKey, 1, "N=5000001"},
		"PKCS12":        {must(pkcs12.Modern2023.WithIterations(cost).Encode(id.Key, id.Chain[0], nil, "secret")), openStore, 3, "5000001 iterations"},
		"legacy PKCS12": {must(pkcs12.LegacyDES.WithIterations(cost).Encode(id.Key, id.Chain[0], nil, "secret")), openStore, 3, "5000001 iterations"},
	} {
		parts := bytes.Split(test.der, written)
		if err := test.open(test.der); err != nil || len(parts)-1 != test.costs {
			t.Fatalf("%s as written: %d costs, %v", name, len(parts)-1, err)
		}
		for i := 1; i < len(parts); i++ {
			want(t, name, test.open(slices.Concat(bytes.Join(parts[:i], written), raised, bytes.Join(parts[i:], written))), test.fault)
		}
	}
}

func TestKeyStoreAsTrustStoreTrustsAnAuthorityOnlyAsAnEntryOfItsOwn(t *testing.T) {
	ca := certstest.NewCA("ca")
	id := ca.Issue("b1")
	withEntry := certstest.Identity{Key: id.Key, Chain: slices.Concat(id.Chain, ca.Chain)}
	for data, trustsCA := range map[string]bool{string(id.KeyStore(config.PKCS12)): false, string(id.KeyStore(config.JKS)): false, string(withEntry.KeyStore(config.PKCS12)): true} {
		pool := must(parseTrustStore([]byte(data), config.TLS{TrustStore: config.Store{Type: config.JKS, Password: certstest.Password}}))
		_, own := id.Chain[0].Verify(x509.VerifyOptions{Roots: pool})
		_, sibling := ca.Issue("b2").Chain[0].Verify(x509.VerifyOptions{Roots: pool})
		if own != nil || (sibling == nil) != trustsCA {
			t.Errorf("got %v for its own certificate and %v for another of the authority's, want trust in that to be %v", own, sibling, trustsCA)
		}
	}
}

func TestHalfWrittenStoreIsRefused(t *testing.T) {
	id := certstest.NewCA("self-signed").Identity
	stores := map[string][]byte{}
	for _, storeType := range storeTypes {
		stores[storeType] = bytes.TrimSuffix(id.KeyStore(storeType), []byte("\n"))
	}
	rapid.Check(t, func(t *rapid.T) {
		storeType := rapid.SampledFrom(storeTypes).Draw(t, "type")
		data := stores[storeType][:rapid.IntRange(0, len(stores[storeType])-1).Draw(t, "length")]
		if _, err := parseKeyStore(data, config.TLS{KeyStore: config.Store{Type: storeType, Password: certstest.Password}}); err == nil {
			t.Fatal("accepted")
		}
	})
}

func TestShiftedJKSWithoutAPasswordIsRefusedBeforeItsLengthsAreBelieved(t *testing.T) {
	data := certstest.NewCA("ca").Issue("b1").KeyStore(config.JKS)
	for at := 12; at < 200; at++ { // the key's entry, up to its count of certificates
		_, err := parseTrustStore(slices.Insert(slices.Clone(data), at, 0xff), config.TLS{TrustStore: config.Store{Type: config.JKS}})
		want(t, "a byte too many", err, "it is damaged, or holds a secret key")
	}
}

func FuzzKeyStore(f *testing.F) {
	id := certstest.NewCA("ca").Issue("b1")
	for _, storeType := range storeTypes {
		f.Add(id.KeyStore(storeType), storeType == config.PEM)
	}
	f.Fuzz(func(t *testing.T, data []byte, isPEM bool) {
		s := config.Store{Type: map[bool]string{true: config.PEM, false: config.JKS}[isPEM], Password: certstest.Password}
		keys, err := parseKeyStore(data, config.TLS{KeyStore: s})
		if err == nil && keys[0].Leaf == nil || err != nil && strings.Contains(err.Error(), certstest.Password) {
			t.Errorf("got %d keys, %v", len(keys), err)
		}
	})
}
