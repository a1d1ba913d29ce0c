package server

import (
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestVotersThatAreNoControllersAreNamedAsTheCause(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	host, release, err := devcluster.ReserveHost()
	must(err)
	defer release()
	layout := devcluster.Layout{Dir: t.TempDir(), Host: host, Controllers: 1, Brokers: 1}
	must(layout.Format(metadata.NewUUID().String()))
	nodes, log := layout.Nodes(), hclog.NewNullLogger()

	// The voter's address speaks Kafka's protocol but takes no registration, like a broker's.
	cfg, err := nodes[0].Config()
	must(err)
	stranger, err := api.Listen(cfg, log, api.Options{})
	must(err)
	defer stranger.Close()
	stranger.Serve()

	cfg, err = nodes[1].Config()
	must(err)
	b, err := Start(Options{Config: cfg, Logger: log})
	must(err)
	<-b.Done()
	if err := b.Err(); err == nil || !strings.Contains(err.Error(), "controller.quorum.voters") || !strings.Contains(err.Error(), nodes[0].Address) {
		t.Errorf("the broker stopped with: %v", err)
	}
}
