package metrics

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

type hungUp struct{ http.ResponseWriter }

func (hungUp) Write([]byte) (int, error) { return 0, &net.OpError{Op: "write", Err: syscall.EPIPE} }

func TestAScraperThatHangsUpIsNotLogged(t *testing.T) {
	var log strings.Builder
	e := &Endpoint{options: Options{Logger: hclog.New(&hclog.LoggerOptions{Output: &log})}, registry: prometheus.NewRegistry()}
	e.registry.MustRegister(collectors.NewGoCollector())
	e.routes().ServeHTTP(hungUp{httptest.NewRecorder()}, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	if log.Len() > 0 {
		t.Errorf("it logged:\n%s", &log)
	}
	if (scrapeLog{e.options.Logger}).Println("error gathering metrics:", errors.New("a duplicate")); !strings.Contains(log.String(), "metrics: a duplicate") {
		t.Errorf("another error was logged as %q", &log)
	}
}
