package certs

import (
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf16"
)

// keywords are the only attributes that RFC 2253 has names for. Java writes any other, such as an e-mail address, in numbers.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is read as a SET by encoding/asn1, which goes by the name.
type attributeSET []attribute

// subjectOf spells a subject as Java's X500Principal.getName does, since ACLs are written with that.
// Go's own spelling reorders attributes and names others.
func subjectOf(c *x509.Certificate) string {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(c.RawSubject, &sets); err != nil {
		return "#" + hex.EncodeToString(c.RawSubject)
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var together []string
		for _, a := range set {
			together = append(together, a.String())
		}
		parts = append(parts, strings.Join(together, "+"))
	}
	return strings.Join(parts, ",")
}

func (a attribute) String() string {
	keyword, isNamed := keywords[a.Type.String()]
	if !isNamed {
		keyword = a.Type.String()
	}
	if text, isText := a.text(); isNamed && isText {
		return keyword + "=" + escape(text)
	}
	return keyword + "=#" + hex.EncodeToString(a.Value.FullBytes)
}

func (a attribute) text() (string, bool) {
	var units []uint16
	switch data := a.Value.Bytes; a.Value.Tag {
	case asn1.TagUTF8String, asn1.TagPrintableString, asn1.TagIA5String:
		return string(data), true
	case asn1.TagT61String:
		for _, b := range data {
			units = append(units, uint16(b))
		}
	case asn1.TagBMPString:
		for ; len(data) >= 2; data = data[2:] {
			units = append(units, binary.BigEndian.Uint16(data))
		}
	default:
		return "", false
	}
	return string(utf16.Decode(units)), true
}

func escape(text string) string {
	var b strings.Builder
	start, end := len(text)-len(strings.TrimLeft(text, " \r")), len(strings.TrimRight(text, " \r"))
	for i, r := range text {
		switch {
		case r == 0:
			b.WriteString(`\00`)
			continue
		case i < start, i >= end, strings.ContainsRune(`,=+<>#;"\`, r):
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}
