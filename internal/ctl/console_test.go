package ctl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/console"
	"github.com/kontiki-log/kontiki/kontikitest"
	"github.com/kontiki-log/kontiki/metadata"
)

// consolePatience only turns a hang into a message.
const consolePatience = 2 * time.Minute

// visitor reads the pages of a running `kctl console`.
type visitor struct {
	*testing.T
	url, password string
}

func startConsole(t *testing.T, args ...string) visitor {
	output, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer writer.Close()
		if status := Main(t.Context(), append([]string{"console", "--listen=127.0.0.1:0", "--timeout=30s"}, args...), nil, writer, t.Output()); status != 0 {
			t.Errorf("kctl console ended with status %d", status)
		}
	}()
	t.Cleanup(func() { <-done })
	line, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return visitor{T: t, url: regexp.MustCompile(`http://[^/]+`).FindString(line)}
}

var markup = regexp.MustCompile(`(<[^>]*>|\s)+`)

// await returns the text of a page once it matches every pattern.
func (v visitor) await(path string, patterns ...string) string {
	v.Helper()
	ctx, cancel := context.WithTimeout(v.Context(), consolePatience)
	defer cancel()
	for {
		req, _ := http.NewRequestWithContext(v.Context(), http.MethodGet, v.url+path, nil)
		if v.password != "" {
			req.SetBasicAuth("", v.password)
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			v.Fatal(err)
		}
		page, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		text := markup.ReplaceAllString(string(page), " ")
		i := slices.IndexFunc(patterns, func(pattern string) bool { return !regexp.MustCompile(pattern).MatchString(text) })
		if i < 0 {
			return text
		} else if err != nil || !pause(ctx) {
			v.Fatalf("%s never matched %q (%v):\n%s", path, patterns[i], err, text)
		}
	}
}

