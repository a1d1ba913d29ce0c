package kontikitest_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/kontikitest"
)

// t stands for the parameter of the test that the example is the body of.
var t *testing.T

// A record that was acknowledged outlives a broker.
func Example() {
	cluster := kontikitest.Start(t, kontikitest.Options{})
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.BootstrapServers()...),
		kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("orders"), kgo.ConsumeTopics("orders"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()

	if err := client.ProduceSync(t.Context(), kgo.StringRecord("one anchor")).FirstErr(); err != nil {
		t.Fatal(err)
	}
	cluster.StopNode(1)
	if records := client.PollFetches(t.Context()).Records(); len(records) != 1 {
		t.Errorf("read %d records", len(records))
	}
}

func TestExample(running *testing.T) {
	t = running
	Example()
}
