package sasl

import (
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/certs"
	"github.com/kontiki-log/kontiki/internal/config"
)

const (
	// maxDocumentBytes bounds a key set or a token's file.
	maxDocumentBytes = 1 << 20
	fetchTimeout     = 10 * time.Second
	// refetchInterval is how often tokens with unknown keys can have the key set fetched.
	refetchInterval = 5 * time.Second
	minRSABits      = 2048
)

// keySet follows the keys of a JWKS. If a fetch fails, the last keys stay in force.
type keySet struct {
	source *url.URL
	client *http.Client
	keys   atomic.Pointer[[]jwkset.JWK]
	// wanted takes a channel to close once the keys are as fresh as the rate allows.
	wanted chan chan struct{}
}

// follow fetches the keys at each interval and on demand, until ctx ends.
func (s *keySet) follow(ctx context.Context, interval time.Duration, log hclog.Logger) {
	due := time.NewTicker(interval)
	defer due.Stop()
	demands := rate.NewLimiter(rate.Every(refetchInterval), 1)
	refresh := func() {
		if err := s.fetch(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot refresh the keys that tokens are checked by; keeping the last ones", "error", err)
		}
	}
	for {
		select {
		case <-due.C:
			refresh()
		case done := <-s.wanted:
			if demands.Allow() {
				refresh()
			}
			close(done)
		case <-ctx.Done():
			return
		}
	}
}

// find gives the keys that may have signed a token, and looks for new ones if there are none.
func (s *keySet) find(ctx context.Context, token *jwt.Token) (any, error) {
	found := s.matching(token)
	if len(found) == 0 {
		done := make(chan struct{})
		select {
		case s.wanted <- done:
			<-done
		case <-ctx.Done():
		}
		found = s.matching(token)
	}
	if len(found) == 0 {
		return nil, errors.New("the key set has no key with its ID and algorithm")
	}
	return jwt.VerificationKeySet{Keys: found}, nil
}

func (s *keySet) matching(token *jwt.Token) (found []jwt.VerificationKey) {
	id, _ := token.Header["kid"].(string)
	for _, key := range *s.keys.Load() {
		if about := key.Marshal(); (id == "" || id == about.KID) && (about.ALG == "" || about.ALG.String() == token.Method.Alg()) {
			found = append(found, key.Key())
		}
	}
	return found
}

func (s *keySet) fetch(ctx context.Context) error {
	document, err := s.read(ctx)
	var keys []jwkset.JWK
	if err == nil {
		keys, err = parseKeys(document)
	}
	if err != nil {
		return fmt.Errorf("the key set at %s: %w", shown(s.source), err)
	}
	s.keys.Store(&keys)
	return nil
}

func (s *keySet) read(ctx context.Context) ([]byte, error) {
	if s.source.Scheme == "file" {
		return readFile(s.source)
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.source.String(), nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	req.Close = true // The next fetch is far off.
	resp, err := s.client.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the answer has status %d", resp.StatusCode)
	}
	return readDocument(resp.Body)
}

// parseKeys passes over keys that are not for public-key signatures, as providers publish others beside them.
func parseKeys(document []byte) (keys []jwkset.JWK, err error) {
	var set struct{ Keys []json.RawMessage }
	if err := json.Unmarshal(document, &set); err != nil || set.Keys == nil {
		return nil, errors.New(`it is not JSON with a list of "keys"`)
	}
	for _, raw := range set.Keys {
		key, err := jwkset.NewJWKFromRawJSON(raw, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{SkipAll: true})
		if err == nil && verifiesSignatures(key) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func verifiesSignatures(key jwkset.JWK) bool {
	if use := key.Marshal().USE; use != "" && use != jwkset.UseSig {
		return false
	}
	switch public := key.Key().(type) {
	case *rsa.PublicKey:
		return public.N.BitLen() >= minRSABits
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return true
	}
	return false
}

func readFile(at *url.URL) ([]byte, error) {
	file, err := os.Open(at.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readDocument(file)
}

func readDocument(r io.Reader) ([]byte, error) {
	document, err := io.ReadAll(io.LimitReader(r, maxDocumentBytes+1))
	if len(document) > maxDocumentBytes {
		return nil, fmt.Errorf("it has more than %d bytes", maxDocumentBytes)
	}
	return document, err
}

// shown leaves out the parts of a URL that may hold a secret.
func shown(at *url.URL) string {
	return (&url.URL{Scheme: at.Scheme, Host: at.Host, Path: at.Path}).String()
}

func withoutURL(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

func newKeySet(ctx context.Context, check config.TokenCheck) (keys *keySet, err error) {
	keys = &keySet{wanted: make(chan chan struct{})}
	if keys.source, err = url.Parse(check.JWKSURL); err != nil {
		return nil, withoutURL(err)
	}
	if keys.client, err = certs.HTTPClient(check.TLS); err != nil {
		return nil, err
	}
	if err := keys.fetch(ctx); err != nil {
		return nil, err
	}
	if len(*keys.keys.Load()) == 0 {
		return nil, fmt.Errorf("the key set at %s has no key for signatures by RSA of %d bits or more, ECDSA or Ed25519", shown(keys.source), minRSABits)
	}
	return keys, nil
}