func TestTheConsoleOutlastsTheBrokerThatItStartedFrom(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Racks: []string{"east", "west"}})
	u := newUser(t, c)
	u.expect("topic create orders --partitions 3 --config retention.ms=123456789", "", 0)
	u.expect("produce orders", "first\n", 0)
	passwordFile := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(passwordFile, []byte("\ufeffsecret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	v := startConsole(t, u.bootstrap, "--password-file", passwordFile)
	v.await("/", "needs its password")
	v.password = "secret"
	v.await("/", "Healthy", "Rack east Broker 1 Up", "Safe to stop", "101 Leader", "No roll", "orders")
	v.await("/topic?name=orders", "retention.ms topic 123456789", "In sync")
	v.await("/records?topic=orders&from=1h", "first")
	v.await("/topic?name=absent", "There is no topic")
	v.await("/groups", "No group exists")
	u.expect("topic list", "", 0, `\ATOPIC.*\norders .*\n\z`)
	u.expect("topic describe "+offsetsTopic, "", 1, "does not exist")

	c.StopNode(1)
	v.await("/", "Broker 1 Down", "Not safe to stop")
	v.await("/load", "Broker 1 down", "✕ 3")
	v.await("/records?topic=orders", "first")
	c.StopNode(2)
	c.StopNode(3)
	v.await("/", "Brokers 0 of 3 up", "101 Leader")
	c.StopNode(101)
	v.await("/topics", "The cluster is unreachable")
	for _, id := range []int32{101, 2, 3} {
		c.StartNode(id)
	}
	v.await("/", "Brokers 2 of 3 up")
	v.await("/records?topic=orders", "first")
}

func TestTheConsoleShowsADrain(t *testing.T) {
	t.Parallel()
	u := newUser(t, kontikitest.Start(t, kontikitest.Options{Brokers: 2}))
	u.expect("topic create big --partitions 2 --replication-factor 1", "", 0)
	for partition := range 2 { // More than one fetch, so that the throttle holds the move.
		u.expect(fmt.Sprint("produce big --compression none --partition ", partition), strings.Repeat(strings.Repeat("x", 500_000)+"\n", 8), 0)
	}
	u.expect("node drain 2 --throttle 1024 --detach --yes", "", 0)
	startConsole(t, u.bootstrap).await("/", "drain of broker 2 by .* 0 of 1 move, .* of 3.8 MiB", "1 partition moving big -[01] 2 → 1", "cordoned")
}

func TestLagInTimeIsTheAgeOfTheFirstUnreadRecord(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"}})
	u := newUser(t, c)
	u.expect("topic create t --partitions 3 --config retention.ms=-1", "", 0)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.BootstrapServers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.TransactionalID("writer"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	// Each partition has records of 9 and 8 hours ago, a marker of now, records of 5 and 4 hours ago, and a marker.
	ctx, now := t.Context(), time.Now()
	for _, ages := range [][]time.Duration{{9, 8}, {5, 4}} {
		var records []*kgo.Record
		for partition := range int32(3) {
			for _, hours := range ages { // No batch fits in a partition's share of a fetch.
				records = append(records, &kgo.Record{Topic: "t", Partition: partition, Timestamp: now.Add(-hours * time.Hour), Value: make([]byte, datingPartitionSize)})
			}
		}
		if err := errors.Join(client.BeginTransaction(), client.ProduceSync(ctx, records...).FirstErr(), client.EndTransaction(ctx, kgo.TryCommit)); err != nil {
			t.Fatal(err)
		}
	}
	a := kadm.NewClient(client)
	for group, at := range map[string][]int64{"a": {0, 1, 2}, "b": {4, 5, 0}} {
		var offsets kadm.Offsets
		for partition, offset := range at {
			offsets.AddOffset("t", int32(partition), offset, -1)
		}
		if err := a.CommitAllOffsets(ctx, group, offsets); err != nil {
			t.Fatal(err)
		}
	}
	var trim kadm.Offsets
	trim.AddOffset("t", 2, 1, -1)
	if _, err := a.DeleteRecords(ctx, trim); err != nil {
		t.Fatal(err)
	}

	// Every reading looks for markers behind a small lag. Only the first fetches more than that, for the times.
	describer := newAdmin(client)
	if _, err := describer.describeGroups(ctx, nil, consolePatience); err != nil {
		t.Fatal(err)
	}
	forMarkers := int(describer.fetched.Load())

	cluster := newConsoleCluster(ctx, connection{bootstrap: c.BootstrapServers(), timeout: consolePatience})
	for reading := range 2 {
		groups, err := cluster.Groups(ctx)
		var hours []string
		for _, g := range groups.List {
			for _, p := range g.Partitions {
				if hours = append(hours, "-"); p.Age != nil {
					hours[len(hours)-1] = fmt.Sprint(int(p.Age.Hours()))
				}
			}
		}
		if got := strings.Join(hours, " "); errors.Join(err, groups.Incomplete, groups.Undated) != nil || got != "9 8 5 4 - 8" {
			t.Errorf("ages of %s hours; %v, %v, %v", got, err, groups.Incomplete, groups.Undated)
		}
		if forTimes := groups.BytesRead - forMarkers; forTimes < 0 || (forTimes > 0) != (reading == 0) {
			t.Errorf("reading %d fetched %d bytes, of which markers take %d", reading, groups.BytesRead, forMarkers)
		}
	}
}

func TestTheConsoleHasOnlyTheRightsOfItsCredentials(t *testing.T) {
	t.Parallel()
	e, clusterID := newSecuredExample(t), metadata.NewUUID().String()
	e.start("controller-101", config.RoleController, clusterID)
	e.start("broker-1", config.RoleBroker, clusterID)
	e.expect(0, "topic create orders private --partitions 1 ADMIN", "")
	e.expect(0, "produce orders ADMIN", "")
	e.expect(0, "consume orders --group billing --to-end ADMIN", "")
	e.expect(0, "produce orders ADMIN", "")
	e.expect(0, "user set shop --password-file DIR/shop.password ADMIN", "")
	e.expect(0, "acl add --principal User:shop --operation describe --topic orders --group billing ADMIN", "")

	shop := startConsole(t, "-b", e.host+":9092", "--command-config", e.path("client"))
	shop.await("/topics", "1 topic with", "orders")
	shop.await("/", "Health denied", "Recent changes Denied", "In progress Denied")
	shop.await("/topic?name=orders", "Settings Denied", "with replicas denied")
	shop.await("/records?topic=orders", "Denied")
	shop.await("/load", "Bytes a second Denied")
	shop.await("/groups", "billing unknown 1 ", "1 group 5m 15m 1h Some ages are not known")

	operator := startConsole(t, "-b", e.host+":9094", "--command-config", e.path("admin"))
	operator.await("/", "Healthy", "Safe to stop", "No roll")
	operator.await("/load", "Bytes produced a second, by broker .* Broker 1 0 B")
	operator.await("/records?topic=orders", "hello")
}

type countedClient struct{ closed chan struct{} }

func (c *countedClient) Close() { close(c.closed) }

func TestAClientIsReplacedAfterAFailureAndEveryOneIsClosed(t *testing.T) {
	life, end := context.WithCancel(t.Context())
	var made []*countedClient
	l := &lasting[*countedClient]{life: life, timeout: time.Hour, connect: func(context.Context) (*countedClient, error) {
		made = append(made, &countedClient{make(chan struct{})})
		return made[len(made)-1], nil
	}}
	for i, failure := range []error{nil, nil, io.EOF, nil, nil} {
		used, err := using(t.Context(), l, func(_ context.Context, c *countedClient) (*countedClient, error) { return c, failure })
		if used != made[i/3] || !errors.Is(err, failure) || errors.Is(err, console.ErrUnreachable) {
			t.Errorf("call %d: client %d of %d, %v", i, slices.Index(made, used), len(made), err)
		}
	}
	end()
	for _, c := range made {
		<-c.closed
	}
}

func TestTheConsoleWaitsForRemoteRecords(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{
		"remote.log.storage.system.enable": "true", "kontiki.remote.url": "file://" + t.TempDir(), "log.retention.check.interval.ms": "50",
	}})
	u := newUser(t, c)
	u.expect("topic create cold --partitions 1 --config remote.storage.enable=true --config local.retention.bytes=1 --config internal.segment.bytes=1024", "", 0)
	u.fillSegments("cold", 6)
	u.await("topic describe cold --json", `"localStartOffset":[1-5]`)
	v := startConsole(t, u.bootstrap)
	v.await("/topic?name=cold", "In sync")
	const first = "/records?topic=cold&partition=0&from=0"
	if text := v.await(first); !strings.Contains(text, " 0: 0 ") {
		t.Errorf("the first look at a remote record shows: %s", text)
	}
}
