package sasl

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
)

const (
	// A token is replaced in the background after the first share of its life, and is not used after the second.
	refreshShare, usableShare = 0.6, 0.95
	// assumedTokenLife is for a token that does not say when it expires.
	assumedTokenLife = time.Minute
	// tokenRetryInterval spares a provider that is failing.
	tokenRetryInterval = time.Second
)

// tokenFromFile reads the file for each login, so that whatever writes it can replace the token.
func tokenFromFile(at *url.URL) (string, error) {
	text, err := readFile(at)
	if err != nil {
		return "", fmt.Errorf("the token at %s: %w", shown(at), err)
	}
	return strings.TrimSpace(string(text)), nil
}

// tokenCache gets tokens by the client credentials grant, and keeps logins from waiting for the provider.
type tokenCache struct {
	grant    clientcredentials.Config
	endpoint *url.URL
	client   *http.Client
	latest   atomic.Pointer[heldToken]
	fetches  singleflight.Group
}

type heldToken struct {
	text                string
	refreshAt, usableTo time.Time
	// fault is why the last fetch failed, if it did.
	fault error
}

func (c *tokenCache) token(ctx context.Context) (string, error) {
	held := c.held()
	if !time.Now().Before(held.refreshAt) {
		fetched := c.fetches.DoChan("", func() (any, error) { c.refresh(); return nil, nil })
		if !time.Now().Before(held.usableTo) {
			select {
			case <-fetched:
				held = c.held()
			case <-ctx.Done():
				return "", fmt.Errorf("waiting for a token from %s: %w", shown(c.endpoint), ctx.Err())
			}
		}
	}
	if held.fault != nil && !time.Now().Before(held.usableTo) {
		return "", fmt.Errorf("cannot get a token from %s: %w", shown(c.endpoint), held.fault)
	}
	return held.text, nil
}

func (c *tokenCache) held() heldToken {
	if held := c.latest.Load(); held != nil {
		return *held
	}
	return heldToken{}
}

// refresh outlives the login that wanted it, which may have less patience than the provider needs.
func (c *tokenCache) refresh() {
	asked := time.Now()
	token, err := c.grant.Token(context.WithValue(context.Background(), oauth2.HTTPClient, c.client))
	if err != nil {
		if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its body may repeat the request.
			err = fmt.Errorf("the answer has status %d and the error %.40q", refusal.Response.StatusCode, refusal.ErrorCode)
		}
		held := c.held()
		held.fault, held.refreshAt = withoutURL(err), time.Now().Add(tokenRetryInterval)
		c.latest.Store(&held)
		return
	}
	life := float64(expiryOf(token).Sub(asked))
	c.latest.Store(&heldToken{
		text:      token.AccessToken,
		refreshAt: asked.Add(time.Duration(refreshShare * life)), usableTo: asked.Add(time.Duration(usableShare * life)),
	})
}

// expiryOf prefers the token's own claim, which is what a server goes by.
func expiryOf(token *oauth2.Token) time.Time {
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token.AccessToken, &claims); err == nil && claims.ExpiresAt != nil {
		return claims.ExpiresAt.Time
	}
	if token.Expiry.IsZero() {
		return time.Now().Add(assumedTokenLife)
	}
	return token.Expiry
}
