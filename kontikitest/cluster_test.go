package kontikitest_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/kontiki-log/kontiki/kontikitest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func connect(t *testing.T, c *kontikitest.Cluster, options ...kgo.Opt) (context.Context, *kgo.Client) {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.BootstrapServers()...), kgo.MetadataMinAge(20*time.Millisecond))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx, client
}

func produce(t *testing.T, c *kontikitest.Cluster, value string) {
	t.Helper()
	ctx, client := connect(t, c, kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("orders"))
	if err := client.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr(); err != nil {
		t.Fatalf("producing %q: %v", value, err)
	}
}

func wantRecords(t *testing.T, c *kontikitest.Cluster, want ...string) {
	t.Helper()
	ctx, client := connect(t, c, kgo.ConsumeTopics("orders"))
	var got []string
	for len(got) < len(want) && ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
	}
	if !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestDefaultClusterHasThreeReplicas(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{})
	if len(c.BootstrapServers()) != 3 || len(c.BootstrapControllers()) != 1 {
		t.Errorf("brokers %v, controllers %v", c.BootstrapServers(), c.BootstrapControllers())
	}
	produce(t, c, "first")
	for id := int32(1); id <= 3; id++ {
		if _, err := os.Stat(filepath.Join(c.DataDir(id), "orders-0")); err != nil {
			t.Error(err)
		}
	}
	c.StopNode(2)
	produce(t, c, "second")
	c.StartNode(2)
	wantRecords(t, c, "first", "second")
}

func TestWholeClusterStopsAndStartsInAnyOrder(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Controllers: 3})
	produce(t, c, "before")
	for _, id := range []int32{101, 102, 1, 103} {
		c.StopNode(id)
	}
	for _, id := range []int32{1, 103, 101, 102} {
		c.StartNode(id)
	}
	produce(t, c, "after")
	wantRecords(t, c, "before", "after")
}

// observed is a test whose failures and output are kept from the real one.
type observed struct {
	testing.TB
	output   strings.Builder
	failed   bool
	cleanups []func()
}

func (o *observed) Logf(format string, args ...any) { fmt.Fprintf(&o.output, format+"\n", args...) }
func (o *observed) Failed() bool                    { return o.failed }
func (o *observed) Cleanup(f func())                { o.cleanups = append(o.cleanups, f) }

func (o *observed) Errorf(format string, args ...any) {
	o.Logf(format, args...)
	o.failed = true
}

func (o *observed) Fatalf(format string, args ...any) {
	o.Errorf(format, args...)
	runtime.Goexit()
}

func observe(t *testing.T, test func(testing.TB)) string {
	o, done := &observed{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(o)
	}()
	<-done
	for _, cleanup := range slices.Backward(o.cleanups) {
		cleanup()
	}
	return o.output.String()
}

func TestPassingTestIsQuietAndLeavesNothing(t *testing.T) {
	t.Parallel()
	var addresses []string
	output := observe(t, func(t testing.TB) {
		c := kontikitest.Start(t, kontikitest.Options{Brokers: 1})
		addresses = append(c.BootstrapServers(), c.BootstrapControllers()...)
	})
	if output != "" {
		t.Errorf("it printed:\n%s", output)
	}
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
}

func TestMistakesEndTheTestWithTheLogs(t *testing.T) {
	t.Parallel()
	one := kontikitest.Options{Brokers: 1}
	for _, test := range []struct {
		run  func(testing.TB)
		want []string
	}{
		{func(t testing.TB) { kontikitest.Start(t, one).StopNode(7) }, []string{"there is no node 7", "controller-101"}},
		{func(t testing.TB) { kontikitest.Start(t, one).StartNode(1) }, []string{"broker 1 is already running"}},
		{func(t testing.TB) { kontikitest.Start(t, kontikitest.Options{Brokers: -1}) }, []string{"cannot lay out -1 brokers"}},
		{func(t testing.TB) {
			kontikitest.Start(t, kontikitest.Options{Properties: map[string]string{"num.partition": "3"}})
		}, []string{"did you mean num.partitions?"}},
	} {
		output := observe(t, test.run)
		for _, want := range test.want {
			if !strings.Contains(output, want) {
				t.Errorf("the output lacks %q:\n%s", want, output)
			}
		}
	}
}
