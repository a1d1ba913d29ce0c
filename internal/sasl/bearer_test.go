package sasl

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/kontiki-log/kontiki/internal/config"
)

type issuer struct {
	id  string
	key ed25519.PrivateKey
}

func newIssuer(id string) issuer {
	_, key, _ := ed25519.GenerateKey(nil)
	return issuer{id, key}
}

// keySet also has keys that must be passed over.
func (i issuer) keySet() []byte {
	key := must(jwkset.NewJWKFromKey(i.key.Public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: i.id}}))
	return fmt.Appendf(nil, `{"keys":[{"kty":"new"},{"kty":"oct","kid":"shared","k":"c2VjcmV0"},%s]}`, must(json.Marshal(key.Marshal())))
}

func claimsWith(changes jwt.MapClaims) jwt.MapClaims {
	claims := jwt.MapClaims{"name": "alice", "iss": "us", "aud": []string{"web", "kafka"}, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

func (i issuer) token(changes jwt.MapClaims) string {
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claimsWith(changes))
	token.Header["kid"] = i.id
	return must(token.SignedString(i.key))
}

func tokenServer(at string) (*Server, error) {
	return NewServer([]config.Mechanism{{Name: config.OAuthBearer, Tokens: config.TokenCheck{
		JWKSURL: at, JWKSRefresh: time.Hour, Audiences: []string{"other", "kafka"}, Issuer: "us", ClockSkew: 10 * time.Minute, SubjectClaim: "name",
	}}}, Options{Logger: hclog.NewNullLogger()})
}

func present(t *testing.T, s *Server, token string) outcome {
	t.Helper()
	return logIn(t, s, oauth.Auth{Token: token, Extensions: map[string]string{"trace": "1"}}.AsMechanism())
}

func TestTokens(t *testing.T) {
	us := newIssuer("1")
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(us.keySet()) }))
	defer provider.Close()
	s := must(tokenServer(provider.URL))
	defer s.Close()
	ago := func(d time.Duration) int64 { return time.Now().Add(-d).Unix() }
	for _, changes := range []jwt.MapClaims{nil, {"aud": "kafka"}, {"exp": ago(time.Minute)}} {
		if o := present(t, s, us.token(changes)); o.who == nil || o.who.User != "alice" || time.Until(o.who.Expires) <= 0 {
			t.Errorf("a token with %v gives %+v, %+v", changes, o.who, o.refused)
		}
	}
	shared := jwt.NewWithClaims(jwt.SigningMethodHS256, claimsWith(nil))
	shared.Header["kid"] = "shared"
	for fault, token := range map[string]string{
		"expired":        us.token(jwt.MapClaims{"exp": ago(time.Hour)}),
		"everlasting":    us.token(jwt.MapClaims{"exp": nil}),
		"early":          us.token(jwt.MapClaims{"nbf": ago(-time.Hour)}),
		"another's":      us.token(jwt.MapClaims{"aud": "web"}),
		"unaddressed":    us.token(jwt.MapClaims{"aud": nil}),
		"foreign":        us.token(jwt.MapClaims{"iss": "them"}),
		"nameless":       us.token(jwt.MapClaims{"name": nil, "sub": "alice"}),
		"numbered":       us.token(jwt.MapClaims{"name": 7}),
		"wrongly signed": newIssuer("1").token(nil),
		"unsigned":       must(jwt.NewWithClaims(jwt.SigningMethodNone, claimsWith(nil)).SignedString(jwt.UnsafeAllowNoneSignatureType)),
		"symmetric":      must(shared.SignedString([]byte("secret"))),
		"opaque":         "an-opaque-secret",
	} {
		if o := present(t, s, token); o.refused == nil || o.refused.Told != invalidToken || strings.Contains(o.refused.Reason, token) {
			t.Errorf("a token that is %s gives %+v, %+v", fault, o.who, o.refused)
		}
	}
}

