package reactor

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// hosted runs body as a guest of r with a connection to another server, and returns a channel that closes when it ends.
func hosted(r, other *rig, body func(*Guest, net.Conn)) <-chan struct{} {
	ended, dialled := make(chan struct{}), other.dialPlain("TEST")
	go func() {
		defer close(ended)
		r.Host(func(g *Guest) {
			var err error
			conn := net.Conn(dialled.TCPConn)
			if other.acceptor("TEST").TLS != nil {
				conn, err = ClientTLS(r.t.Context(), conn, clientTLS())
			}
			if err == nil {
				conn, err = g.Adopt(conn)
			}
			if err != nil {
				r.t.Error(err)
				return
			}
			defer conn.Close()
			body(g, conn)
		})
	}()
	return ended
}

func exchange(conn net.Conn, request, reply string) error {
	if _, err := conn.Write(framed(request)); err != nil {
		return err
	}
	got := make([]byte, prefixBytes+len(reply))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if !bytes.Equal(got, framed(reply)) {
		return errors.New("the reply is another")
	}
	return nil
}

// guestIsParked holds once a guest waits, and the processor has nothing in hand.
func (r *rig) guestIsParked() (waits bool) {
	p := r.processors[0]
	p.guard.Lock()
	defer p.guard.Unlock()
	if p.running || p.stuck.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.guests {
		waits = waits || s.state.Load() == parked
	}
	return waits
}

// answerGuest replies to a guest's request once it is waiting.
func answerGuest(r, other *rig, reply string) {
	req := await(r.t, other.parked)
	r.settle()
	until(r.t, r.guestIsParked)
	req.Reply(replyOf(reply))
}

func TestGuestRunsOnTheProcessorUntilItLeavesOrItsReplyIsLong(t *testing.T) {
	r, other, long := start(t, Options{Processors: 1}), start(t, Options{}), sized(echo, 2*visitBytes)
	ended := hosted(r, other, func(g *Guest, conn net.Conn) {
		if err := exchange(conn, "park", "short"); err != nil || !g.visiting {
			t.Errorf("after a short reply: %v, on the processor: %v", err, g.visiting)
		}
		if g.Leave(); g.visiting {
			t.Error("it did not leave")
		}
		if err := exchange(conn, "park", long); err != nil || g.visiting {
			t.Errorf("after a long reply: %v, on the processor: %v", err, g.visiting)
		}
	})
	answerGuest(r, other, "short")
	answerGuest(r, other, long)
	await(t, ended)
}

func TestGuestsMissNoReplyOfAnySize(t *testing.T) {
	r, other := start(t, Options{Processors: 2}), start(t, Options{})
	var guests []<-chan struct{}
	for range 4 {
		guests = append(guests, hosted(r, other, func(g *Guest, conn net.Conn) {
			for i := range 1000 {
				size := 4 + i
				if i%250 == 0 {
					size = 6<<20 + i // More than the socket takes at once.
				}
				if i%7 == 0 {
					g.Leave()
				}
				if body := sized(echo, size); exchange(conn, body, body) != nil {
					t.Errorf("exchange %d failed", i)
					return
				}
			}
		}))
	}
	for _, ended := range guests {
		await(t, ended)
	}
}

func TestWaitingGuestHearsOfEveryEnd(t *testing.T) {
	for name, c := range map[string]struct {
		timeout time.Duration
		end     func(r *rig, req *Request, conn net.Conn)
		want    error
	}{
		"deadline":     {time.Millisecond, nil, os.ErrDeadlineExceeded},
		"closed":       {patience, func(_ *rig, _ *Request, conn net.Conn) { conn.Close() }, net.ErrClosed},
		"server stops": {patience, func(r *rig, _ *Request, _ net.Conn) { r.Close() }, net.ErrClosed},
		"peer leaves":  {patience, func(_ *rig, req *Request, _ net.Conn) { req.Hangup(nil) }, io.EOF},
	} {
		t.Run(name, func(t *testing.T) {
			r, other, adopted := start(t, Options{Processors: 1}), start(t, Options{}), make(chan net.Conn, 1)
			ended := hosted(r, other, func(_ *Guest, conn net.Conn) {
				adopted <- conn
				_ = conn.SetDeadline(time.Now().Add(c.timeout))
				if err := exchange(conn, "park", "never"); !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
			if req := await(t, other.parked); c.end != nil {
				until(t, r.guestIsParked)
				c.end(r, req, await(t, adopted))
			}
			await(t, ended)
		})
	}
}

func TestStalledGuestDoesNotHoldTheProcessor(t *testing.T) {
	r, other, stalled := start(t, Options{Processors: 1}), start(t, Options{}), make(chan bool)
	ended := hosted(r, other, func(g *Guest, conn net.Conn) {
		stalled <- exchange(conn, "park", "reply") == nil && g.visiting
		<-r.unstall
		if err := exchange(conn, "echo", "echo"); err != nil {
			t.Error(err)
		}
	})
	answerGuest(r, other, "reply")
	if !await(t, stalled) {
		t.Error("the guest was not on the processor")
	}
	r.settle()
	close(r.unstall)
	await(t, ended)
	until(t, func() bool { return !r.processors[0].stuck.Load() })
}

func TestWithoutAServerAGuestIsAGoroutine(t *testing.T) {
	dialled, ran := start(t, Options{}).dial(), false
	(*Server)(nil).Host(func(g *Guest) {
		g.Leave()
		conn, err := g.Adopt(dialled.TCPConn)
		ran = err == nil && conn == net.Conn(dialled.TCPConn)
	})
	if !ran {
		t.Error("the body did not run with its own connection")
	}
}
