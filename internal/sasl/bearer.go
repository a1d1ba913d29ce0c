package sasl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/kontiki-log/kontiki/internal/config"
)

// invalidToken is the error of RFC 7628. It does not say what was wrong.
const invalidToken = `{"status":"invalid_token"}`

// signatureAlgorithms has none with a shared secret, for which a public key could be passed off.
var signatureAlgorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// tokenRules say which tokens are good.
type tokenRules struct {
	config.TokenCheck
	keys *keySet
}

func (r *tokenRules) check(ctx context.Context, token string) (*Identity, error) {
	options := []jwt.ParserOption{
		jwt.WithValidMethods(signatureAlgorithms), jwt.WithExpirationRequired(), jwt.WithLeeway(r.ClockSkew), jwt.WithIssuer(r.Issuer),
	}
	if len(r.Audiences) > 0 {
		options = append(options, jwt.WithAudience(r.Audiences...))
	}
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) { return r.keys.find(ctx, t) }, options...)
	if errors.Is(err, jwt.ErrTokenMalformed) {
		return nil, errors.New("it is not a signed JWT") // The library's words may quote it.
	} else if err != nil {
		return nil, err
	}
	subject, _ := claims[r.SubjectClaim].(string)
	if subject = strings.TrimSpace(subject); subject == "" {
		return nil, fmt.Errorf("its claim %q is missing or is not a name", r.SubjectClaim)
	}
	expiry, err := claims.GetExpirationTime()
	if err != nil {
		return nil, err
	}
	who := &Identity{User: subject, Expires: expiry.Time}
	if time.Until(who.Expires) <= 0 { // It is good only by the allowance for skew.
		who.Expires = who.Expires.Add(r.ClockSkew)
	}
	return who, nil
}

// bearerExchange is OAUTHBEARER (RFC 7628). A bad token is answered with a challenge, and refused once the client has acknowledged that.
type bearerExchange struct {
	rules   *tokenRules
	refused *Refusal
}

func (e *bearerExchange) Step(ctx context.Context, message []byte) ([]byte, *Identity, *Refusal) {
	if e.refused != nil {
		return nil, nil, e.refused
	}
	as, token, ok := parseBearerMessage(string(message))
	if !ok {
		return nil, nil, refusef("", "the message is not of OAUTHBEARER's form")
	}
	who, err := e.rules.check(ctx, token)
	switch {
	case err != nil:
		e.refused = refusef(invalidToken, "the token is refused: %.300v", err)
		return []byte(invalidToken), nil, nil
	case as != "" && nameUnescaper.Replace(as) != who.User:
		return nil, nil, refuseProxy(who.User, as)
	}
	return nil, who, nil
}

// parseBearerMessage ignores extensions (KIP-342), as Kafka's own validator does.
func parseBearerMessage(message string) (as, token string, ok bool) {
	as, pairs, ok := cutGS2Header(message)
	if !ok || !strings.HasPrefix(pairs, "\x01") || !strings.HasSuffix(pairs, "\x01\x01") {
		return "", "", false
	}
	for pair := range strings.SplitSeq(pairs, "\x01") {
		if value, found := strings.CutPrefix(pair, "auth="); found {
			scheme, token, _ := strings.Cut(value, " ")
			return as, strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
		}
	}
	return "", "", false
}
