package certs

import (
	"fmt"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

const (
	// mostIterations is Java's limit.
	mostIterations = 5_000_000
	// mostScryptCost bounds N × r × p, at 256 MiB. That is 16 times OpenSSL's default.
	mostScryptCost = 1 << 21
	// mostNesting is twice as deep as a PKCS12 file keeps the parameters of its key.
	mostNesting = 32
)

// checkEffort refuses a PKCS8 key or a PKCS12 file that asks for too much work on its password, since the
// libraries do whatever it says. Every scheme gives its costs as the integers that follow its salt.
// It cannot see a key that is encrypted twice, which neither keytool nor openssl writes.
func checkEffort(der []byte) error { return checkElements(der, mostNesting) }

// checkElements leaves what is malformed for the libraries to report.
func checkElements(s cryptobyte.String, depth int) error {
	const constructed = 0x20
	var content cryptobyte.String
	var tag asn1.Tag
	for depth > 0 && s.ReadAnyASN1(&content, &tag) {
		var err error
		if tag&constructed != 0 || tag == asn1.OCTET_STRING && isSequence(content) {
			err = checkElements(content, depth-1)
		}
		if err == nil && tag == asn1.OCTET_STRING {
			err = checkCosts(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isSequence(s cryptobyte.String) bool { return s.SkipASN1(asn1.SEQUENCE) && s.Empty() }

// checkCosts reads what follows a salt: the iterations and perhaps a key's length, or scrypt's three numbers.
func checkCosts(s cryptobyte.String) error {
	var first, r, p int64
	if !s.ReadASN1Integer(&first) {
		return nil
	}
	if s.ReadASN1Integer(&r) && s.ReadASN1Integer(&p) && float64(first)*float64(r)*float64(p) > mostScryptCost {
		return fmt.Errorf("it asks for scrypt with N=%d, r=%d and p=%d, and the limit of their product is %d; encrypt it again with less", first, r, p, mostScryptCost)
	}
	if first > mostIterations {
		return fmt.Errorf("it asks for %d iterations on its password, and the limit is %d; encrypt it again with fewer", first, mostIterations)
	}
	return nil
}
