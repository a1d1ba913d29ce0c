//go:build interop

package interop

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const audience, keyID = "kafka", "first"

// issuer is an OAuth provider on loopback. It gives any client a token, but signs it with the key that
// it publishes only if the client's secret is right, so that it is for the broker to refuse the others.
type issuer struct {
	*httptest.Server
	t               *testing.T
	published, fake *rsa.PrivateKey
}

func startIssuer(t *testing.T) *issuer {
	t.Helper()
	i := &issuer{t: t}
	for _, key := range []**rsa.PrivateKey{&i.published, &i.fake} {
		var err error
		if *key, err = rsa.GenerateKey(rand.Reader, 2048); err != nil {
			t.Fatal(err)
		}
	}
	reply := func(w http.ResponseWriter, body map[string]any) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body) // The client reports a broken connection.
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /keys", func(w http.ResponseWriter, _ *http.Request) {
		encode := base64.RawURLEncoding.EncodeToString
		reply(w, map[string]any{"keys": []map[string]string{{
			"kty": "RSA", "use": "sig", "alg": "RS256", "kid": keyID,
			"n": encode(i.published.N.Bytes()), "e": encode(big.NewInt(int64(i.published.E)).Bytes()),
		}}})
	})
	routes.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		client, secret, _ := r.BasicAuth()
		reply(w, map[string]any{"access_token": i.token(client, secret), "token_type": "Bearer", "expires_in": 3600})
	})
	i.Server = httptest.NewServer(routes)
	t.Cleanup(i.Close)
	return i
}

func (i *issuer) token(client, secret string) string {
	key := i.fake
	if secret == passwordOf(client) {
		key = i.published
	}
	now := time.Now()
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
		"iss": i.URL, "aud": audience, "sub": client, "iat": now.Unix(), "exp": now.Add(time.Hour).Unix(),
	})
	token.Header["kid"] = keyID
	signed, err := token.SignedString(key)
	if err != nil {
		i.t.Error(err)
	}
	return signed
}
