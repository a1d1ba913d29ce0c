package certs

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"encoding/asn1"
	"encoding/binary"
	"slices"
	"unicode/utf16"

	"github.com/kontiki-log/kontiki/internal/config"
)

var oidSHA1TripleDES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

// decryptTripleDES opens a key from openssl pkcs8 -v1 PBE-SHA1-3DES. Kafka's PEM keys are often in
// that form, since older Java reads no newer one, and the libraries open it only inside PKCS12 files.
// The caller must checkEffort first. The result keeps its padding. ok says whether the key is in that form.
func decryptTripleDES(der []byte, password config.Secret) (plain []byte, ok bool) {
	var info struct {
		Algorithm struct {
			ID         asn1.ObjectIdentifier
			Parameters struct {
				Salt       []byte
				Iterations int
			}
		}
		Data []byte
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil || !info.Algorithm.ID.Equal(oidSHA1TripleDES) {
		return nil, false
	}
	secret, p := append(bigEndianUTF16(password), 0, 0), info.Algorithm.Parameters
	block, err := des.NewTripleDESCipher(deriveKey(1, secret, p.Salt, p.Iterations)[:3*des.BlockSize])
	if err != nil || len(info.Data)%des.BlockSize != 0 {
		return nil, false
	}
	cipher.NewCBCDecrypter(block, deriveKey(2, secret, p.Salt, p.Iterations)[:des.BlockSize]).CryptBlocks(info.Data, info.Data)
	return info.Data, true
}

// deriveKey gives two digests by RFC 7292, appendix B.2.
func deriveKey(purpose byte, secret, salt []byte, iterations int) (derived []byte) {
	const size = sha1.BlockSize
	fill := func(pattern []byte) []byte { return bytes.Repeat(pattern, size+1)[:(len(pattern)+size-1)/size*size] }
	input := slices.Concat(fill(salt), fill(secret))
	for range 2 {
		digest := sha1.Sum(slices.Concat(fill([]byte{purpose}), input))
		for range iterations - 1 {
			digest = sha1.Sum(digest[:])
		}
		derived = append(derived, digest[:]...)
		for block := range slices.Chunk(input, size) {
			for i, carry := size-1, 1; i >= 0; i-- {
				carry += int(block[i]) + int(digest[i%len(digest)])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived
}

func bigEndianUTF16(password config.Secret) (encoded []byte) {
	for _, unit := range utf16.Encode([]rune(password)) {
		encoded = binary.BigEndian.AppendUint16(encoded, unit)
	}
	return encoded
}
