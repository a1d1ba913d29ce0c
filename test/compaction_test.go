package test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestAnEmptyReplicaCopiesACompactedTopicAndServesIt(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.Start(t, rig.Options{Controllers: 1, Properties: map[string]string{
		"log.cleanup.policy": "compact", "log.cleaner.threads": "0", "log.cleaner.backoff.ms": "20",
		"log.cleaner.max.compaction.lag.ms": "100", "log.cleaner.delete.retention.ms": "0",
	}})}
	s.createTopic("table", 1)
	producer := s.Client(kgo.DefaultProduceTopic("table"))
	want := map[string]string{}
	var last *kgo.Record
	for round := range 20 {
		var records []*kgo.Record
		for i := range 10 {
			key := strconv.Itoa((round + i) % 15)
			last, want[key] = kgo.KeyStringRecord(key, strconv.Itoa(round)), strconv.Itoa(round)
			if i%4 == 1 {
				last.Value = nil
				delete(want, key)
			}
			records = append(records, last)
		}
		s.must(producer.ProduceSync(s.patience(), records...).FirstErr())
	}
	last = kgo.KeyStringRecord("last", "value")
	want["last"] = "value"
	s.must(producer.ProduceSync(s.patience(), last).FirstErr())

	altered, err := kadm.NewClient(producer).AlterBrokerConfigs(s.patience(), []kadm.AlterConfig{{Name: "log.cleaner.threads", Value: new("2")}})
	s.must(err)
	s.must(altered[0].Err)
	holdsOnlyTheLatest := func() error {
		consumer := s.Client(kgo.ConsumeTopics("table"))
		defer consumer.Close()
		got, count := map[string]string{}, 0
		for got["last"] == "" {
			fetches := consumer.PollFetches(s.patience())
			s.must(fetches.Err())
			for r := range fetches.RecordsAll() {
				got[string(r.Key)], count = string(r.Value), count+1
			}
		}
		if count != len(want) || !maps.Equal(got, want) {
			return fmt.Errorf("%d records give %v, want %v", count, got, want)
		}
		return nil
	}
	awaitCompacted := func(id int32) {
		rig.Eventually(t, "a replica to be compacted", func() error {
			text, err := os.ReadFile(filepath.Join(s.Node(id).DataDir, "cleaner-offset-checkpoint"))
			if err == nil && !strings.HasSuffix(string(text), fmt.Sprintf("table 0 %d\n", last.Offset+1)) {
				err = fmt.Errorf("broker %d has reached %q", id, text)
			}
			return err
		})
	}
	for _, id := range s.BrokerIDs() {
		awaitCompacted(id)
	}
	rig.Eventually(t, "the tombstones to go", holdsOnlyTheLatest)

	s.Kill(3)
	s.must(os.RemoveAll(filepath.Join(s.Node(3).DataDir, "table-0")))
	s.Start(3)
	s.AwaitBrokers(s.BrokerIDs()...)
	awaitCompacted(3)
	rig.Eventually(t, "the copy to be in sync", func() error {
		topics, err := kadm.NewClient(s.Client()).ListTopics(s.patience(), "table")
		if isr := topics["table"].Partitions[0].ISR; err == nil && len(isr) < 3 {
			err = fmt.Errorf("the ISR is %v", isr)
		}
		return err
	})
	s.Stop(1)
	s.Stop(2)
	rig.Eventually(t, "the copy to be served", holdsOnlyTheLatest)
}
