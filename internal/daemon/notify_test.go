package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

// standInForSystemd returns a function that checks the next notice.
func standInForSystemd(t *testing.T) (expect func(want string)) {
	name := "@kontiki-" + rand.Text() // A path under a long TMPDIR would not fit in an address.
	socket, err := net.ListenPacket("unixgram", name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	t.Setenv("NOTIFY_SOCKET", name)
	return func(want string) {
		t.Helper()
		notice := make([]byte, 4096)
		deadlineErr := socket.SetDeadline(time.Now().Add(time.Minute))
		n, _, err := socket.ReadFrom(notice)
		if err = errors.Join(deadlineErr, err); err != nil || string(notice[:n]) != want {
			t.Fatalf("systemd got %q (%v), want %q", notice[:n], err, want)
		}
	}
}

func TestSystemdHearsOfEachStageAsItBegins(t *testing.T) {
	expect, f := standInForSystemd(t), newFixture(t)
	recovered, synced, code := make(chan struct{}), make(chan struct{}), make(chan int, 1)
	f.start = func(*config.Config, hclog.Logger) (Node, error) { <-recovered; return f.node, nil }
	f.node.shutdown = func(context.Context) error { <-synced; return nil }
	go func() {
		code <- f.main([]string{f.file, "--override=listeners=PLAINTEXT://b7:9092", "--override=kontiki.shutdown.timeout.ms=600000"})
	}()

	expect("STATUS=reading its data directories")
	close(recovered)
	expect("STATUS=waiting for the controllers to let it join")
	close(f.node.ready)
	expect("READY=1\nSTATUS=serving on PLAINTEXT://b7:9092")
	f.send <- syscall.SIGTERM
	expect("STOPPING=1\nEXTEND_TIMEOUT_USEC=900000000\nSTATUS=handing leadership over and syncing")
	close(synced)
	expect("STATUS=stopped cleanly")
	if got := <-code; got != 0 {
		t.Errorf("exit code %d: %s", got, &f.err)
	}
}

func TestNodeThatNeverJoinsIsNeverReady(t *testing.T) {
	expect, f := standInForSystemd(t), newFixture(t)
	f.node.err = errors.New("another cluster\nREADY=1")
	close(f.node.done)
	f.wantFailure(t, f.main([]string{f.file}), "another cluster")
	expect("STATUS=reading its data directories")
	expect("STATUS=waiting for the controllers to let it join")
	expect("STATUS=failed: another cluster; READY=1")
}

func TestMissingNotifySocketIsOnlyAWarning(t *testing.T) {
	t.Setenv("NOTIFY_SOCKET", filepath.Join(t.TempDir(), "gone"))
	f := newFixture(t)
	f.send <- syscall.SIGTERM
	if code := f.main([]string{f.file}); code != 0 || !strings.Contains(f.out.String(), "cannot notify systemd") {
		t.Errorf("exit code %d and log %q, want 0 and a warning", code, &f.out)
	}
}
