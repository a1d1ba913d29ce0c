package metrics

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/config"
)

func TestLabelsStayDistinctValidAndShort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat("x", rapid.IntRange(0, 300).Draw(t, "padding")) + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		label := labelText(text)
		if !utf8.ValidString(label) || len(label) > 4*maxLabelBytes+2 {
			t.Fatalf("%q became %q", text, label)
		}
		for _, other := range []string{label, text + "\xff", strings.ToValidUTF8(text, "\uFFFD")} {
			if other != text && labelText(other) == label {
				t.Fatalf("%q and %q both became %q", text, other, label)
			}
		}
	})
	if got := labelText("заказы.v2"); got != "заказы.v2" {
		t.Errorf("ordinary text became %q", got)
	}
}

func TestSeriesPastTheLimitAreCountedAndLeftOut(t *testing.T) {
	e := &Endpoint{options: Options{Config: &config.Config{}, Logger: hclog.NewNullLogger()}, registry: prometheus.NewRegistry()}
	e.registry.MustRegister((*collector)(e))
	e.Watch(func() error { return nil }, func(s *Scrape) {
		for i := range MaxSeries + 7 {
			s.Add(GroupLag, 1, strconv.Itoa(i), "t")
		}
	})
	reply := httptest.NewRecorder()
	e.routes().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if got := strings.Count(reply.Body.String(), "\nkontiki_group_lag_records{"); got != MaxSeries {
		t.Errorf("%d series, want %d", got, MaxSeries)
	}
	if want := `kontiki_omitted_series{metric="kontiki_group_lag_records"} 7`; !strings.Contains(reply.Body.String(), want) {
		t.Errorf("the scrape lacks %s", want)
	}
}
