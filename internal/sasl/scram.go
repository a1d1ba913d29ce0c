package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xdg-go/scram"
)

var scramHashes = map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}

// Credential is what a server keeps of a SCRAM password.
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int
	// Lifetime, if set, bounds the sessions that the credential opens.
	Lifetime time.Duration
}

// Credentials finds a user's credential for a SCRAM mechanism, or else gives one from Decoys. It must not wait for I/O.
type Credentials func(mechanism, user string) (c Credential, known bool)

func keyedHash(hash scram.HashGeneratorFcn, key []byte, message string) []byte {
	mac := hmac.New(hash, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

// scramExchange is SCRAM (RFC 5802). The library's server refuses the nonce that librdkafka sent before 2.6.1.
type scramExchange struct {
	mechanism   string
	credentials Credentials

	// Set by the first step.
	user, as, header, clientNonce, nonce, transcript string
	credential                                       Credential
	known                                            bool
}

func (e *scramExchange) Step(_ context.Context, message []byte) ([]byte, *Identity, *Refusal) {
	if e.transcript == "" {
		reply, refused := e.challenge(string(message))
		return reply, nil, refused
	}
	return e.verify(string(message))
}

func (e *scramExchange) challenge(message string) ([]byte, *Refusal) {
	as, bare, hasHeader := cutGS2Header(message)
	fields := strings.Split(bare, ",")
	if !hasHeader || len(fields) < 2 || !strings.HasPrefix(fields[0], "n=") || !strings.HasPrefix(fields[1], "r=") {
		return nil, refusef("", "the first message is not of SCRAM's form")
	}
	user, named := unescapeName(fields[0][2:])
	if e.clientNonce = fields[1][2:]; !named || e.clientNonce == "" {
		return nil, refusef("", "the first message has a malformed name or nonce")
	}
	if slices.Contains(fields[2:], "tokenauth=true") {
		return nil, refusef("Authentication failed: delegation tokens are not supported", "the client has a delegation token")
	}
	e.user, e.as, e.header, e.nonce = user, nameUnescaper.Replace(as), strings.TrimSuffix(message, bare), e.clientNonce+rand.Text()
	e.credential, e.known = e.credentials(e.mechanism, user)
	reply := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, base64.StdEncoding.EncodeToString(e.credential.Salt), e.credential.Iterations)
	e.transcript = bare + "," + reply
	return []byte(reply), nil
}

func (e *scramExchange) verify(message string) ([]byte, *Identity, *Refusal) {
	hash := scramHashes[e.mechanism]
	signed, encoded, _ := strings.Cut(message, ",p=")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	fields := strings.Split(signed, ",")
	switch {
	case err != nil || len(proof) != hash().Size() || len(fields) < 2 || fields[0] != "c="+base64.StdEncoding.EncodeToString([]byte(e.header)):
		return nil, nil, refusef("", "the final message of user %.100q is not of SCRAM's form", e.user)
	case fields[1] != "r="+e.nonce && fields[1] != "r="+e.clientNonce+e.nonce: // The second is librdkafka's.
		return nil, nil, refusef("", "user %.100q answered with another nonce", e.user)
	}
	transcript := e.transcript + "," + signed
	subtle.XORBytes(proof, proof, keyedHash(hash, e.credential.StoredKey, transcript))
	digest := hash()
	digest.Write(proof)
	switch matches := hmac.Equal(digest.Sum(nil), e.credential.StoredKey); {
	case !e.known:
		return nil, nil, refusef("", "there is no user %.100q with a credential for this mechanism", e.user)
	case !matches:
		return nil, nil, refusef("", "user %.100q gave a wrong password", e.user)
	case e.as != "" && e.as != e.user:
		return nil, nil, refuseProxy(e.user, e.as)
	}
	who := &Identity{User: e.user}
	if e.credential.Lifetime > 0 {
		who.Expires = time.Now().Add(e.credential.Lifetime)
	}
	return base64.StdEncoding.AppendEncode([]byte("v="), keyedHash(hash, e.credential.ServerKey, transcript)), who, nil
}
