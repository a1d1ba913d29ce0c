package metrics

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// waitAsAsked stands in for pprof's handler. In a young process that one sleeps until the runtime has measured the
// processor's clock, which would move the test's clock by a different amount at each run.
func waitAsAsked(w http.ResponseWriter, r *http.Request) {
	asked, err := time.ParseDuration(r.FormValue("seconds") + "s")
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
	}
	time.Sleep(asked)
}

func TestContentionIsSampledUntilTheLastRequestEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var stopped []time.Duration
		profile := &contentionProfile{report: http.HandlerFunc(waitAsAsked), rate: 7, setRate: func(rate int) {
			if rate == 0 {
				stopped = append(stopped, time.Since(began))
			} else if rate != 7 {
				t.Errorf("the rate was set to %d, want 7", rate)
			}
		}}
		var requests sync.WaitGroup
		for query, want := range map[string]int{"?seconds=5": http.StatusOK, "": http.StatusOK, "?seconds=soon": http.StatusBadRequest} {
			requests.Go(func() {
				if query != "" {
					time.Sleep(time.Second)
				}
				answer := httptest.NewRecorder()
				profile.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/debug/pprof/mutex"+query, nil))
				if answer.Code != want {
					t.Errorf("%q got status %d, want %d", query, answer.Code, want)
				}
			})
		}
		requests.Wait()
		if len(stopped) != 1 || stopped[0] != 30*time.Second {
			t.Errorf("sampling stopped after %v, want once, after 30s", stopped)
		}
	})
}
