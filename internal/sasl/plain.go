package sasl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"strings"

	"github.com/kontiki-log/kontiki/internal/config"
)

// plainUsers is PLAIN (RFC 4616). It holds digests, so that a comparison takes as long whatever a password's length.
type plainUsers map[string][sha256.Size]byte

func newPlainUsers(passwords map[string]config.Secret) plainUsers {
	users := plainUsers{}
	for user, password := range passwords {
		users[user] = sha256.Sum256([]byte(password))
	}
	return users
}

func (users plainUsers) Step(_ context.Context, message []byte) ([]byte, *Identity, *Refusal) {
	fields := strings.SplitN(string(message), "\x00", 4)
	if len(fields) != 3 {
		return nil, nil, refusef("Invalid SASL/PLAIN response: expected 3 tokens", "the message is not of PLAIN's form")
	}
	as, user, password := fields[0], fields[1], fields[2]
	switch {
	case user == "":
		return nil, nil, refusef("Authentication failed: username not specified", "no user is named")
	case password == "":
		return nil, nil, refusef("Authentication failed: password not specified", "user %.100q gave no password", user)
	}
	const invalid = "Authentication failed: Invalid username or password"
	want, known := users[user]
	got := sha256.Sum256([]byte(password))
	switch matches := subtle.ConstantTimeCompare(got[:], want[:]) == 1; {
	case !known:
		return nil, nil, refusef(invalid, "there is no user %.100q", user)
	case !matches:
		return nil, nil, refusef(invalid, "user %.100q gave a wrong password", user)
	case as != "" && as != user:
		return nil, nil, refuseProxy(user, as)
	}
	return nil, &Identity{User: strings.Clone(user)}, nil // Without the copy, the name would keep the password in memory.
}
