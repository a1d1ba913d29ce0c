//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/kafkapeer"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// appLimit bounds each wait for an application. It is long because it only turns a hang into a message.
const appLimit = 4 * time.Minute

// An appSite is a cluster, of Kontiki or of Kafka, as an application's user sees it.
type appSite struct {
	t       *testing.T
	brokers []string
	client  *kgo.Client
	admin   *kadm.Client
}

func newAppSite(t *testing.T, brokers []string) *appSite {
	s := &appSite{t: t, brokers: brokers}
	s.client = s.newClient(kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil))) // Keys go where Java sends them.
	s.admin = kadm.NewClient(s.client)
	return s
}

func (s *appSite) newClient(options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(s.brokers...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(-1), // A slow Kafka denies a topic that it has just created.
	)...)
	s.must(err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *appSite) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *appSite) bootstrap() string { return strings.Join(s.brokers, ",") }

func (s *appSite) createTopic(name string, partitions int32, settings map[string]*string) {
	s.t.Helper()
	_, err := s.admin.CreateTopic(s.t.Context(), partitions, -1, settings, name)
	s.must(err)
}

// appProperties make the brokers quick to start groups and to compact, and keep a busy machine from fencing one.
func appProperties() map[string]string {
	return map[string]string{
		"auto.create.topics.enable":            "false",
		"broker.session.timeout.ms":            "60000",
		"group.initial.rebalance.delay.ms":     "0",
		"log.cleaner.backoff.ms":               "500",
		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",
	}
}

// An appCluster is Kontiki with three brokers, any of which can be killed.
type appCluster struct {
	*appSite
	nodes *rig.Cluster
}

func startAppCluster(t *testing.T) *appCluster {
	nodes := rig.Start(t, rig.Options{Controllers: 1, Properties: appProperties()})
	return &appCluster{appSite: newAppSite(t, nodes.Bootstrap()), nodes: nodes}
}

// killEachBroker reaches every leader and coordinator. It calls progress while each broker is dead.
func (c *appCluster) killEachBroker(progress func()) {
	c.t.Helper()
	for _, id := range c.nodes.BrokerIDs() {
		c.withoutBroker(id, progress)
	}
}

func (c *appCluster) withoutBroker(id int32, meanwhile func()) {
	c.t.Helper()
	c.t.Logf("%s killing broker %d", time.Now().Format(time.TimeOnly), id)
	c.nodes.Kill(id)
	meanwhile()
	c.nodes.Start(id)
	c.nodes.AwaitBrokers(c.nodes.BrokerIDs()...)
	c.nodes.AwaitFullISRs()
}

// awaitHealth waits until every replica is in sync and no transaction hangs.
func (c *appCluster) awaitHealth() {
	c.t.Helper()
	rig.Eventually(c.t, "a healthy cluster", func() error {
		if health := rig.Run(c.t, "kctl", "cluster", "health", "--bootstrap-server", c.bootstrap()); health.ExitCode != 0 {
			time.Sleep(200 * time.Millisecond) // Each try costs a process.
			return errors.New(health.Stdout + health.Stderr)
		}
		return nil
	})
}

// An app is one life of a Java process.
type app struct {
	t       *testing.T
	process *devcluster.Process
}

// brokerFault matches what an application logs when a broker has answered wrongly, as opposed to not at all.
// OUT_OF_ORDER_SEQUENCE_NUMBER is none while it is retried: it answers a batch that was sent behind a refused one.
var brokerFault = regexp.MustCompile(`(?m)^.*(UnsupportedVersion|UNSUPPORTED_VERSION|UnknownServer|UNKNOWN_SERVER|` +
	`InvalidRequest|INVALID_REQUEST|InvalidConfiguration|CorruptRecord|CORRUPT_MESSAGE|InvalidRecord|INVALID_RECORD|` +
	`OutOfOrderSequenceException|SchemaException|[Uu]nexpected error|Unhandled error|LogTruncation).*$`)

// startApp runs a command until the test ends. The test fails if the process logs a broker's fault.
func startApp(t *testing.T, name string, cmd *exec.Cmd) *app {
	t.Helper()
	dir := t.TempDir()
	// A JVM that is killed would leave its native libraries in the system's temporary directory.
	argv := slices.Insert(cmd.Args, 1, "-Djava.io.tmpdir="+dir)
	process, err := devcluster.StartProcess(devcluster.Node{LogFile: filepath.Join(dir, "log")}, argv)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s started %s", time.Now().Format(time.TimeOnly), name)
	a := &app{t: t, process: process}
	t.Cleanup(func() {
		process.Kill()
		log := a.log()
		if faults := brokerFault.FindAllString(log, 5); faults != nil {
			t.Errorf("%s blames a broker:\n%s", name, strings.Join(faults, "\n"))
		}
		if t.Failed() || testing.Verbose() {
			t.Logf("the end of the log of %s:\n%s", name, log[max(0, len(log)-(256<<10)):])
		}
	})
	return a
}

var fetchConnect = sync.OnceValues(func() (*kafkapeer.Kafka, error) { return kafkapeer.FetchConnect(context.Background()) })

// startConnect runs connect-distributed or connect-mirror-maker.
func startConnect(t *testing.T, name, script, properties string) *app {
	t.Helper()
	connect, err := fetchConnect()
	if err != nil {
		t.Fatal(err)
	}
	return startApp(t, name, connect.Command(t.Context(), script, properties))
}

