package sasl

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/xdg-go/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/kontiki-log/kontiki/internal/certs"
	"github.com/kontiki-log/kontiki/internal/config"
)

// Client returns the mechanism that s logs in by, or nil if it needs none. Connections should
// share it, since it keeps derived keys and tokens.
func Client(s config.Security) (sasl.Mechanism, error) {
	if !s.UsesSASL() {
		return nil, nil
	}
	switch l := s.Login; l.Mechanism {
	case config.Plain:
		return plain.Auth{User: l.User, Pass: string(l.Password)}.AsMechanism(), nil
	case config.ScramSHA256, config.ScramSHA512:
		return newScramClient(l.Mechanism, l.User, string(l.Password))
	case config.OAuthBearer:
		token, err := tokensFrom(l.Token)
		if err != nil {
			return nil, err
		}
		return oauth.Oauth(func(ctx context.Context) (auth oauth.Auth, err error) {
			auth.Extensions = l.Token.Extensions
			auth.Token, err = token(ctx)
			return auth, err
		}), nil
	}
	return nil, unknownMechanism(s.Login.Mechanism)
}

func tokensFrom(source config.TokenSource) (func(context.Context) (string, error), error) {
	at, err := url.Parse(source.URL)
	if err != nil {
		return nil, withoutURL(err)
	}
	if at.Scheme == "file" {
		_, err := tokenFromFile(at)
		return func(context.Context) (string, error) { return tokenFromFile(at) }, err
	}
	client, err := certs.HTTPClient(source.TLS)
	if err != nil {
		return nil, err
	}
	client.Timeout = cmp.Or(source.Timeout, fetchTimeout)
	cache := &tokenCache{endpoint: at, client: client, grant: clientcredentials.Config{
		ClientID: source.ClientID, ClientSecret: string(source.ClientSecret), TokenURL: source.URL,
		Scopes: strings.Fields(source.Scope), AuthStyle: oauth2.AuthStyleInHeader,
	}}
	return cache.token, nil
}

// CredentialOf gives what a server needs to accept a login by SCRAM, with the salt and iterations of like.
func CredentialOf(l config.Login, like Credential) (c Credential, err error) {
	client, err := newScramClient(l.Mechanism, l.User, string(l.Password))
	if err != nil {
		return c, err
	}
	c.Salt, c.Iterations = like.Salt, like.Iterations
	keys, err := client.keys.GetStoredCredentialsWithError(scram.KeyFactors{Salt: string(c.Salt), Iters: c.Iterations})
	c.StoredKey, c.ServerKey = keys.StoredKey, keys.ServerKey
	return c, err
}