func TestKeysRotateAtABoundedRate(t *testing.T) {
	file := filepath.Join(t.TempDir(), "jwks.json")
	publish := func(document []byte) {
		if err := os.WriteFile(file, document, 0o600); err != nil {
			t.Error(err)
		}
	}
	if _, err := tokenServer("file://" + file + "?key=hush"); err == nil || strings.Contains(err.Error(), "hush") {
		t.Errorf("starting without keys gives %v", err)
	}
	synctest.Test(t, func(t *testing.T) {
		first, second, third := newIssuer("1"), newIssuer("2"), newIssuer("3")
		publish(first.keySet())
		s := must(tokenServer("file://" + file))
		defer s.Close()
		want := func(when string, i issuer, accepted bool) {
			t.Helper()
			if o := present(t, s, i.token(nil)); (o.who != nil) != accepted {
				t.Errorf("%s, key %s gives %+v, %+v", when, i.id, o.who, o.refused)
			}
		}
		publish(second.keySet())
		want("once published", second, true)
		publish(third.keySet())
		want("just after a fetch", third, false)
		time.Sleep(refetchInterval)
		want("after the interval", third, true)
		publish([]byte("<html>"))
		time.Sleep(time.Hour)
		want("while the set is broken", third, true)
		publish(first.keySet())
		time.Sleep(time.Hour)
		want("once withdrawn", third, false)
	})
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTokenIsReplacedBeforeItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		var failing atomic.Bool
		us := newIssuer("1")
		cache := &tokenCache{
			endpoint: &url.URL{Host: "provider"},
			grant:    clientcredentials.Config{TokenURL: "http://provider", ClientSecret: "hush", AuthStyle: oauth2.AuthStyleInHeader},
			client: &http.Client{Transport: roundTrip(func(*http.Request) (*http.Response, error) {
				asked.Add(1)
				time.Sleep(time.Second)
				status, body := http.StatusOK, fmt.Sprintf(`{"access_token":%q}`, us.token(nil))
				if failing.Load() {
					status, body = http.StatusUnauthorized, `{"error":"invalid_client","error_description":"hush is wrong"}`
				}
				return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
			})},
		}
		first := must(cache.token(t.Context()))
		time.Sleep(30 * time.Minute)
		if must(cache.token(t.Context())) != first || asked.Load() != 1 {
			t.Error("a young token was replaced")
		}
		time.Sleep(15 * time.Minute)
		if must(cache.token(t.Context())) != first {
			t.Error("a login waited for the provider")
		}
		time.Sleep(time.Minute)
		if must(cache.token(t.Context())) == first {
			t.Error("an old token was kept")
		}
		failing.Store(true)
		time.Sleep(time.Hour)
		for range 3 {
			if _, err := cache.token(t.Context()); err == nil || !strings.Contains(err.Error(), "invalid_client") || strings.Contains(err.Error(), "hush") {
				t.Errorf("a refusal gives %v", err)
			}
		}
		if asked.Load() != 3 {
			t.Errorf("the provider was asked %d times, want 3", asked.Load())
		}
	})
}

func TestClientCredentials(t *testing.T) {
	us := newIssuer("1")
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); r.Method == http.MethodGet {
			_, _ = w.Write(us.keySet())
		} else if secret == "hush" && r.FormValue("scope") == "a b" && r.FormValue("grant_type") == "client_credentials" {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":%q}`, us.token(jwt.MapClaims{"name": id}))
		}
	}))
	defer provider.Close()
	s := must(tokenServer(provider.URL))
	defer s.Close()
	client := clientFor(config.Login{Mechanism: config.OAuthBearer, Token: config.TokenSource{URL: provider.URL, ClientID: "app", ClientSecret: "hush", Scope: "a b"}})
	if o := logIn(t, s, client); o.who == nil || o.who.User != "app" {
		t.Errorf("got %+v, %+v", o.who, o.refused)
	}
}
