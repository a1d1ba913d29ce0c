package console

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const hostile = "<img src=x onerror=alert(1)></script>\"'&amp;\u202egnp.exe"

// shop is a cluster with the traffic of a small business, and its console.
type shop struct {
	*rig.Cluster
	t      *testing.T
	tasks  sync.WaitGroup
	origin string
	server *rig.Child
}

func newShop(t *testing.T) *shop {
	s := &shop{t: t, Cluster: rig.Start(t, rig.Options{Racks: []string{"east", "north", "west"}, Properties: map[string]string{
		"offsets.topic.num.partitions": "6", "group.initial.rebalance.delay.ms": "0",
	}})}
	s.origin = "http://" + s.Host + ":21080"
	for _, line := range []string{"orders --partitions 12 --config retention.ms=259200000", "clicks --partitions 24 --config compression.type=lz4", "payments --partitions 6", "inventory --partitions 3 --config cleanup.policy=compact", "oddities --partitions 1"} {
		s.kctl("topic create " + line)
	}
	s.writeOddities()
	for topic, perSecond := range map[string]float64{"orders": 400, "clicks": 1200, "payments": 150, "inventory": 40} {
		client := s.Client(kgo.DefaultProduceTopic(topic))
		s.tasks.Go(func() { write(t.Context(), client, perSecond) })
	}
	s.read("billing", "orders", time.Millisecond)
	s.read("billing", "orders", time.Millisecond)
	s.read("fraud-check", "payments", time.Millisecond)
	s.read("analytics", "clicks", 300*time.Millisecond)
	t.Cleanup(s.tasks.Wait)
	s.startConsole()
	return s
}

func (s *shop) kctl(line string) {
	s.t.Helper()
	if result := rig.Run(s.t, "kctl", append(strings.Fields(line), "--timeout=60s", "-b", strings.Join(s.Bootstrap(), ","))...); result.ExitCode != 0 {
		s.t.Fatalf("kctl %s: %+v", line, result)
	}
}

// startConsole tells it only of broker 2, which a test kills.
func (s *shop) startConsole() {
	ready := make(chan struct{})
	cmd := exec.Command(rig.Binary(s.t, "kctl"), "console", "-b", s.Node(2).Address, "--listen", strings.TrimPrefix(s.origin, "http://"))
	s.server = rig.StartChild(s.t, "kctl console", cmd, func(line string) error {
		defer close(ready)
		if !regexp.MustCompile(regexp.QuoteMeta(s.origin) + "/$").MatchString(line) {
			return fmt.Errorf("want the address %s", s.origin)
		}
		return nil
	})
	select {
	case <-ready:
	case <-time.After(rig.Patience):
		s.t.Fatal("the console did not start")
	}
}

// write varies its rate, so that the plots have a shape.
func write(ctx context.Context, client *kgo.Client, perSecond float64) {
	const tick = 100 * time.Millisecond
	ticks := time.Tick(tick)
	for n, step := 0, 0.0; ctx.Err() == nil; step++ {
		for range int(perSecond * tick.Seconds() * (1 + 0.4*math.Sin(step/60+perSecond))) {
			n++
			client.TryProduce(ctx, &kgo.Record{
				Key:     fmt.Appendf(nil, "customer-%04d", n*7919%5000),
				Value:   fmt.Appendf(nil, `{"id":%d,"status":"placed","total":%d.%02d,"items":[{"sku":"K-%d","count":%d}]}`, 1<<60+n, n*37%400, n%100, n%900, 1+n%4),
				Headers: []kgo.RecordHeader{{Key: "source", Value: []byte("web")}},
			}, nil)
		}
		<-ticks
	}
}

func (s *shop) read(group, topic string, pause time.Duration) {
	client := s.Client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.ClientID(group+"-worker"), kgo.AutoCommitInterval(time.Second))
	s.tasks.Go(func() {
		for ticks := time.Tick(pause); s.t.Context().Err() == nil; <-ticks {
			client.PollRecords(s.t.Context(), 200)
		}
	})
}

func (s *shop) writeOddities() {
	ctx, client := s.t.Context(), s.Client(kgo.DefaultProduceTopic("oddities"))
	must(s.t, client.ProduceSync(ctx,
		&kgo.Record{Key: []byte(hostile), Value: []byte(hostile), Headers: []kgo.RecordHeader{{Key: hostile, Value: []byte(hostile)}, {Key: "absent"}}},
		&kgo.Record{Key: []byte("json"), Value: []byte(`{"id":18446744073709551615,"id":1.10,"tags":["</pre>",true,null],"place":{"city":"Tōkyō"}}`)},
		&kgo.Record{Key: []byte{0, 0, 0, 42}, Value: []byte("\x00\x00\x00\x00\x07\x0eKontiki\x02\xff\xfe a value in Avro\x90\x01")},
		&kgo.Record{Key: []byte("tombstone")},
		&kgo.Record{Value: []byte{}},
		&kgo.Record{Key: []byte("long"), Value: []byte(strings.Repeat("a line of a log\r\n", 20_000))},
	).FirstErr())
}

// commitAsHostile makes a group with that name.
func (s *shop) commitAsHostile() {
	var offsets kadm.Offsets
	offsets.AddOffset("oddities", 0, 1, -1)
	admin := kadm.NewClient(s.Client())
	rig.Eventually(s.t, "a commit", func() error { return admin.CommitAllOffsets(s.t.Context(), hostile, offsets) })
}
