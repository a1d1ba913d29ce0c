package reactor

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestBadStreamsAreNamedAndCostOnlyTheirSender(t *testing.T) {
	for stream, want := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n":   "HTTP request",
		"PRI * HTTP/2.0\r\n":       "HTTP request",
		"\x16\x03\x01\x02\x00\x01": "TLS handshake",
		"\x00\x00\x03\xe9":         "1001 bytes exceeds socket.request.max.bytes, which is 1000",
		"\xff\xff\xff\xfe":         "negative size, -2",
		"\x00\x00\x03\xe8xxxx":     "not admitted",
		"\x00\x00\x00\x00":         "not admitted",
	} {
		r := start(t, Options{MaxFrameBytes: 1000})
		bystander, c := r.dial(), r.dial()
		c.write([]byte(stream))
		c.wantClosed()
		r.wantLog(want, "listener=TEST", c.LocalAddr().String())
		bystander.ping()
	}
}

func TestRequestsBeforeABadFrameAreAnswered(t *testing.T) {
	r := start(t, Options{Processors: 1})
	c := r.dial()
	c.send("park", "x")
	req := await(t, r.parked)
	req.Proceed()
	until(t, func() bool { return r.logged() != "" })
	r.settle()
	req.Reply(replyOf("answer"))
	c.want("answer")
	c.wantClosed()
}

func TestWarningsAreRateLimited(t *testing.T) {
	began := time.Now()
	r := start(t, Options{})
	for range 100 {
		c := r.dial()
		c.send("x")
		c.wantClosed()
	}
	if lines, most := strings.Count(r.logged(), "\n"), 11+int(time.Since(began).Seconds()); lines == 0 || lines > most {
		t.Errorf("%d lines were logged, want 1 to %d", lines, most)
	}
}

func TestPortInUseIsNamedAndStopAcceptingFreesIt(t *testing.T) {
	r := start(t, Options{})
	c := r.dial()
	c.ping()
	address := r.Addr("TEST").String()
	same := Options{Listeners: []Listener{{Name: "FREE", Address: "127.0.0.1:0"}, {Name: "TAKEN", Address: address}}}
	want := "listener TAKEN cannot listen on " + address + ": bind: address already in use; stop the process"
	if _, err := Listen(same); err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("got %v, want %s", err, want)
	}
	r.StopAccepting()
	c.ping()
	second, err := Listen(same)
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
}

func TestIdleConnectionsCloseButLongPollsDoNot(t *testing.T) {
	r := start(t, Options{Processors: 1, IdleTimeout: 20 * time.Millisecond})
	// Its request must be there before the clock starts, however slow the machine.
	r.processors[0].mu.Lock()
	polling := r.dial()
	polling.send("park")
	r.processors[0].mu.Unlock()
	poll := await(t, r.parked)
	r.dial().wantClosed()
	poll.Reply(replyOf("answer"))
	polling.want("answer")
	polling.wantClosed()
}

func TestIdleConnectionHoldsNoBufferAndSetsNoTimer(t *testing.T) {
	r := start(t, Options{Processors: 1})
	c := r.dial()
	c.ping()
	p := r.processors[0]
	until(t, func() bool {
		p.guard.Lock()
		defer p.guard.Unlock()
		return p.watched == 0
	})
	c.send(sized(park, 20<<10))
	req := await(t, r.parked)
	req.NoReply()
	r.settle()
	if in := &req.Conn().in; in.buffer != nil || in.frame.buffer != nil || in.next != nil {
		t.Errorf("an idle connection holds %+v", in)
	}
	// A connection gets its buffer before its read, so only traffic on another
	// orders the look above before the processor's next use.
	r.settle()
}

func TestCloseSendsGivenRepliesAndCancelsTheRest(t *testing.T) {
	r := start(t, Options{SendBufferBytes: 64 << 10})
	contents := sized(0, 8<<20)
	file := newSource(t, contents)
	owed, neverReads, waiting := r.dial(), r.dial(), r.dial()
	owed.send("p1", "p2")
	blocker := await(t, r.parked)
	blocker.Proceed()
	await(t, r.parked).Reply(replyOf("given"))
	neverReads.send("park")
	await(t, r.parked).Reply(fileReply(file.span(0, len(contents))))
	waiting.send("park")
	parked := await(t, r.parked)

	closed := make(chan struct{})
	go func() {
		r.Close()
		close(closed)
	}()
	await(t, blocker.Conn().Context().Done())
	blocker.Reply(replyOf("cancelled"))
	owed.want("cancelled", "given")
	owed.wantClosed()
	waiting.wantClosed()
	await(t, closed)
	parked.Reply(fileReply(file.span(0, 1)))
	if !file.unpinned() {
		t.Errorf("%d ranges are still pinned", file.pins.Load())
	}
}

func TestDivertGetsTheWholeStream(t *testing.T) {
	diverted := make(chan net.Conn, 1)
	r := start(t, Options{Divert: func(c net.Conn) { diverted <- c }})
	r.dial().ping()
	c := r.dial()
	c.write([]byte("\x80raft"))
	conn := await(t, diverted)
	defer conn.Close()
	r.Close()
	got := make([]byte, 5)
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != "\x80raft" {
		t.Fatalf("got %q, %v", got, err)
	}
	if _, err := conn.Write(framed("still open")); err != nil {
		t.Fatal(err)
	}
	c.want("still open")
}

func TestAcceptRestsWhileDescriptorsAreOut(t *testing.T) {
	r := start(t, Options{})
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(socket)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	restore := func() { _ = unix.Setrlimit(unix.RLIMIT_NOFILE, &limit) }
	defer restore()
	began := time.Now()
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	address := r.Addr("TEST")
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Connect(socket, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
	}
	if _, err := unix.Write(socket, framed("park")); err != nil {
		t.Fatal(err)
	}
	attempts := func() int { return strings.Count(r.logged(), "ulimit -n") + int(r.suppressed.Load()) }
	until(t, func() bool { return attempts() >= 3 })
	restore()
	await(t, r.parked).NoReply()
	if got, most := attempts(), 1+int(time.Since(began)/acceptPause); got > most {
		t.Errorf("accept was tried %d times, want at most %d", got, most)
	}
}
