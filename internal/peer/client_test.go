package peer

import (
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func beat(t *testing.T, to Doer) {
	t.Helper()
	if _, err := to.Do(t.Context(), heartbeat()); err != nil {
		t.Error(err)
	}
}

func takes(d time.Duration) handler {
	return func(req kmsg.Request) kmsg.Response {
		time.Sleep(d)
		return accepts(req)
	}
}

func TestClientReusesItsConnectionUntilItBreaks(t *testing.T) {
	n := newNode(accepts)
	c := pipes(n).Client("a")
	defer c.Close()
	beat(t, c)
	beat(t, c)
	n.become(func(kmsg.Request) kmsg.Response { n.become(accepts); return nil })
	beat(t, c)
	if n.dials.Load() != 2 {
		t.Errorf("%d dials, want 2", n.dials.Load())
	}
	n.become(crashes)
	if _, err := c.Do(t.Context(), heartbeat()); !errors.Is(err, io.EOF) || n.dials.Load() != 3 {
		t.Errorf("a node that always hangs up: %v after %d dials", err, n.dials.Load())
	}
}

func TestClientCallsRunSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := pipes(newNode(takes(time.Second))).Client("a"), time.Now()
		defer c.Close()
		var calls sync.WaitGroup
		for range 3 * maxIdleConns {
			calls.Go(func() { beat(t, c) })
		}
		if calls.Wait(); time.Since(start) != time.Second || len(c.idle) != maxIdleConns || len(c.busy) != 0 {
			t.Errorf("took %v, and left %d idle and %d busy", time.Since(start), len(c.idle), len(c.busy))
		}
	})
}

func TestCloseEndsCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := pipes(newNode(hangs))
		for _, to := range []interface {
			Doer
			Close()
		}{d.Client("a"), d.Quorum([]string{"a"})} {
			start := time.Now()
			time.AfterFunc(time.Millisecond, to.Close)
			if _, err := to.Do(t.Context(), heartbeat()); err == nil || time.Since(start) != time.Millisecond {
				t.Errorf("%T in flight: %v after %v", to, err, time.Since(start))
			}
			if _, err := to.Do(t.Context(), heartbeat()); !errors.Is(err, net.ErrClosed) {
				t.Errorf("%T afterwards: %v", to, err)
			}
		}
	})
}

func TestAskReturnsTheRefusal(t *testing.T) {
	c := pipes(newNode(refuses(kerr.FetchSessionIDNotFound))).Client("a")
	defer c.Close()
	if _, err := Ask(t.Context(), c, wire.WakeFetch, wire.FetchSession{ID: 7}); !errors.Is(err, kerr.FetchSessionIDNotFound) || err.Error() != "session 7" {
		t.Error(err)
	}
}