// log leaves out the lines that any client repeats while a broker is down.
func (a *app) log() string {
	text, err := os.ReadFile(a.process.Node.LogFile)
	if err != nil {
		a.t.Error(err)
	}
	return strings.Join(slices.DeleteFunc(strings.SplitAfter(string(text), "\n"), func(line string) bool {
		return strings.Contains(line, "could not be established")
	}), "")
}

// await calls check until it returns nil. It ends the test if the application exits first.
func (a *app) await(what string, check func() error) {
	a.t.Helper()
	deadline := time.After(appLimit)
	for err := check(); err != nil; err = check() {
		select {
		case <-a.process.Done():
			a.t.Fatalf("the application exited (%v) before %s: %v", a.process.Wait(), what, err)
		case <-deadline:
			a.t.Fatalf("waited %v for %s: %v", appLimit, what, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// awaitLine returns the groups of the first line of the log that matches.
func (a *app) awaitLine(pattern string) (groups []string) {
	a.t.Helper()
	line := regexp.MustCompile("(?m)^" + pattern + "\n")
	a.await("a line like "+pattern, func() error {
		if groups = line.FindStringSubmatch(a.log()); groups == nil {
			return errors.New("there is none")
		}
		return nil
	})
	return groups[1:]
}

func (a *app) awaitRecords(tail *topicTail, n int) {
	a.t.Helper()
	a.await(fmt.Sprintf("%d records of %s", n, tail.topic), func() error {
		if got := len(tail.records()); got < n {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

// stop ends the application as its operator would.
func (a *app) stop() {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), appLimit)
	defer cancel()
	var exit *exec.ExitError
	if err := a.process.Stop(ctx); err != nil && (!errors.As(err, &exit) || exit.ExitCode() != 128+int(syscall.SIGTERM)) {
		a.t.Fatalf("stopping the application: %v", err)
	}
}

// A topicTail reads a topic from its start until the test ends.
type topicTail struct {
	topic string
	mu    sync.Mutex
	read  []*kgo.Record
}

func (s *appSite) tail(topic string, isolation kgo.IsolationLevel) *topicTail {
	tail := &topicTail{topic: topic}
	client := s.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation), kgo.MetadataMaxAge(time.Second), kgo.FetchMaxWait(time.Second))
	var reader sync.WaitGroup
	reader.Go(func() {
		for s.t.Context().Err() == nil {
			records := client.PollFetches(s.t.Context()).Records() // Whatever an error costs is missed by the test's comparison.
			tail.mu.Lock()
			tail.read = append(tail.read, records...)
			tail.mu.Unlock()
		}
	})
	s.t.Cleanup(reader.Wait)
	return tail
}

func (tail *topicTail) records() []*kgo.Record {
	tail.mu.Lock()
	defer tail.mu.Unlock()
	return slices.Clip(tail.read)
}

// readCommitted returns all that a new reader finds in a topic that is no longer written, by partition.
// It waits for open transactions to end.
func (s *appSite) readCommitted(topic string) map[int32][]*kgo.Record {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), appLimit)
	defer cancel()
	unread := map[int32]int64{}
	rig.Eventually(s.t, "the end of "+topic, func() error {
		ends, err := s.admin.ListEndOffsets(ctx, topic)
		for partition, end := range ends[topic] {
			if end.Offset > 0 {
				unread[partition] = end.Offset
			}
		}
		return errors.Join(err, ends.Error())
	})
	client := s.newClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer client.Close()
	found := map[int32][]*kgo.Record{}
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			s.t.Fatalf("reading %s up to %v: %v", topic, unread, err)
		}
		for _, r := range fetches.Records() {
			if !r.Attrs.IsControl() {
				found[r.Partition] = append(found[r.Partition], r)
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	return found
}

// A trickle keeps an application busy, so that a failure finds it at work. It runs only
// so far beyond what the test waits for, or an application on a slow machine would never catch up.
type trickle struct {
	written, awaited atomic.Int64
	// stop ends the writing, and returns how many items there are.
	stop func() int
}

// startTrickle calls write for the items from 0, a few at a time.
func startTrickle(t *testing.T, write func(ctx context.Context, from, to int) error) *trickle {
	const step, lead, pause = 10, 1000, 50 * time.Millisecond
	tr := new(trickle)
	stopping := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			select {
			case <-stopping:
				return
			case <-time.After(pause):
			}
			from := int(tr.written.Load())
			if from >= int(tr.awaited.Load())+lead {
				continue
			}
			if err := write(t.Context(), from, from+step); err != nil {
				if t.Context().Err() == nil {
					t.Errorf("writing the input from %d: %v", from, err)
				}
				return
			}
			tr.written.Add(step)
		}
	})
	tr.stop = sync.OnceValue(func() int {
		close(stopping)
		writer.Wait()
		return int(tr.written.Load())
	})
	t.Cleanup(func() { tr.stop() })
	return tr
}

// later returns a count that takes in items that are yet to be written.
func (tr *trickle) later() int {
	n := tr.written.Load() + 100
	tr.awaited.Store(n)
	return int(n)
}

func wantExactly(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s, -want +got:\n%.4000s", what, diff)
	}
}
