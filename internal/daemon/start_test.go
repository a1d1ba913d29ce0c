package daemon

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
)

func TestSignalDuringALongRecoveryKeepsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.start = func(*config.Config, hclog.Logger) (Node, error) {
			<-t.Context().Done()
			return nil, t.Context().Err()
		}
		signalled := time.Now()
		f.send <- syscall.SIGTERM
		f.wantFailure(t, f.main([]string{f.file}), "exiting while still starting")
		if took := time.Since(signalled); took != 10*time.Second {
			t.Errorf("it exited after %v, want the default of 10s", took)
		}
	})
}

func TestSignalDuringAShortStartStopsCleanly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.start = func(*config.Config, hclog.Logger) (Node, error) {
			time.Sleep(time.Second)
			return f.node, nil
		}
		f.send <- syscall.SIGTERM
		if code := f.main([]string{f.file}); code != 0 {
			t.Errorf("exit code %d with stderr %q", code, &f.err)
		}
	})
}
