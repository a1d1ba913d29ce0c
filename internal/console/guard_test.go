package console

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var noContent = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })

func answerTo(h http.Handler, change func(*http.Request)) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodGet, "http://localhost:8080/", nil), httptest.NewRecorder()
	change(r)
	h.ServeHTTP(w, r)
	return w
}

func TestOnlyLoopbackIsOpenWithoutAPassword(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := (Options{}).Listen(address); !errors.Is(err, ErrNeedsPassword) {
			t.Errorf("%s: %v", address, err)
		}
	}
	listener, err := Options{}.Listen("localhost:0")
	if err != nil {
		t.Fatal(err)
	}
	listener.Close()
}

func TestHostsAreChecked(t *testing.T) {
	open, locked := newGuard(Options{Hosts: []string{"kafka.example"}}, noContent), newGuard(Options{Password: "p"}, noContent)
	for host, want := range map[string][2]bool{
		"localhost": {true, true}, "LOCALHOST.:1": {true, true}, "127.9.9.9:8080": {true, true}, "[::1]:8080": {true, true},
		"Kafka.example:443": {true, false}, "192.0.2.1:8080": {false, true},
		"": {}, "other.example": {}, "localhost.other.example": {}, "127.0.0.1.other.example:8080": {}, "x.kafka.example": {},
	} {
		for i, g := range []*guard{open, locked} {
			w := answerTo(g, func(r *http.Request) {
				r.Host = host
				r.SetBasicAuth("", "p")
			})
			if got := w.Code == http.StatusNoContent; got != want[i] {
				t.Errorf("host %q with password %q: status %d", host, g.Password, w.Code)
			}
		}
	}
}

func TestOnlyOurOwnReadsAreServed(t *testing.T) {
	for _, test := range []struct {
		method, site, destination string
		want                      int
	}{
		{"GET", "", "", 204}, {"HEAD", "same-origin", "empty", 204}, {"GET", "cross-site", "document", 204},
		{"GET", "cross-site", "image", 403}, {"GET", "same-site", "iframe", 403}, {"POST", "", "", 405}, {"OPTIONS", "", "", 405},
	} {
		w := answerTo(newGuard(Options{}, noContent), func(r *http.Request) {
			r.Method, r.Header = test.method, http.Header{"Sec-Fetch-Site": {test.site}, "Sec-Fetch-Dest": {test.destination}}
		})
		policy := w.Header().Get("Content-Security-Policy")
		if w.Code != test.want || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") || w.Header().Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%+v: status %d, %v", test, w.Code, w.Header())
		}
	}
}

func TestGuessingIsLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGuard(Options{Password: "sésame: open"}, noContent)
		expect := func(from, password string, want int) {
			t.Helper()
			w := answerTo(g, func(r *http.Request) {
				if r.RemoteAddr = from + ":1"; password != "" {
					r.SetBasicAuth("anyone", password)
				}
			})
			if w.Code != want || strings.Contains(w.Body.String(), g.Password) {
				t.Fatalf("%q from %s: status %d, want %d: %s", password, from, w.Code, want, w.Body)
			}
		}
		for i := range freeGuesses { // Only a wrong password counts.
			expect("[2001:db8::1]", "", http.StatusUnauthorized)
			expect("[2001:db8::1]", g.Password, http.StatusNoContent)
			expect(fmt.Sprintf("[2001:db8::%d]", i), "sésame", http.StatusUnauthorized)
		}
		expect("[2001:db8::1]", g.Password, http.StatusTooManyRequests)
		expect("192.0.2.1", g.Password, http.StatusNoContent)
		time.Sleep(guessPause + time.Second)
		expect("[2001:db8::1]", g.Password, http.StatusNoContent)

		for i := range mostGuessers + 2*freeGuesses {
			g.try(fmt.Sprintf("127.1.%d.%d:1", i/256, i%256), "wrong")
		}
		expect("127.2.0.1", "wrong", http.StatusTooManyRequests)
		if len(g.guessers) > mostGuessers+1 {
			t.Errorf("%d addresses are remembered", len(g.guessers))
		}
	})
}

func TestRequestsAtOnceAreLimited(t *testing.T) {
	var h http.Handler
	inner := 0
	h = limited(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { inner = answerTo(h, func(*http.Request) {}).Code }), 1)
	for range 2 {
		if outer := answerTo(h, func(*http.Request) {}).Code; outer != http.StatusOK || inner != http.StatusServiceUnavailable {
			t.Errorf("statuses %d and, meanwhile, %d", outer, inner)
		}
	}
}
