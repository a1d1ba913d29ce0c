package sasl

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

// Options is what a Server needs besides its mechanisms' settings.
type Options struct {
	// Credentials may be nil if there are no SCRAM users.
	Credentials Credentials
	Logger      hclog.Logger
}

// Server is the mechanisms of one listener. It is safe for concurrent use.
type Server struct {
	names      []string
	mechanisms map[string]mechanism
	stop       context.CancelFunc
	followers  sync.WaitGroup
}

type mechanism struct {
	begin      func() Exchange
	maxSession time.Duration
}

// NewServer fails if it cannot fetch the keys for OAUTHBEARER.
func NewServer(enabled []config.Mechanism, o Options) (*Server, error) {
	if o.Credentials == nil {
		o.Credentials = func(mechanism, user string) (Credential, bool) { return new(Decoys).For(nil, mechanism, user), false }
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{mechanisms: map[string]mechanism{}, stop: stop}
	for _, m := range enabled {
		begin, err := s.prepare(ctx, m, o)
		if err != nil {
			s.Close()
			return nil, err
		}
		s.names, s.mechanisms[m.Name] = append(s.names, m.Name), mechanism{begin, m.MaxReauth}
	}
	return s, nil
}

func (s *Server) prepare(ctx context.Context, m config.Mechanism, o Options) (begin func() Exchange, err error) {
	switch m.Name {
	case config.Plain:
		users := newPlainUsers(m.Users)
		return func() Exchange { return users }, nil
	case config.ScramSHA256, config.ScramSHA512:
		return func() Exchange {
			return &scramExchange{mechanism: m.Name, credentials: o.Credentials}
		}, nil
	case config.OAuthBearer:
		keys, err := newKeySet(ctx, m.Tokens)
		if err != nil {
			return nil, fmt.Errorf("%w; check sasl.oauthbearer.jwks.endpoint.url", err)
		}
		s.followers.Go(func() { keys.follow(ctx, m.Tokens.JWKSRefresh, o.Logger) })
		rules := &tokenRules{TokenCheck: m.Tokens, keys: keys}
		return func() Exchange { return &bearerExchange{rules: rules} }, nil
	}
	return nil, unknownMechanism(m.Name)
}

func unknownMechanism(name string) error {
	return fmt.Errorf("the SASL mechanism %q is not supported: use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER", name)
}

// Mechanisms lists the names, which must not be changed.
func (s *Server) Mechanisms() []string { return s.names }

// Begin starts a login by one of Mechanisms.
func (s *Server) Begin(mechanism string) Exchange { return s.mechanisms[mechanism].begin() }

// MaxSession is the longest that a login by a mechanism lasts, or zero for no limit.
func (s *Server) MaxSession(mechanism string) time.Duration {
	return s.mechanisms[mechanism].maxSession
}

// Close stops the refreshing of keys.
func (s *Server) Close() {
	s.stop()
	s.followers.Wait()
}
