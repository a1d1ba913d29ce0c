package fuzz

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first cluster's requests")
	duration  = flag.Duration("duration", 0, "how long to go on, with further seeds")
)

const (
	broker, controller = 1, 101
	memoryCap          = 512 << 20
	requestsPerSeed    = 3000
	// canary is a topic that no generated request names.
	canary = "canary"
	// glance is how long a request is waited for. Some rightly wait for ever, so a late reply is no failure.
	glance = 50 * time.Millisecond
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestNoRequestHarmsABroker(t *testing.T) { eachSeed(t, broker, ownOfBrokers, false) }

func TestNoRequestHarmsAController(t *testing.T) { eachSeed(t, controller, ownOfControllers, false) }

func TestNoRequestHarmsASecuredBroker(t *testing.T) { eachSeed(t, broker, ownOfBrokers, true) }

func TestNoRequestHarmsASecuredController(t *testing.T) {
	eachSeed(t, controller, ownOfControllers, true)
}

func eachSeed(t *testing.T, node int32, own []func() kmsg.Request, secured bool) {
	rig.Binary(t, "kbroker") // Building is not fuzzing.
	began, seed := time.Now(), *firstSeed
	for t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { run(t, seed, node, own, secured) }) && time.Since(began) < *duration {
		seed++
	}
	t.Logf("%d requests, from seeds %d to %d", (seed-*firstSeed+1)*requestsPerSeed, *firstSeed, seed)
}

// run requires that the node answers in good form, stays up, and starts again on whatever it stored, with the canary whole.
func run(t *testing.T, seed uint64, node int32, own []func() kmsg.Request, secured bool) {
	properties := map[string]string{
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2",
	}
	if secured {
		properties["sasl.enabled.mechanisms"], properties["connection.failed.authentication.delay.ms"] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512", "0"
	}
	c := rig.Start(t, rig.Options{Brokers: 1, Controllers: 1, Secured: secured, Properties: properties})
	c.CapMemory(memoryCap, broker, controller)
	plantCanary(t, c)
	g := newGenerator(seed)
	s := &session{t: t, generator: g, address: c.Node(node).Address, security: c.Security, caller: devcluster.Admin}
	setup := &session{t: t, generator: g, address: c.Node(broker).Address, security: c.Security, caller: devcluster.Admin}
	defer s.hangUp()
	defer setup.hangUp()
	setup.learnTheCluster()
	kinds := append(s.advertised(), own...)
	var few []func() kmsg.Request
	for i := range requestsPerSeed {
		if i%100 == 0 {
			// Requests reach deep states when their like come close together, on a topic that is there.
			first := g.IntN(len(kinds))
			few = append(pick(g, related).of(kinds), kinds[first:min(first+4, len(kinds))]...)
			if secured {
				s.become(callers[i/100%len(callers)])
				few = append(few, pick(g, []family{logins, access}).of(kinds)...)
			}
			if s.caller == stranger {
				few = slices.Concat(few, slices.Repeat(logins.of(kinds), 4))
			}
			if node == broker {
				setup.replaceTopic()
			}
		}
		req := pick(g, few)()
		if s.request(req); s.oneIn(8) || s.caller == passerBy {
			s.sendMangled(req)
		} else {
			s.send(req)
		}
	}
	s.become(devcluster.Admin)
	s.advertised()
	t.Logf("answered %d, closed the connection on %d, kept %d waiting", s.answered, s.closed, s.waiting)

	c.Process(broker).Kill() // The controller may have been told to dismiss it.
	c.Kill(controller)
	c.Start(controller, broker)
	c.CapMemory(memoryCap, broker, controller)
	readCanary(t, c)
}

func plantCanary(t *testing.T, c *rig.Cluster) {
	client := c.Client()
	defer client.Close()
	// A generated request may rightly change the cluster's defaults.
	settings := map[string]*string{"cleanup.policy": new("delete"), "retention.ms": new("-1"), "retention.bytes": new("-1")}
	if _, err := kadm.NewClient(client).CreateTopics(t.Context(), 1, 1, settings, canary, "t"); err != nil {
		t.Fatal(err)
	}
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: canary, Value: []byte("alive")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func readCanary(t *testing.T, c *rig.Cluster) {
	c.AwaitBrokers(broker)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	fetches := c.Client(kgo.ConsumeTopics(canary), kgo.MetadataMinAge(10*time.Millisecond)).PollFetches(ctx)
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "alive" {
		t.Fatalf("the canary has %d records: %v", len(records), fetches.Err())
	}
}
