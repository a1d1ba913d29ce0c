//go:build interop && long

package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const migrationGuide = "../../docs/migration.md"

// mirrorHaste is added to the guide's properties, to shorten the start and the recovery from a kill.
const mirrorHaste = `
plugin.discovery = service_load
new.plugin.discovery = service_load
new.scheduled.rebalance.max.delay.ms = 0
new.session.timeout.ms = 6000
new.heartbeat.interval.ms = 1000
offset.storage.partitions = 3
status.storage.partitions = 1
`

// A mirroring is one run of the guide.
type mirroring struct {
	t          *testing.T
	from, to   *appSite
	properties string
	maker      *app
}

func newMirroring(t *testing.T, from, to *appSite, host string) *mirroring {
	guide, err := os.ReadFile(migrationGuide)
	from.must(err)
	block := regexp.MustCompile("(?s)```properties\n(.*?)```").FindSubmatch(guide)
	if block == nil {
		t.Fatalf("%s has no properties", migrationGuide)
	}
	properties := string(block[1])
	for example, actual := range map[string]string{
		"kafka-1:9092":           from.bootstrap(),
		"kontiki-1:9092":         to.bootstrap(),
		"localhost:8083":         net.JoinHostPort(host, "8083"),
		"replication.factor = 3": fmt.Sprint("replication.factor = ", len(to.brokers)),
	} {
		if !strings.Contains(properties, example) {
			t.Fatalf("the properties in %s lack %q", migrationGuide, example)
		}
		properties = strings.ReplaceAll(properties, example, actual)
	}
	return &mirroring{t: t, from: from, to: to, properties: tempFile(t, properties+mirrorHaste)}
}

func (m *mirroring) start(name string) {
	m.maker = startConnect(m.t, name, "connect-mirror-maker", m.properties)
}

// launchLoneKafka starts one node that has both roles. The function that it returns waits until that serves.
func launchLoneKafka(t *testing.T) (await func() *appSite) {
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	layout := devcluster.Layout{Dir: t.TempDir(), Host: host, Controllers: 1, Properties: appProperties()}
	site := newAppSite(t, []string{net.JoinHostPort(host, "21092")})
	maps.Copy(layout.Properties, map[string]string{
		"process.roles": "broker,controller",
		"listeners":     "PLAINTEXT://" + site.bootstrap() + ",CONTROLLER://" + layout.BootstrapControllers()[0],

		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
	})
	nodes, err := layout.Write()
	site.must(err)
	kafka := apacheKafka(t)
	site.must(kafka.Format(t.Context(), nodes, metadata.NewUUID().String()))
	process, err := devcluster.StartProcess(nodes[0], kafka.Program(t.Context(), "kafka.Kafka", nodes[0].ConfigFile).Args)
	site.must(err)
	t.Cleanup(process.Kill)
	return func() *appSite {
		ctx, cancel := context.WithTimeout(t.Context(), appLimit)
		defer cancel()
		if err := devcluster.AwaitBrokers(ctx, site.brokers, 1); err != nil {
			log, _ := os.ReadFile(nodes[0].LogFile) // A node that never started has none.
			t.Fatalf("%v\n%s", err, log)
		}
		return site
	}
}

func TestLongMirrorMakerMovesToKontikiAndBack(t *testing.T) {
	t.Parallel()
	awaitKafka := launchLoneKafka(t)
	kontiki := startAppCluster(t)
	kafka := awaitKafka()
	kafka.createTopic("events", 3, map[string]*string{"retention.ms": new("864000000"), "local.retention.ms": new("3600000")})
	kafka.createTopic("profiles", 1, map[string]*string{
		"cleanup.policy": new("compact"), "min.compaction.lag.ms": new("86400000"), "compression.type": new("zstd"),
	})
	kafka.must(kafka.client.ProduceSync(t.Context(),
		&kgo.Record{Topic: "profiles", Key: []byte("thor"), Value: []byte("\x00\xff é")},
		&kgo.Record{Topic: "profiles", Key: []byte("knut"), Value: []byte{}},
		&kgo.Record{Topic: "profiles", Key: []byte("thor")},
	).FirstErr())

	out := newMirroring(t, kafka, kontiki.appSite, kontiki.nodes.Host)
	out.start("MirrorMaker towards Kontiki")
	out.copyUnderLoad(0, func(progress func()) {
		kontiki.killEachBroker(progress)
		out.maker.process.Kill()
		out.start("MirrorMaker towards Kontiki, restarted")
	})
	out.finish("1048576000")
	left, err := kafka.admin.ListTopics(t.Context())
	kafka.must(err)
	wantExactly(t, "the topics of the old cluster", left.Names(), []string{"events", "profiles"})
	if t.Failed() {
		return
	}

	_, err = kafka.admin.DeleteTopics(t.Context(), "events", "profiles")
	kafka.must(err)
	back := newMirroring(t, kontiki.appSite, kafka, kontiki.nodes.Host)
	back.start("MirrorMaker towards Kafka")
	moved := 0
	for _, records := range kontiki.readCommitted("events") {
		moved += len(records)
	}
	back.copyUnderLoad(moved, kontiki.killEachBroker)
	back.finish("2097152000")
	kontiki.awaitHealth()
}

