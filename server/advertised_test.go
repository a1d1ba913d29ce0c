package server_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum"
	"github.com/kontiki-log/kontiki/server"
)

func TestAdvertisedAddressThatLeadsElsewhereGetsAWarning(t *testing.T) {
	t.Parallel()
	host, release, err := devcluster.ReserveHost()
	want(t, "reserving a host", err, nil)
	defer release()
	elsewhere, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	want(t, "listening", err, nil)
	defer elsewhere.Close()
	go func() { _ = http.Serve(elsewhere, http.NotFoundHandler()) }() // It ends with the listener.

	layout := devcluster.Layout{Dir: t.TempDir(), Host: host, Controllers: 1, Brokers: 1}
	want(t, "formatting", layout.Format(metadata.NewUUID().String()), nil)
	nodes := layout.Nodes()
	nodes[1].Properties["advertised.listeners"] = "PLAINTEXT://" + elsewhere.Addr().String()
	log, err := os.Create(filepath.Join(layout.Dir, "log"))
	want(t, "creating the log", err, nil)
	defer log.Close()
	atOnce, cancel := context.WithCancel(t.Context())
	cancel()

	cfg, err := nodes[0].Config()
	want(t, "the controller's settings", err, nil)
	controller, err := quorum.Start(quorum.Options{Config: cfg, Logger: hclog.NewNullLogger()})
	want(t, "starting the controller", err, nil)
	defer func() { want(t, "stopping the controller", controller.Shutdown(atOnce), nil) }()
	cfg, err = nodes[1].Config()
	want(t, "the broker's settings", err, nil)
	broker, err := server.Start(server.Options{Config: cfg, Logger: hclog.New(&hclog.LoggerOptions{Output: log, Level: hclog.Warn})})
	want(t, "starting the broker", err, nil)
	defer func() { want(t, "stopping the broker", broker.Shutdown(atOnce), nil) }()

	eventually(t, "a warning names the address", func() bool {
		text, err := os.ReadFile(log.Name())
		want(t, "reading the log", err, nil)
		_, warning, _ := strings.Cut(string(text), "does not lead back to this broker")
		return strings.Contains(warning, elsewhere.Addr().String())
	})
}
