package accessapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/metadata"
)

func upsertion(name string, mechanism int8, iterations int32) Upsertion {
	return Upsertion{Name: name, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: []byte("salted password")}
}

func TestAlterAndDescribeCredentials(t *testing.T) {
	type deletion = kmsg.AlterUserSCRAMCredentialsRequestDeletion
	img := metadata.Empty()
	alter := func(deletions []deletion, upsertions ...Upsertion) map[string]error {
		records, resp := AlterCredentials(img, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions})
		for _, u := range upsertions {
			clear(u.Salt) // As the request's memory is reused.
		}
		if bytes.Contains(metadata.Entry{Records: records}.Encode(), []byte("salted password")) {
			t.Error("a salted password was recorded")
		}
		img = apply(t, img, records)
		results := map[string]error{}
		for _, r := range resp.Results {
			results[r.User] = kerr.ErrorForCode(r.ErrorCode)
		}
		want(t, "the number of results", len(resp.Results), len(results))
		return results
	}
	saltless := upsertion("saltless", 1, 4096)
	saltless.Salt = nil
	want(t, "results", alter([]deletion{{Name: "absent", Mechanism: 1}},
		upsertion("b", 1, 4096), upsertion("a", 2, 16384), upsertion("c", 1, 4096), upsertion("twice", 1, 4096), upsertion("twice", 2, 4096),
		upsertion("", 1, 4096), upsertion("few", 1, 4095), upsertion("many", 1, 16385), upsertion("md5", 3, 4096), saltless,
	), map[string]error{
		"a": nil, "b": nil, "c": nil, "absent": kerr.ResourceNotFound, "twice": kerr.DuplicateResource, "md5": kerr.UnsupportedSaslMechanism,
		"": kerr.UnacceptableCredential, "few": kerr.UnacceptableCredential, "many": kerr.UnacceptableCredential, "saltless": kerr.UnacceptableCredential,
	})
	want(t, "results", alter([]deletion{{Name: "b", Mechanism: 1}, {Name: "c", Mechanism: 1}}, upsertion("a", 1, 5000), upsertion("b", 2, 4096)),
		map[string]error{"a": nil, "b": kerr.DuplicateResource, "c": nil})
	want(t, "a salt", string(img.Credentials().Get("b", 1).Salt), "salt")

	describe := func(names ...string) (text string) {
		req := new(kmsg.DescribeUserSCRAMCredentialsRequest)
		for _, name := range names {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
		}
		for _, r := range DescribeCredentials(img, req).Results {
			text += fmt.Sprintf("; %s %d", r.User, r.ErrorCode)
			for _, info := range r.CredentialInfos {
				text += fmt.Sprintf(" %d/%d", info.Mechanism, info.Iterations)
			}
		}
		return text
	}
	want(t, "all", describe(), "; a 0 1/5000 2/16384; b 0 1/4096")
	want(t, "some", describe("b", "a", "c", "a"), "; b 0 1/4096; a 92; c 91")
}

func TestAddScramAgreesWithAnotherImplementation(t *testing.T) {
	for mechanism, hash := range map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512} {
		// SASLprep would change this password, and Kafka does not apply it.
		const password = "p\u00aass,word=]"
		client, err := hash.NewClientUnprepped("alice", password, "")
		if err != nil {
			t.Fatal(err)
		}
		theirs, err := client.GetStoredCredentialsWithError(scram.KeyFactors{Salt: "salt", Iters: 4100})
		u := Upsertion{Name: "alice", Mechanism: int8(metadata.ScramMechanismNamed(mechanism)), Iterations: 4100, Salt: []byte("salt")}
		if err != nil || SaltPassword(&u, password) != nil {
			t.Fatal("cannot hash the password:", err)
		}
		for _, fields := range []string{
			`name=alice,password="` + password + `",iterations=4100,salt=c2FsdA==`,
			`iterations=4100, name="alice", salt="c2FsdA", saltedpassword="` + base64.StdEncoding.EncodeToString(u.SaltedPassword) + `"`,
		} {
			got, err := ParseScram(" "+mechanism+"=["+fields+"]\n", []byte("fresh"))
			if err != nil {
				t.Fatal(err)
			}
			want(t, fields, got, metadata.SetScramCredential{User: "alice", Mechanism: metadata.ScramMechanismNamed(mechanism),
				Credential: &metadata.ScramCredential{Salt: []byte("salt"), StoredKey: theirs.StoredKey, ServerKey: theirs.ServerKey, Iterations: 4100}})
		}
	}
}

func TestCredentialsPrintWithoutTheirBytes(t *testing.T) {
	set, err := ParseScram("SCRAM-SHA-256=[name=a,password=b]", []byte("fresh"))
	encoded, _ := json.Marshal(set.Credential)
	want(t, "printed", fmt.Sprintf("%v %+v %#v %x %s", err, set, set.Credential, *set.Credential, encoded),
		`<nil> {User:a Mechanism:SCRAM-SHA-256 Credential:(hidden, 4096 iterations)} (hidden, 4096 iterations) (hidden, 4096 iterations) {"Iterations":4096}`)
}

func TestAddScramNamesTheFault(t *testing.T) {
	for text, fault := range map[string]string{
		"SCRAM-SHA-1=[name=a,password=b]":                      "want SCRAM-SHA-256=[",
		"SCRAM-SHA-256=name=a,password=b":                      "want SCRAM-SHA-256=[",
		"SCRAM-SHA-256=[password=b]":                           "supply 'name'",
		"SCRAM-SHA-256=[name=,password=b]":                     "must not be empty",
		"SCRAM-SHA-256=[name=a ,password=b]":                   "ends with a space",
		"SCRAM-SHA-256=[name=a,password=]":                     "one of 'password'",
		"SCRAM-SHA-256=[name=a,password=b,c]":                  "item 3 is not KEY=VALUE",
		"SCRAM-SHA-256=[name=a,password=b,name=c]":             "'name' is given twice",
		"SCRAM-SHA-256=[name=a,password=b,iterations=9999999]": "Too many iterations",
		"SCRAM-SHA-256=[name=a,password=b,salt=%]":             "base64",
		"SCRAM-SHA-256=[name=a,saltedpassword=AA==]":           "supply 'salt'",
		"SCRAM-SHA-512=[name=a,saltedpassword=AA==,salt=AA==]": "64 bytes",
	} {
		if _, err := ParseScram(text, []byte("fresh")); err == nil || !strings.Contains(err.Error(), fault) {
			t.Errorf("%s: got %v, want %q", text, err, fault)
		}
	}
}

// checkParseScram puts a secret wherever text has a $.
func checkParseScram(t interface{ Errorf(string, ...any) }, text string) {
	set, err := ParseScram(strings.ReplaceAll(text, "$", "hunter2"), []byte("fresh"))
	if err != nil && strings.Contains(err.Error(), "hunter2") || err == nil && (set.User == "" || len(set.Credential.StoredKey) < 32) {
		t.Errorf("%q gave %v, %v", text, set, err)
	}
}

func TestAddScramQuotesNoSecret(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"name=", ",password=", ",salt=", ",saltedpassword=", ",iterations=", "$", "$", ",", `"`, "=", "]"})
	rapid.Check(t, func(t *rapid.T) {
		checkParseScram(t, "SCRAM-SHA-256=["+strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")+"]")
	})
}

func FuzzParseScram(f *testing.F) {
	f.Add(`SCRAM-SHA-256=[name=a,password="$,$",salt=AA==,iterations=4096]`)
	f.Add("$=[$]")
	f.Fuzz(func(t *testing.T, text string) { checkParseScram(t, text) })
}