// copyUnderLoad adds to the events that exist while faults runs, and waits until all are copied.
func (m *mirroring) copyUnderLoad(existing int, faults func(progress func())) {
	m.t.Helper()
	m.from.abortEvents()
	m.from.commitGroups(func(string, []*kgo.Record) int64 { return 0 }) // So that MirrorMaker knows them from the start.
	copies := m.to.tail("events", kgo.ReadCommitted())
	hourAgo := time.Now().Add(-time.Hour)
	events := startTrickle(m.t, func(ctx context.Context, from, to int) error {
		var records []*kgo.Record
		for i := existing + from; i < existing+to; i++ {
			records = append(records, &kgo.Record{
				Topic: "events", Key: fmt.Append(nil, "key-", i%17), Value: fmt.Append(nil, "event ", i),
				Headers: []kgo.RecordHeader{{Key: "number", Value: fmt.Append(nil, i)}}, Timestamp: hourAgo.Add(time.Duration(i) * time.Millisecond),
			})
		}
		return m.from.client.ProduceSync(ctx, records...).FirstErr()
	})
	progress := func() { m.maker.awaitRecords(copies, existing+events.later()) }
	progress()
	faults(progress)
	progress()
	m.maker.awaitRecords(copies, existing+events.stop())
}

// abortEvents leaves records that must not be copied.
func (s *appSite) abortEvents() {
	s.t.Helper()
	client := s.newClient(kgo.TransactionalID("undecided"), kgo.DefaultProduceTopic("events"))
	defer client.Close()
	s.must(client.BeginTransaction())
	s.must(client.ProduceSync(s.t.Context(), kgo.KeyStringRecord("key-0", "aborted"), kgo.KeyStringRecord("key-1", "aborted")).FirstErr())
	s.must(client.EndTransaction(s.t.Context(), kgo.TryAbort))
}

// The groups that are copied: one has read every event, the other half of them.
const groupAtEnd, groupHalfway = "at-end", "halfway"

func (s *appSite) commitGroups(position func(group string, partition []*kgo.Record) int64) {
	s.t.Helper()
	events := s.readCommitted("events")
	for _, group := range []string{groupAtEnd, groupHalfway} {
		var offsets kadm.Offsets
		offsets.AddOffset("events", 0, position(group, events[0]), -1)
		for partition, records := range events {
			offsets.AddOffset("events", partition, position(group, records), -1)
		}
		rig.Eventually(s.t, "a commit of "+group, func() error { return s.admin.CommitAllOffsets(s.t.Context(), group, offsets) })
	}
}

// finish changes the topic under MirrorMaker, follows the guide's steps for moving clients, and compares the clusters.
func (m *mirroring) finish(retentionBytes string) {
	m.t.Helper()
	m.writeLastEvents(m.growEvents(retentionBytes))
	m.from.commitGroups(func(group string, records []*kgo.Record) int64 {
		if group == groupHalfway {
			return records[len(records)/2].Offset
		}
		return records[len(records)-1].Offset + 1
	})
	m.awaitGroups()
	for _, topic := range []string{"events", "profiles"} {
		m.maker.await("the settings of "+topic, func() error {
			want, err := m.from.ownSettings(topic)
			delete(want, "local.retention.ms") // The guide leaves it out.
			got, otherErr := m.to.ownSettings(topic)
			if len(want) < 2 || !maps.Equal(got, want) {
				return errors.Join(fmt.Errorf("got %v, want %v", got, want), err, otherErr)
			}
			return nil
		})
	}
	m.maker.stop()
	for _, topic := range []string{"events", "profiles"} {
		wantExactly(m.t, "the copy of "+topic, recordContents(m.to.readCommitted(topic)), recordContents(m.from.readCommitted(topic)))
	}
}

