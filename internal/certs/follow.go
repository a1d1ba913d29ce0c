package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

// maxStoreBytes is many times the size of a system's whole list of authorities.
const maxStoreBytes = 8 << 20

// followed is a store whose file may change.
type followed[T any] struct {
	what  string
	store config.Store
	log   hclog.Logger
	// parse is given the value in use, which is zero at first.
	parse func(data []byte, old T) (T, error)

	parsing sync.Mutex
	latest  atomic.Pointer[reading[T]]
}

// reading is the bytes that were last seen, nil if there were none, and the last good value.
type reading[T any] struct {
	data  []byte
	value T
	due   time.Time // when data becomes usable, if it came too early
}

// settles reports whether there is no need to parse data.
func (r *reading[T]) settles(data []byte) bool {
	return bytes.Equal(data, r.data) && (r.due.IsZero() || time.Now().Before(r.due))
}

func (f *followed[T]) open() (err error) {
	first := &reading[T]{}
	if f.store.IsSet() {
		if first.data, err = f.read(); err == nil {
			first.value, err = f.parse(first.data, first.value)
		}
	}
	if f.latest.Store(first); err == nil {
		return nil
	}
	if f.store.Location == "" {
		return fmt.Errorf("cannot use the %s that is written in the settings: %w", f.what, err)
	}
	return fmt.Errorf("cannot use the %s %q: %w", f.what, f.store.Location, err)
}

func (f *followed[T]) read() ([]byte, error) {
	if f.store.Location == "" {
		return []byte(f.store.Key + "\n" + f.store.Certificates), nil
	}
	file, err := os.Open(f.store.Location)
	if err != nil {
		return nil, fmt.Errorf("%w; give a file that this user can read", errors.Unwrap(err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxStoreBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; give a file that this user can read", errors.Unwrap(err))
	case len(data) > maxStoreBytes:
		return nil, fmt.Errorf("it is larger than the limit of %d bytes; give the right file", maxStoreBytes)
	}
	return data, nil
}

// current compares bytes, not times: that is cheap beside a handshake, and misses no change.
func (f *followed[T]) current() T {
	if f.store.Location == "" {
		return f.latest.Load().value
	}
	seen := f.latest.Load()
	if data, _ := f.read(); seen.settles(data) {
		return seen.value
	}
	f.parsing.Lock()
	defer f.parsing.Unlock()
	seen = f.latest.Load()
	data, err := f.read() // Again, or a slow reader could bring back what has been replaced.
	if seen.settles(data) {
		return seen.value
	}
	next := &reading[T]{data: data}
	if err == nil {
		next.value, err = f.parse(data, seen.value)
	}
	if early, ok := errors.AsType[earlyError](err); ok {
		next.value, next.due = seen.value, early.from
		f.log.Warn("the changed "+f.what+" is not valid yet, so the old one stays in use until it is", "file", f.store.Location, "from", early.from)
	} else if err != nil {
		next.value = seen.value
		f.log.Error("cannot use the changed "+f.what+", so the old one stays in use", "file", f.store.Location, "error", err)
	} else {
		f.log.Info("new connections use the changed "+f.what, "file", f.store.Location)
	}
	f.latest.Store(next)
	return next.value
}

// stores is what both ends of a connection have.
type stores struct {
	settings config.TLS
	keys     *followed[[]tls.Certificate]
	trust    *followed[*x509.CertPool] // Nil stands for the system's authorities.
}

func openStores(s config.Security, log hclog.Logger) (stores, error) {
	if log == nil {
		log = hclog.NewNullLogger()
	}
	if s.Listener != "" {
		log = log.With("listener", s.Listener)
	}
	t := s.TLS
	opened := stores{
		settings: t,
		keys: &followed[[]tls.Certificate]{what: "key store", store: t.KeyStore, log: log, parse: func(data []byte, old []tls.Certificate) ([]tls.Certificate, error) {
			keys, err := parseKeyStore(data, t)
			if err == nil && old != nil {
				err = checkSuccessor(old[0].Leaf, keys[0].Leaf, t)
			} else if err == nil && checkDates(keys[0].Leaf) != nil {
				log.Warn("peers will refuse the key store", "file", t.KeyStore.Location, "error", checkDates(keys[0].Leaf))
			}
			return keys, err
		}},
		trust: &followed[*x509.CertPool]{what: "trust store", store: t.TrustStore, log: log, parse: func(data []byte, _ *x509.CertPool) (*x509.CertPool, error) {
			return parseTrustStore(data, t)
		}},
	}
	if err := opened.keys.open(); err != nil {
		return stores{}, ofListener(s, err)
	}
	return opened, ofListener(s, opened.trust.open())
}

func ofListener(s config.Security, err error) error {
	if err == nil || s.Listener == "" {
		return err
	}
	return fmt.Errorf("listener %s: %w", s.Listener, err)
}

func checkSuccessor(old, next *x509.Certificate, t config.TLS) error {
	nextNames := altNames(next)
	switch {
	case t.KeepSubject && subjectOf(old) != subjectOf(next):
		return fmt.Errorf("its subject is %q, not %q; restart the node, or set ssl.allow.dn.changes=true", subjectOf(next), subjectOf(old))
	case t.KeepAltNames && slices.ContainsFunc(altNames(old), func(name string) bool { return !slices.Contains(nextNames, name) }):
		return fmt.Errorf("it lacks one of the names %q; restart the node, or set ssl.allow.san.changes=true", altNames(old))
	}
	return checkDates(next)
}

func altNames(c *x509.Certificate) []string {
	names := slices.Concat(c.DNSNames, c.EmailAddresses)
	for _, ip := range c.IPAddresses {
		names = append(names, ip.String())
	}
	for _, uri := range c.URIs {
		names = append(names, uri.String())
	}
	return names
}

// config is for one connection.
func (s stores) config() *tls.Config {
	return &tls.Config{
		Certificates: s.keys.current(), MinVersion: s.settings.MinVersion, MaxVersion: s.settings.MaxVersion,
		CipherSuites: s.settings.CipherSuites, SessionTicketsDisabled: true, VerifyConnection: s.checkSuite,
	}
}

// checkSuite holds TLS 1.3 to ssl.cipher.suites, which Go applies to older versions only.
func (s stores) checkSuite(state tls.ConnectionState) error {
	if allowed := s.settings.CipherSuites; allowed != nil && !slices.Contains(allowed, state.CipherSuite) {
		return fmt.Errorf("the handshake chose %s, which is not in ssl.cipher.suites: add it there, or take it from the peer's", tls.CipherSuiteName(state.CipherSuite))
	}
	return nil
}
