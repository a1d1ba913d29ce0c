package ctl

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/kontikitest"
)

func TestWithACluster(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Controllers: 3, Properties: map[string]string{
		"max.request.partition.size.limit": "2", // So that descriptions take several pages.
	}})
	runScripts(t, "testdata/cluster", []string{"BROKERS=" + c.BootstrapServers()[0], "CONTROLLERS=" + c.BootstrapControllers()[0]})
}

// user runs kctl against one bootstrap address.
type user struct {
	*testing.T
	bootstrap string
}

func newUser(t *testing.T, c *kontikitest.Cluster) user {
	return user{t, "--bootstrap-server=" + c.BootstrapServers()[0]}
}

func (u user) main(ctx context.Context, line, input string, stdout io.Writer) (status int, stderr string) {
	var remarks strings.Builder
	status = Main(ctx, append(strings.Fields(line), u.bootstrap), strings.NewReader(input), stdout, &remarks)
	return status, remarks.String()
}

// expect checks the exit status, and standard output followed by standard error.
func (u user) expect(line, input string, wantStatus int, patterns ...string) {
	u.Helper()
	var stdout strings.Builder
	status, stderr := u.main(u.Context(), line, input, &stdout)
	output := stdout.String() + stderr
	if status != wantStatus {
		u.Fatalf("kctl %s: status %d\n%s", line, status, output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output) {
			u.Errorf("kctl %s: no match for %q in:\n%s", line, pattern, output)
		}
	}
}

// follow starts a command whose lines arrive as it prints them. The last is its status and standard error.
func (u user) follow(ctx context.Context, line string) (expectLine func(pattern string)) {
	reader, writer := io.Pipe()
	u.Cleanup(func() { reader.Close() })
	go func() {
		defer writer.Close()
		status, stderr := u.main(ctx, line, "", writer)
		fmt.Fprintf(writer, "status %d %s", status, stderr)
	}()
	lines := bufio.NewScanner(reader)
	return func(pattern string) {
		u.Helper()
		if !lines.Scan() || !regexp.MustCompile(pattern).MatchString(lines.Text()) {
			u.Fatalf("kctl %s printed %q, want %q", line, lines.Text(), pattern)
		}
	}
}

func TestWithoutAQuorumEachVoterIsShown(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Controllers: 3})
	c.StopNode(102)
	c.StopNode(103)
	// A leader that has lost its followers may answer until its lease ends.
	survivor := user{t, "--bootstrap-controller=" + c.BootstrapControllers()[0]}
	for status := 0; status == 0; {
		status, _ = survivor.main(t.Context(), "quorum describe --status --timeout 1s", "", io.Discard)
	}
	for name, bootstrap := range map[string]string{"broker": newUser(t, c).bootstrap, "controller": survivor.bootstrap} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			user{t, bootstrap}.expect("quorum describe --status", "", 1,
				`^101 +\S+ +[1-9]\d* +[1-9]\d* +(Follower|Candidate)$`,
				`^102 +\S+ +- +- +Unreachable \(connection refused\)$`,
				`^kctl: no quorum: reached 1 of 3 voters, and a leader needs 2; start or reconnect 102 at \S+, 103 at \S+$`)
		})
	}
	t.Run("json", func(t *testing.T) {
		t.Parallel()
		user{t, survivor.bootstrap}.expect("quorum describe --replication --json", "", 1,
			`^\{"leaderId":null,"voters":\[\{"id":101,.*"epoch":\d+,.*"role":"Unreachable","epoch":null,`)
	})
}

func TestUnavailablePartitionsFailInTime(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 2, Properties: map[string]string{"auto.create.topics.enable": "false"}})
	u := newUser(t, c)
	u.expect("produce absent", "a\n", 1, "does not exist, and auto.create.topics.enable is false")
	u.expect("topic create single --partitions 2 -r 1", "", 0)
	u.expect("topic create strict --partitions 1 -r 2 --config min.insync.replicas=2", "", 0)
	c.StopNode(2)
	u.expect("topic describe single", "", 0, `^\d +- +1 +2 +\S+ +\S+ +- +-$`, `^\d +1 +0 +1 +1 +- +0 +0$`)
	t.Run("consume", func(t *testing.T) {
		t.Parallel()
		newUser(t, c).expect("consume single --to-end --timeout 3s", "", 1, `no leader of partition \d answered within 3s`)
	})
	t.Run("produce", func(t *testing.T) {
		t.Parallel()
		newUser(t, c).expect("produce strict --timeout 3s", "a\nb\n", 1,
			`line 1 was not acknowledged.*wrote 0 of the 2 records.*partition 0 has 1 in-sync replica and min.insync.replicas is 2`)
	})
}

func TestConsumeFollowsATopic(t *testing.T) {
	t.Parallel()
	c := kontikitest.Start(t, kontikitest.Options{Brokers: 1})
	u := newUser(t, c)
	u.expect("produce news", "first\n", 0)

	ctx, interrupt := context.WithCancel(t.Context())
	interrupted := u.follow(ctx, "consume news --from-beginning")
	interrupted("^first$")
	interrupt()
	interrupted("^status 0 $")

	next := u.follow(t.Context(), "consume news --from-beginning --timeout 3s")
	next("^first$")
	client, err := kgo.NewClient(kgo.SeedBrokers(c.BootstrapServers()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if added, err := kadm.NewClient(client).CreatePartitions(t.Context(), 1, "news"); err != nil || added.Error() != nil {
		t.Fatal(err, added)
	}
	u.expect("produce news -p 1", "in a new partition\n", 0)
	next("^in a new partition$")
	c.StopNode(1)
	next("^status 1 kctl: lost the cluster")
}

func TestConsumeEscapesForATerminal(t *testing.T) {
	t.Parallel()
	u := newUser(t, kontikitest.Start(t, kontikitest.Options{Brokers: 1}))
	u.expect("produce shady -K : -H h=\x1bc", "\a:\x1b[2J\xff\n", 0)
	screen, terminal := openTerminal(t)
	if status, stderr := u.main(t.Context(), "consume shady --to-end --print-key --print-metadata", "", terminal); status != 0 {
		t.Fatal(stderr)
	}
	const want = "\t" + `h=\x1bc` + "\t" + `\a` + "\t" + `\x1b[2J\xff` + "\r\n"
	if shown, err := bufio.NewReader(screen).ReadString('\n'); err != nil || !strings.HasSuffix(shown, want) {
		t.Errorf("the terminal got %q, %v", shown, err)
	}
}

func openTerminal(t *testing.T) (screen, terminal *os.File) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { screen.Close() })
	must(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(screen.Fd()), unix.TIOCGPTN)
	must(err)
	terminal, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { terminal.Close() })
	return screen, terminal
}
