package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"

	"github.com/kontiki-log/kontiki/internal/config"
)

// pemBlock is more lenient than encoding/pem, since the continued lines of a properties file lose their breaks.
var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----([A-Za-z0-9+/=\s]*)-----END [A-Z0-9 ]+-----`)

func decodePEM(data []byte, keyPassword config.Secret) (found contents, err error) {
	blocks := pemBlock.FindAllSubmatch(data, -1)
	switch {
	case bytes.Contains(data, []byte("Proc-Type: 4,ENCRYPTED")):
		return found, errors.New("its key is encrypted in OpenSSL's old format; convert it with openssl pkcs8 -topk8")
	case len(blocks) == 0:
		return found, errors.New("it holds no PEM; correct the store's type, or the file")
	case bytes.Count(data, []byte("-----BEGIN")) != len(blocks):
		return found, errors.New("one of its PEM blocks is cut short or damaged; write it again")
	}
	var key any
	var certificates []*x509.Certificate
	for _, block := range blocks {
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(string(block[2])), ""))
		switch kind := string(block[1]); {
		case err != nil:
			err = errors.New("one of its PEM blocks is damaged; write it again")
		case kind == "CERTIFICATE", kind == "X509 CERTIFICATE":
			certificates, err = appendCertificate(certificates, der)
		case kind == "TRUSTED CERTIFICATE": // Its settings, which may reject the certificate, would be ignored.
			err = errors.New("it holds a TRUSTED CERTIFICATE; convert that with openssl x509")
		case strings.HasSuffix(kind, "PRIVATE KEY") && key != nil:
			err = errors.New("it holds two keys; keep one")
		case strings.HasSuffix(kind, "PRIVATE KEY"):
			key, err = parseKey(kind, der, keyPassword)
		}
		if err != nil {
			return found, err
		}
	}
	if key == nil {
		return contents{trusted: certificates}, nil
	}
	found, err = pair(key, certificates)
	found.trusted = certificates
	return found, err
}

func parseKey(kind string, der []byte, password config.Secret) (key any, err error) {
	switch kind {
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(der, password)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(der)
	default:
		key, err = x509.ParsePKCS8PrivateKey(der)
	}
	if err != nil {
		return nil, errKeyKind
	}
	return key, nil
}

func decryptKey(der []byte, password config.Secret) (key any, err error) {
	if password == "" {
		return nil, errors.New("its key is encrypted; set ssl.key.password")
	}
	if err := checkEffort(der); err != nil {
		return nil, err
	}
	if plain, ok := decryptTripleDES(der, password); ok {
		key, err = x509.ParsePKCS8PrivateKey(plain)
	} else if key, _, err = pkcs8.ParsePrivateKey(der, []byte(password)); err != nil && !strings.Contains(err.Error(), "incorrect password") {
		return nil, fmt.Errorf("its key cannot be decrypted (%w); encrypt it again with openssl pkcs8 -topk8 -v2 aes-256-cbc", err)
	}
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}
