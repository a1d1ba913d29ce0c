package accessapi

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kontiki-log/kontiki/metadata"
)

var scramFields = []string{"name", "password", "salt", "saltedpassword", "iterations"}

// ParseScram reads the argument of --add-scram, such as SCRAM-SHA-256=[name=alice,password=secret].
// It uses freshSalt unless the text has a salt. Any part of a mistyped text may be a password, so no error quotes it.
func ParseScram(text string, freshSalt []byte) (none metadata.SetScramCredential, err error) {
	name, list, _ := strings.Cut(strings.TrimSpace(text), "=")
	mechanism := metadata.ScramMechanismNamed(name)
	if mechanism == 0 || !strings.HasPrefix(list, "[") || !strings.HasSuffix(list, "]") {
		return none, errors.New("want SCRAM-SHA-256=[name=USER,password=PASSWORD], or the same with SCRAM-SHA-512")
	}
	fields, err := parseScramFields(list[1 : len(list)-1])
	if err != nil {
		return none, err
	}
	u := Upsertion{Name: fields["name"], Mechanism: int8(mechanism), Iterations: MinIterations, Salt: freshSalt}
	if digits, given := fields["iterations"]; given {
		n, err := strconv.ParseInt(digits, 10, 32)
		if err != nil {
			return none, fmt.Errorf("iterations must be a number from %d to %d", MinIterations, MaxIterations)
		}
		u.Iterations = int32(n)
	}
	if salt, given := fields["salt"]; given {
		if u.Salt, err = decodeBase64(salt); err != nil {
			return none, errors.New("salt must be in base64")
		}
	}
	if err := fillSaltedPassword(&u, fields); err != nil {
		return none, err
	}
	return derive(&u)
}

func fillSaltedPassword(u *Upsertion, fields map[string]string) (err error) {
	switch {
	case fields["password"] != "":
		return SaltPassword(u, fields["password"])
	case fields["saltedpassword"] == "":
		return errors.New("you must supply one of 'password' or 'saltedpassword'")
	case fields["salt"] == "":
		return errors.New("you must supply 'salt' with 'saltedpassword'")
	}
	size := scramHashes[metadata.ScramMechanism(u.Mechanism)]().Size()
	if u.SaltedPassword, err = decodeBase64(fields["saltedpassword"]); err != nil || len(u.SaltedPassword) != size {
		return fmt.Errorf("saltedpassword must be %d bytes in base64", size)
	}
	return nil
}

// decodeBase64 needs no padding, like Java's decoder.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
}

// parseScramFields also lets a quoted value hold commas, which Kafka's tool cannot.
func parseScramFields(list string) (map[string]string, error) {
	fields := map[string]string{}
	for list != "" {
		key, rest, found := strings.Cut(list, "=")
		key = strings.TrimSpace(key)
		if !found || !slices.Contains(scramFields, key) {
			return nil, fmt.Errorf("item %d is not KEY=VALUE with one of the keys %s; put a value that has a comma in double quotes",
				len(fields)+1, strings.Join(scramFields, ", "))
		}
		if _, repeated := fields[key]; repeated {
			return nil, fmt.Errorf("'%s' is given twice", key)
		}
		if quoted, ok := strings.CutPrefix(rest+",", `"`); ok && strings.Contains(quoted, `",`) {
			fields[key], list, _ = strings.Cut(quoted, `",`)
			list = strings.TrimSuffix(list, ",")
		} else if fields[key], list, _ = strings.Cut(rest, ","); fields[key] != strings.TrimSpace(fields[key]) {
			return nil, fmt.Errorf("the value of '%s' starts or ends with a space: remove that, or put the value in double quotes", key)
		}
	}
	if _, given := fields["name"]; !given {
		return nil, errors.New("you must supply 'name'")
	}
	return fields, nil
}
