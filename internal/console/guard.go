package console

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An address may try freeGuesses wrong passwords, and then one every guessPause.
	freeGuesses = 10
	guessPause  = 6 * time.Second
	// Past mostGuessers addresses, the rest share one allowance.
	mostGuessers = 4096
)

var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"X-Content-Type-Options":       "nosniff",
	"X-Frame-Options":              "DENY",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "no-referrer",
	"Cache-Control":                "no-store",
}

// ErrNeedsPassword is Listen's refusal of an address that other machines could reach.
var ErrNeedsPassword = errors.New("only loopback is allowed without a password")

// Listen opens the console's port.
func (o Options) Listen(address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !resolved.IP.IsLoopback() && o.Password == "" {
		return nil, ErrNeedsPassword
	}
	return net.Listen("tcp", resolved.String())
}

// guard decides which requests reach the pages.
type guard struct {
	Options
	next http.Handler

	mu       sync.Mutex
	guessers map[netip.Prefix]*rate.Limiter
}

func newGuard(o Options, next http.Handler) *guard {
	return &guard{Options: o, next: next, guessers: map[netip.Prefix]*rate.Limiter{}}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range safetyHeaders {
		w.Header().Set(name, value)
	}
	host, site := (&url.URL{Host: r.Host}).Hostname(), r.Header.Get("Sec-Fetch-Site")
	switch {
	case !g.isOurs(host):
		http.Error(w, fmt.Sprintf("The console does not answer to the name %q. If it should, start it with --allow-host.", host), http.StatusMisdirectedRequest)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "The console only reads.", http.StatusMethodNotAllowed)
	case (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document":
		http.Error(w, "Other sites may link to the console, but not load from it.", http.StatusForbidden)
	case g.Password == "" || g.admit(w, r):
		g.next.ServeHTTP(w, r)
	}
}

// isOurs refuses the names that another site could point at this machine, to read the console as its own. It cannot do so with an address.
func (g *guard) isOurs(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil && (address.IsLoopback() || g.Password != "") {
		return true
	}
	isHost := func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(name, "."), strings.TrimSuffix(host, "."))
	}
	return isHost("localhost") || slices.ContainsFunc(g.Hosts, isHost)
}

// admit answers the request itself unless it has the password. The user's name is ignored.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) bool {
	if _, password, given := r.BasicAuth(); given {
		switch right, allowed := g.try(r.RemoteAddr, password); {
		case right:
			return true
		case !allowed:
			w.Header().Set("Retry-After", fmt.Sprint(guessPause.Seconds()))
			http.Error(w, "Too many wrong passwords have come from this address. Wait a few seconds.", http.StatusTooManyRequests)
			return false
		}
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="Kontiki console", charset="UTF-8"`)
	http.Error(w, "The console needs its password, with any user name.", http.StatusUnauthorized)
	return false
}

// try does not look at the password once the allowance is spent, or the guessing could go on.
func (g *guard) try(remote, password string) (right, allowed bool) {
	given, wanted := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(g.Password)) // Equal lengths, for the comparison.
	g.mu.Lock()
	defer g.mu.Unlock()
	allowance := g.allowanceOf(remote)
	if allowance.Tokens() < 1 {
		return false, false
	}
	if subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 {
		return true, true
	}
	return false, allowance.Allow()
}

func (g *guard) allowanceOf(remote string) *rate.Limiter {
	from, _ := netip.ParseAddrPort(remote) // The server made it from a socket's address.
	address := from.Addr().Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64)) // One machine may have a whole IPv6 network.
	if g.guessers[network] == nil && len(g.guessers) >= mostGuessers {
		maps.DeleteFunc(g.guessers, func(_ netip.Prefix, l *rate.Limiter) bool { return l.Tokens() >= freeGuesses })
		if len(g.guessers) >= mostGuessers {
			network = netip.Prefix{}
		}
	}
	if g.guessers[network] == nil {
		g.guessers[network] = rate.NewLimiter(rate.Every(guessPause), freeGuesses)
	}
	return g.guessers[network]
}
