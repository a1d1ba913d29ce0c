//go:build interop

package differential

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/kafkapeer"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

var (
	holdFile  = flag.String("hold", "", "only start Kafka, describe it in this `file`, and keep it until interrupted")
	reuseFile = flag.String("reuse", "", "use the Kafka that -hold described in this `file`, deleting its topics")
)

const (
	brokerCount        = 2
	controller   int32 = 101
	absentBroker int32 = 9
)

// properties are those of every node of both clusters.
var properties = map[string]string{
	"num.partitions":               "2",
	"log.retention.ms":             "-1", // Scenarios write records from 1970.
	"auto.leader.rebalance.enable": "false",
	"broker.heartbeat.interval.ms": "500",
	"broker.session.timeout.ms":    "6000",
	"replica.fetch.backoff.ms":     "50",
	"replica.selector.class":       config.RackAwareReplicaSelector,
	"replica.fetch.wait.max.ms":    "100",

	"offsets.topic.num.partitions":     "2",
	"group.initial.rebalance.delay.ms": "0",

	"transaction.state.log.num.partitions":                        "2",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
}

// racks are those of brokers 1 and 2.
var racks = []string{"east", "west"}

// A cluster is where one side's nodes are.
type cluster struct {
	Name, Host, Dir string
	Addresses       map[int32]string
	Pids            map[int32]int
	security        *devcluster.Security // nil for plain text
}

func newCluster(name string, layout devcluster.Layout) *cluster {
	return &cluster{Name: name, Host: layout.Host, Dir: layout.Dir, Addresses: map[int32]string{}, Pids: map[int32]int{}, security: layout.Security}
}

func (c *cluster) add(p *devcluster.Process) {
	c.Addresses[p.Node.ID], c.Pids[p.Node.ID] = p.Node.Address, p.Pid()
}

// plainClusters describes those of TestAgainstKafka.
var plainClusters = rig.Options{Controllers: 1, Brokers: brokerCount, Racks: racks, Properties: properties}

func startKontiki(t *testing.T, o rig.Options) *cluster {
	running := rig.Start(t, o)
	c := newCluster("Kontiki", running.Layout)
	for _, node := range running.Nodes() {
		c.add(running.Process(node.ID))
	}
	return c
}

func startKafka(t *testing.T, o rig.Options) *cluster {
	if *reuseFile != "" && o.Protocol == "" {
		text, err := os.ReadFile(*reuseFile)
		must(t, err)
		c := new(cluster)
		must(t, json.Unmarshal(text, c))
		return c
	}
	kafka, err := kafkapeer.Fetch(t.Context())
	must(t, err)
	host, release, err := devcluster.ReserveHost()
	must(t, err)
	t.Cleanup(release)
	layout := devcluster.Layout{Dir: t.TempDir(), Host: host, Controllers: o.Controllers, Brokers: o.Brokers, Racks: o.Racks, Properties: o.Properties}
	if o.Protocol != "" {
		layout.Security, err = devcluster.NewSecurityBy(o.Protocol, o.Mechanism, layout.Dir, host)
		must(t, err)
	}
	nodes, err := layout.Write()
	must(t, err)
	must(t, kafka.Format(t.Context(), nodes, metadata.NewUUID().String()))

	// The optimising compiler would cost more than it saves in so short a life.
	t.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
	c := newCluster("Kafka", layout)
	for _, node := range nodes {
		process, err := kafka.Start(node)
		must(t, err)
		t.Cleanup(process.Kill)
		c.add(process)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*rig.Patience)
	defer cancel()
	if err := layout.AwaitBrokers(ctx, layout.Bootstrap(), brokerCount); err != nil {
		for _, node := range nodes {
			log, _ := os.ReadFile(node.LogFile) // A node that never started has none.
			t.Logf("Kafka's %v:\n%s", node, log)
		}
		t.Fatal(err)
	}
	return c
}

func hold(t *testing.T, kafka *cluster) {
	text, err := json.Marshal(kafka)
	must(t, err)
	must(t, os.WriteFile(*holdFile, text, 0o644))
	defer os.Remove(*holdFile)
	t.Logf("Kafka is ready for -reuse %s", *holdFile)
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	<-ctx.Done()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
