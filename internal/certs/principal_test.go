package certs

import (
	"crypto/x509"
	"encoding/asn1"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSubjectsAreSpeltAsInJava(t *testing.T) {
	of := func(tag int, text string, id ...int) attribute {
		return attribute{id, asn1.RawValue{Tag: tag, Bytes: []byte(text)}}
	}
	cn := func(text string) attribute { return of(asn1.TagUTF8String, text, 2, 5, 4, 3) }
	unit := of(asn1.TagPrintableString, "x", 2, 5, 4, 11)
	for _, test := range []struct {
		spelling string
		sets     []attributeSET
	}{
		{"OU=x,CN=b,CN=a", []attributeSET{{cn("a")}, {cn("b")}, {unit}}},
		{"CN=a+OU=x", []attributeSET{{cn("a"), unit}}},
		{`CN=\ \ a\,b\=c\+\#\;\"\\\<\> é\00\ `, []attributeSET{{cn("  a,b=c+#;\"\\<> é\x00 ")}}},
		{"1.2.840.113549.1.9.1=#1603614062,DC=org", []attributeSET{{of(asn1.TagIA5String, "org", 0, 9, 2342, 19200300, 100, 1, 25)}, {of(asn1.TagIA5String, "a@b", 1, 2, 840, 113549, 1, 9, 1)}}},
		{"CN=é,CN=é", []attributeSET{{of(asn1.TagBMPString, "\x00\xe9", 2, 5, 4, 3)}, {of(asn1.TagT61String, "\xe9", 2, 5, 4, 3)}}},
	} {
		if got := subjectOf(&x509.Certificate{RawSubject: must(asn1.Marshal(test.sets))}); got != test.spelling {
			t.Errorf("got %s, want %s", got, test.spelling)
		}
	}
}

func TestMappingRules(t *testing.T) {
	const several = `RULE:^CN=(.*?),OU=Service.*$/$1/, RULE:^CN=(.*?),OU=(.*?),O=.*$/$1@$2/L,RULE:^.*[Cc][Nn]=([a-z]{1,9}),.*$/$1/U`
	for _, test := range [][3]string{
		{"", "CN=a", "CN=a"},
		{several, "CN=Shop,OU=Services,O=x", "Shop"},
		{several, "CN=Ann,OU=Ops,O=x", "ann@ops"},
		{several, "L=y,CN=bob,O=x", "BOB"},
		{several, "O=x", `no rule of ssl.principal.mapping.rules matches the subject "O=x": add one, or DEFAULT`},
		{several + ",DEFAULT", "O=x", "O=x"},
		{"RULE:CN=a/part/,DEFAULT", "CN=a,O=x", "CN=a,O=x"},
		{`RULE:^CN=(.*)\/(.*)$/$2_$1\/\$1$10$3/`, "CN=a/b", "b_a/$1a0$3"},
	} {
		got, err := must(parseRules(test[0])).apply(test[1])
		if err != nil {
			got = err.Error()
		}
		if got != test[2] {
			t.Errorf("%s under %s: got %q, want %q", test[1], test[0], got, test[2])
		}
	}
	for text, fault := range map[string]string{"default": "rule 1", "DEFAULT,RULE:a/b": "rule 2", "RULE:a/b/X": "malformed", "RULE:(?!a)/b/": "look-around"} {
		_, err := parseRules(text)
		want(t, text, err, fault)
	}
}

func TestAnySubjectCanBeMappedToAnyName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[a1=,/\\$. ]{1,8}`)
		subject, name := text.Draw(t, "subject"), text.Draw(t, "name")
		literal := func(text string) string { return strings.ReplaceAll(regexp.QuoteMeta(text), "/", `\/`) }
		if got, err := must(parseRules(fmt.Sprintf("RULE:^%s$/%s/,DEFAULT", literal(subject), literal(name)))).apply(subject); got != name {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzMappingRules(f *testing.F) {
	f.Add(`RULE:^CN=(.*)$/$1\/$99/L, DEFAULT`, "CN=a")
	f.Fuzz(func(t *testing.T, text, subject string) {
		if parsed, err := parseRules(text + ",DEFAULT"); err == nil && parsed[len(parsed)-1].pattern == nil {
			if _, err := parsed.apply(subject); err != nil {
				t.Errorf("DEFAULT does not match: %v", err)
			}
		}
	})
}
