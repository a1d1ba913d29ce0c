package test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

var oneOfEach = rig.Options{Brokers: 1, Controllers: 1}

// wantRefusedStart starts n with overrides, and expects one line that holds each of want, and no change to n's data.
func wantRefusedStart(t *testing.T, n devcluster.Node, overrides []string, want ...string) {
	t.Helper()
	args := []string{n.ConfigFile}
	for _, override := range overrides {
		args = append(args, "--override", override)
	}
	before := rig.Fingerprint(t, n.DataDir)
	got := rig.Run(t, n.Program(), args...)
	if got.ExitCode != 1 || got.Stdout != "" || strings.Count(got.Stderr, "\n") != 1 {
		t.Errorf("%v with %q: want exit status 1 and one line, got %+v", n, overrides, got)
	}
	for _, text := range want {
		if !strings.Contains(got.Stderr, text) {
			t.Errorf("%v with %q: %q lacks %q", n, overrides, got.Stderr, text)
		}
	}
	if diff := cmp.Diff(before, rig.Fingerprint(t, n.DataDir)); diff != "" {
		t.Errorf("%v with %q changed its data:\n%s", n, overrides, diff)
	}
}

func TestStartupRefusals(t *testing.T) {
	c := rig.New(t, rig.Options{Brokers: 2, Controllers: 2})
	for _, id := range []int32{1, 101} {
		n := c.Node(id)
		wantRefusedStart(t, n, []string{"log.dirs=" + t.TempDir()}, "is not formatted", "kctl storage format")
		wantRefusedStart(t, n, []string{"log.dirs=" + c.Node(id+1).DataDir}, fmt.Sprint("belongs to node ", id+1), "correct node.id")
		wantRefusedStart(t, n, []string{"num.io.threads=many"}, `"many"`, "use a whole number")
		wantRefusedStart(t, n, []string{"min.insync.replica=2"}, "did you mean min.insync.replicas?")

		squatter, err := net.Listen("tcp", n.Address)
		if err != nil {
			t.Fatal(err)
		}
		wantRefusedStart(t, n, nil, n.Address, "in use", "listeners")
		squatter.Close()
	}
}

// freezeFully returns once every thread of a node has stopped, so that its files hold still.
func freezeFully(t *testing.T, c *rig.Cluster, id int32) {
	t.Helper()
	c.Freeze(id)
	rig.Eventually(t, "every thread to stop", func() error {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", c.Process(id).Pid()))
		for _, thread := range threads {
			if status, _ := os.ReadFile(thread); !strings.Contains(string(status), "T (stopped)") {
				return errors.New(thread + " still runs")
			}
		}
		return err
	})
}

func writeOneRecord(t *testing.T, client *kgo.Client) {
	t.Helper()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "orders", Value: []byte("anchor")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

func TestSecondStartChangesNoByte(t *testing.T) {
	c := rig.Start(t, oneOfEach)
	client := c.Client(kgo.AllowAutoTopicCreation(), kgo.RecordDeliveryTimeout(rig.Patience))
	writeOneRecord(t, client)
	for _, id := range []int32{1, 101} {
		freezeFully(t, c, id)
		wantRefusedStart(t, c.Node(id), nil, "in use by another process", "stop that one")
		c.Thaw(id)
	}
	writeOneRecord(t, client)
}

func TestBrokerOfAnotherClusterExits(t *testing.T) {
	ours, theirs := rig.New(t, oneOfEach), rig.New(t, oneOfEach)
	ours.Start(101)
	got := rig.Run(t, "kbroker", ours.Node(1).ConfigFile, "--override", "log.dirs="+theirs.Node(1).DataDir)
	if got.ExitCode != 1 || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, theirs.ClusterID) {
		t.Errorf("want exit status 1 and one line that names cluster %s, got %+v", theirs.ClusterID, got)
	}
}

func TestBothRolesStartFromOneUntidyFile(t *testing.T) {
	c := rig.New(t, oneOfEach)
	broker, controller, data := c.Node(1), c.Node(101), t.TempDir()
	text := "\ufeff" + strings.Join([]string{
		"process.roles=broker,controller", "node.id = 101", "controller.quorum.voters=101@" + controller.Address,
		"controller.listener.names=CONTROLLER", "listeners=PLAINTEXT://" + broker.Address + `,\` + "\r\n  CONTROLLER://" + controller.Address,
		"log.dirs=" + data, "auto.create.topics.enable=TRUE", "confluent.license.topic=x", "",
	}, " \r\n")
	err := errors.Join(
		os.WriteFile(broker.ConfigFile, []byte(text), 0o644),
		os.WriteFile(controller.ConfigFile, []byte(text), 0o644),
		os.Mkdir(filepath.Join(data, "lost+found"), 0),
	)
	if err != nil {
		t.Fatal(err)
	}
	if got := rig.Run(t, "kctl", "storage", "format", "--config", broker.ConfigFile, "--cluster-id", "not a UUID"); got.ExitCode != 0 {
		t.Fatalf("%+v", got)
	}
	c.Start(1, 101)
	c.AwaitBrokers(1)
	writeOneRecord(t, c.Client(kgo.AllowAutoTopicCreation(), kgo.RecordDeliveryTimeout(rig.Patience)))
	c.AwaitLog(1, `ignoring unknown settings: "confluent.license.topic"`)
	c.Stop(1, 101)
	if _, err := os.Stat(filepath.Join(data, "lost+found")); err != nil {
		t.Error(err)
	}
}

func TestSignalsWithoutAQuorum(t *testing.T) {
	c := rig.New(t, rig.Options{Brokers: 2, Controllers: 1})
	c.Start(101)
	c.StartWith(1, "kontiki.shutdown.timeout.ms=100")
	c.StartWith(2, "kontiki.shutdown.timeout.ms=3600000")
	c.AwaitBrokers(1, 2)
	freezeFully(t, c, 101)

	c.Stop(1)

	stuck := c.Process(2)
	for _, logged := range []string{"stopping", "second signal"} {
		if err := stuck.Signal(syscall.SIGINT); err != nil {
			t.Fatal(err)
		}
		c.AwaitLog(2, logged)
	}
	if exit, ok := errors.AsType[*exec.ExitError](stuck.Wait()); !ok || exit.ExitCode() != 1 {
		t.Errorf("got %v, want exit status 1", stuck.Wait())
	}
}
