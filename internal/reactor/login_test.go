package reactor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"
)

// screen lets in frames up to the size that the connection's last request has left in its Session, and at first up to 10 bytes.
func screen(c *Conn, size int, _ []byte) error {
	if limit, _ := c.Session.(int); size > max(limit, 10) {
		return fmt.Errorf("%d bytes before the login", size)
	}
	return nil
}

func startScreened(t testing.TB, o Options) *rig {
	o.Listeners, o.Processors = []Listener{{Name: "TEST", Screen: screen}}, 1
	return start(t, o)
}

// logIn completes the next parked request as a login.
func (r *rig) logIn() {
	req := await(r.t, r.parked)
	req.Conn().MarkLoggedIn()
	req.Reply(replyOf("welcome"))
}

func TestStrangersFramesAreScreenedInLockstep(t *testing.T) {
	r := startScreened(t, Options{})
	c, token, large := r.dial(), sized(park, 100), sized(echo, 20<<10)
	c.send("", "x", token, large, "x")
	for _, want := range []string{"", "x"} { // Admit would refuse both.
		req := await(t, r.parked)
		r.wantNoneStarted()
		if string(req.Frame()) != want {
			t.Fatalf("got %q, want %q", req.Frame(), want)
		}
		req.Conn().Session = len(want) * len(token)
		req.NoReply()
	}
	r.logIn()
	c.want("welcome", large)
	c.wantClosed()
	if r.wantLog("not admitted"); strings.Contains(r.logged(), "before the login") {
		t.Error(r.logged())
	}
}

func TestStrangersLargeFrameIsRefusedByItsHead(t *testing.T) {
	r := startScreened(t, Options{})
	c := r.dial()
	c.write(framed(sized(bulk, 1<<20))[:prefixBytes+HeadBytes])
	c.wantClosed()
	r.wantLog("1048576 bytes before the login")
}

func TestStrangersTakeNeitherOthersMemoryNorThatForAToken(t *testing.T) {
	r := startScreened(t, Options{MemoryBytes: 1 << 20, stallTimeout: time.Hour})
	for range 4 {
		c := r.dial()
		c.send("park")
		req := await(t, r.parked)
		req.Conn().Session = 1 << 20
		req.NoReply()
		c.write(framed(sized(bulk, 60<<10))[:2*inputBytes])
	}
	b := &r.budget
	until(t, b.strangers.contended)
	if got, others := b.strangers.inUse(), b.bulk.inUse()+b.reserve.inUse(); got != 60<<10 || others != 0 {
		t.Errorf("they have %d bytes of their own and %d of others'", got, others)
	}

	c := r.dial()
	c.send("park", sized(park, tokenBytes))
	req := await(t, r.parked)
	req.Conn().Session = tokenBytes
	req.NoReply()
	r.logIn()
	c.want("welcome")
}

func TestLoginRunsOutOfTimeHoweverBusyThePeer(t *testing.T) {
	r := startScreened(t, Options{LoginTimeout: 20 * time.Millisecond})
	silent, busy := r.dial(), r.dial()
	var err error
	for err == nil {
		err = exchange(busy, "echo", "echo")
	}
	busy.wantClosed()
	silent.wantClosed()
	until(t, func() bool {
		return r.Counts("TEST").LoginTimeouts == 2 && strings.Contains(r.logged(), "did not log in within 20ms")
	})
}

func TestLoginLiftsTheDeadline(t *testing.T) {
	r := startScreened(t, Options{})
	c := r.dial()
	c.send("park")
	req := await(t, r.parked)
	req.Conn().MarkLoggedIn()
	req.Conn().expireLogin() // As if the timer had fired at that moment.
	req.NoReply()
	if c.ping(); req.Conn().loginTimer.Stop() {
		t.Error("the timer was still set")
	}
	NewConn(t.Context(), "TEST").MarkLoggedIn()
}

func TestDismissRepliesAndThenCloses(t *testing.T) {
	r := startScreened(t, Options{})
	waiting, c, unanswered := r.dial(), r.dial(), r.dial()
	waiting.send("park", "park")
	req := await(t, r.parked)
	req.Dismiss(replyOf("too soon"), time.Hour)
	req.Proceed()
	r.wantNoneStarted()

	c.send("park", "echo")
	await(t, r.parked).Dismiss(replyOf("no"), time.Millisecond)
	c.want("no")
	c.wantClosed()
	unanswered.send("park")
	await(t, r.parked).Dismiss(nil, 0)
	unanswered.wantClosed()

	r.Close()
	waiting.wantClosed()
}

func TestDivertWaitsForTheLoginAndItsReply(t *testing.T) {
	diverted := make(chan net.Conn, 1)
	r := startScreened(t, Options{Divert: func(c net.Conn) { diverted <- c }, MayDivert: func(*Conn) error { return nil }})
	// More than a read takes, so that some is in the input buffer, some in TLS and the link, and some in the socket.
	c, stream := r.dial(), sized(0xcb, 50<<10)
	c.write(append(framed("park"), stream...))
	req := await(t, r.parked)
	req.Conn().MarkLoggedIn()
	req.Proceed()
	if r.settle(); len(diverted) > 0 {
		t.Fatal("it was diverted while it was owed a reply")
	}
	req.Reply(replyOf("welcome"))
	conn := await(t, diverted)
	defer conn.Close()
	if conn.(*Diverted).From != req.Conn() {
		t.Error("it is from another connection")
	}
	r.Close()
	c.write([]byte("more"))
	got := make([]byte, len(stream)+len("more"))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != stream+"more" {
		t.Fatalf("got %.20q, %v", got, err)
	}
	if _, err := conn.Write(framed("answer")); err != nil {
		t.Fatal(err)
	}
	c.want("welcome", "answer")
	conn.Close()
	c.wantClosed()
}

func TestStrangerIsNeverDiverted(t *testing.T) {
	r := startScreened(t, Options{Divert: func(net.Conn) { t.Error("it was diverted") }, MayDivert: func(*Conn) error { return nil }})
	for _, before := range [][]string{nil, {"echo"}} {
		c := r.dial()
		c.write(append(framed(before...), 0xcb))
		c.want(before...)
		c.wantClosed()
	}
	r.wantLog("without logging in")
}

func TestDivertNeedsConsent(t *testing.T) {
	for want, mayDivert := range map[string]func(*Conn) error{
		"no right":         func(*Conn) error { return errors.New("no right") },
		"nobody may speak": nil,
	} {
		r := startScreened(t, Options{Divert: func(net.Conn) { t.Error("it was diverted") }, MayDivert: mayDivert})
		c := r.dial()
		c.write(append(framed("park"), 0xcb))
		r.logIn()
		c.want("welcome")
		c.wantClosed()
		r.wantLog(want)
	}
}