// growEvents adds a partition and changes a setting. It returns the number of partitions.
func (m *mirroring) growEvents(retentionBytes string) int {
	m.t.Helper()
	ctx := m.t.Context()
	partitions := len(m.from.readCommitted("events")) + 1
	grown, err := m.from.admin.UpdatePartitions(ctx, partitions, "events")
	m.from.must(errors.Join(err, grown.Error()))
	altered, err := m.from.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "retention.bytes", Value: &retentionBytes}}, "events")
	m.from.must(err)
	m.from.must(altered[0].Err)
	return partitions
}

// writeLastEvents ends each partition with a record that is copied on its own. After a burst,
// MirrorMaker may hold back the note of where the last record went until another follows.
func (m *mirroring) writeLastEvents(partitions int) {
	m.t.Helper()
	copies := m.to.tail("events", kgo.ReadCommitted())
	client := m.from.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	// The first round waits out the restart of the tasks that the new partition brings.
	for round := range 2 {
		value := fmt.Sprint("last ", round, " of ", partitions)
		for partition := range int32(partitions) {
			m.maker.await("a write to the new partition", func() error {
				client.ForceMetadataRefresh()
				return client.ProduceSync(m.t.Context(), &kgo.Record{Topic: "events", Partition: partition, Value: []byte(value)}).FirstErr()
			})
		}
		m.maker.await("the last events", func() error {
			if last := slices.DeleteFunc(slices.Clone(copies.records()), func(r *kgo.Record) bool { return string(r.Value) != value }); len(last) < partitions {
				return fmt.Errorf("%d of %d are there", len(last), partitions)
			}
			return nil
		})
	}
}

// awaitGroups waits until the group at the end would repeat nothing, and the other has moved. Neither may ever skip a record.
func (m *mirroring) awaitGroups() {
	m.t.Helper()
	originals, copies := m.from.readCommitted("events"), m.to.readCommitted("events")
	for _, group := range []string{groupAtEnd, groupHalfway} {
		want, err := m.from.consumed(group, originals)
		m.from.must(err)
		m.maker.await("the offsets of "+group, func() error {
			got, err := m.to.consumed(group, copies)
			for partition, n := range got {
				if n > want[partition] {
					m.t.Fatalf("%s has read %d records of partition %d, but would resume after %d", group, want[partition], partition, n)
				}
			}
			if group == groupAtEnd && !cmp.Equal(got, want) || len(got) < len(want) || got[0] == 0 {
				return errors.Join(fmt.Errorf("it would resume after %v records, and has read %v", got, want), err)
			}
			m.t.Logf("%s has read %v records, and resumes after %v", group, want, got)
			return nil
		})
	}
}

// consumed counts, in each partition of events for which a group has an offset, the records before it.
func (s *appSite) consumed(group string, events map[int32][]*kgo.Record) (map[int32]int, error) {
	offsets, err := s.admin.FetchOffsets(s.t.Context(), group)
	counts := map[int32]int{}
	for partition, offset := range offsets["events"] {
		counts[partition], _ = slices.BinarySearchFunc(events[partition], offset.At, func(r *kgo.Record, at int64) int { return int(r.Offset - at) })
	}
	return counts, errors.Join(err, offsets.Error())
}

// ownSettings returns those that are set on the topic itself.
func (s *appSite) ownSettings(topic string) (map[string]string, error) {
	described, err := s.admin.DescribeTopicConfigs(s.t.Context(), topic)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, setting := range described[0].Configs {
		if setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
			settings[setting.Key] = setting.MaybeValue()
		}
	}
	return settings, described[0].Err
}

// recordContents gives all that a copy must keep. A null value is told from an empty one.
func recordContents(partitions map[int32][]*kgo.Record) map[int32][]string {
	contents := map[int32][]string{}
	for partition, records := range partitions {
		for _, r := range records {
			contents[partition] = append(contents[partition], fmt.Sprintf("%q=%q null=%t %q at %d", r.Key, r.Value, r.Value == nil, r.Headers, r.Timestamp.UnixMilli()))
		}
	}
	return contents
}
