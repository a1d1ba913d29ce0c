package daemon

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

type fakeNode struct {
	ready, done chan struct{}
	err         error
	shutdown    func(context.Context) error
}

func (n *fakeNode) Ready() <-chan struct{}             { return n.ready }
func (n *fakeNode) Done() <-chan struct{}              { return n.done }
func (n *fakeNode) Err() error                         { return n.err }
func (n *fakeNode) Shutdown(ctx context.Context) error { return n.shutdown(ctx) }

type fixture struct {
	program
	file     string
	node     *fakeNode
	out, err bytes.Buffer
	send     chan os.Signal
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{file: filepath.Join(t.TempDir(), "server.properties"), send: make(chan os.Signal, 2)}
	text := "process.roles=broker\nnode.id=7\ncontroller.quorum.voters=101@c1:9093\ncontroller.listener.names=CONTROLLER\nlog.dirs=/data\nbackground.threads=4\n"
	if err := os.WriteFile(f.file, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	f.node = &fakeNode{ready: make(chan struct{}), done: make(chan struct{}), shutdown: func(context.Context) error { return nil }}
	f.program = program{
		role: config.RoleBroker, kernel: "6.1.0", stdout: &f.out, stderr: &f.err, signals: f.send,
		start: func(*config.Config, hclog.Logger) (Node, error) { return f.node, nil },
	}
	return f
}

func (f *fixture) wantFailure(t *testing.T, code int, cause string) {
	t.Helper()
	if line := f.err.String(); code != 1 || strings.Count(line, "\n") != 1 || !strings.HasPrefix(line, "kbroker: ") || !strings.Contains(line, cause) {
		t.Errorf("exit code %d and stderr %q, want 1 and one line with %q", code, line, cause)
	}
}

func TestBadArguments(t *testing.T) {
	for args, cause := range map[string]string{
		"":                                 "no properties file given; usage: kbroker FILE",
		"FILE node.id=1":                   `unexpected argument "node.id..."`,
		"FILE --verbose":                   "unknown flag: --verbose",
		"FILE --override":                  "needs an argument",
		"FILE --override node.id":          "write --override name=value",
		"--override num.io.threads=0 FILE": `invalid value "0" for num.io.threads`,
		"FILE.missing":                     "no such file",
	} {
		f := newFixture(t)
		argv := strings.Fields(args)
		for i := range argv {
			argv[i] = strings.Replace(argv[i], "FILE", f.file, 1)
		}
		f.wantFailure(t, f.main(argv), cause)
	}
}

func TestHelpAndVersion(t *testing.T) {
	for flag, want := range map[string]string{"--help": "--override NAME=VALUE", "-h": "Example:\n  kbroker /etc/kontiki/broker.properties", "--version": "kbroker " + Version()} {
		f := newFixture(t)
		if code := f.main([]string{flag}); code != 0 || !strings.Contains(f.out.String(), want) {
			t.Errorf("%s: exit code %d and output %q, want 0 and %q", flag, code, &f.out, want)
		}
	}
}

func TestFailedStartPrintsOnlyItsCause(t *testing.T) {
	f := newFixture(t)
	f.start = func(*config.Config, hclog.Logger) (Node, error) {
		return nil, errors.Join(errors.New("first"), errors.New("second"))
	}
	f.wantFailure(t, f.main([]string{f.file}), "first; second")
	if f.out.Len() > 0 {
		t.Errorf("it also logged %q", &f.out)
	}
}

func TestNodeThatStopsItselfFailsTheProcess(t *testing.T) {
	f := newFixture(t)
	f.node.err = errors.New("superseded")
	close(f.node.done)
	f.wantFailure(t, f.main([]string{f.file}), "superseded")
}

func TestSignalStopsWithinTheShutdownTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.node.shutdown = func(ctx context.Context) error { <-ctx.Done(); return nil }
		close(f.node.ready)
		code := make(chan int)
		go func() { code <- f.main([]string{f.file, "--override", "kontiki.shutdown.timeout.ms=2500"}) }()
		synctest.Wait()
		signalled := time.Now()
		f.send <- syscall.SIGTERM
		if got := <-code; got != 0 || time.Since(signalled) != 2500*time.Millisecond || f.err.Len() > 0 {
			t.Errorf("exit code %d after %v with stderr %q, want 0 after 2.5s", got, time.Since(signalled), &f.err)
		}
		for _, want := range []string{"broker-7: ignoring Kafka settings that Kontiki does not have: background.threads", "ready", "stopped"} {
			if !strings.Contains(f.out.String(), want) {
				t.Errorf("the log lacks %q:\n%s", want, &f.out)
			}
		}
	})
}

func TestUncleanStopFailsTheProcess(t *testing.T) {
	f := newFixture(t)
	f.node.shutdown = func(context.Context) error { return syscall.EIO }
	f.send <- syscall.SIGINT
	f.wantFailure(t, f.main([]string{f.file}), "stopping: input/output error")
}

func TestSecondSignalExitsEvenWhileStarting(t *testing.T) {
	f := newFixture(t)
	f.start = func(*config.Config, hclog.Logger) (Node, error) {
		// Any sooner, and the test could end before this start has notified systemd, which the next test stands in for.
		f.send <- syscall.SIGTERM
		f.send <- syscall.SIGINT
		<-t.Context().Done()
		return nil, t.Context().Err()
	}
	f.wantFailure(t, f.main([]string{f.file}), "second signal")
}
