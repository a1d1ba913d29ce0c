package relay

import (
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
)

// The test's process is the dialler. No process has the server's PID.
const server, dialler, nobody = 1, 2, 1 << 30

type fixture struct {
	*testing.T
	*Network
	address string
	backend net.Listener
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, Network: New()}
	host, release, err := devcluster.ReserveHost()
	f.must(err)
	t.Cleanup(release)
	t.Cleanup(f.Close)
	f.address = host + ":21092"
	f.backend, err = net.Listen("tcp", host+":22092")
	f.must(err)
	t.Cleanup(func() { f.backend.Close() })
	f.AddPort(server, f.address, f.backend.Addr().String())
	f.AddPort(dialler, host+":21093", host+":22093")
	f.SetProcess(server, nobody)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) connect() (near, far net.Conn) {
	near, err := net.Dial("tcp", f.address)
	f.must(err)
	far, err = f.backend.Accept()
	f.must(err)
	for _, conn := range []net.Conn{near, far} {
		f.must(conn.SetDeadline(time.Now().Add(time.Minute)))
		f.Cleanup(func() { conn.Close() })
	}
	return near, far
}

func (f *fixture) send(conn net.Conn, text string) {
	_, err := io.Copy(conn, strings.NewReader(text))
	f.must(err)
}

func (f *fixture) expect(conn net.Conn, text string) {
	f.Helper()
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != text {
		f.Fatalf("got %q and %v, want %q", got, err, text)
	}
}

// expectSilence can only pass wrongly on a slow machine, never fail.
func (f *fixture) expectSilence(conn net.Conn) {
	f.Helper()
	f.must(conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond)))
	if n, err := conn.Read(make([]byte, 1)); !os.IsTimeout(err) {
		f.Fatalf("read %d bytes and %v across a cut", n, err)
	}
	f.must(conn.SetReadDeadline(time.Now().Add(time.Minute)))
}

func TestACutHoldsOneWayUntilItHeals(t *testing.T) {
	f := newFixture(t)
	heal := f.Impose(&Rule{From: []int32{Clients}, To: []int32{server}})
	near, far := f.connect()
	f.send(near, "request")
	f.send(far, "reply")
	f.expect(near, "reply")
	near.Close()
	f.expectSilence(far)
	heal()
	if got, err := io.ReadAll(far); err != nil || string(got) != "request" {
		t.Fatalf("after the heal came %q and %v", got, err)
	}
}

func TestACutKnowsWhoDialled(t *testing.T) {
	f := newFixture(t)
	f.SetProcess(dialler, os.Getpid())
	f.Impose(&Rule{From: []int32{Clients}, To: []int32{server}}, &Rule{From: []int32{server}, To: []int32{dialler}})
	near, far := f.connect()
	f.send(near, "request")
	f.expect(far, "request")
	f.send(far, "reply")
	f.expectSilence(near)
}

func TestASlowLinkDelays(t *testing.T) {
	f := newFixture(t)
	const delay = 50 * time.Millisecond
	f.Impose(&Rule{From: []int32{Clients}, To: []int32{server}, Delay: delay})
	near, far := f.connect()
	sent := time.Now()
	f.send(near, "request")
	if f.expect(far, "request"); time.Since(sent) < delay {
		t.Errorf("it came after %v", time.Since(sent))
	}
}

func TestOnlyADeadNodeThatIsNotCutOffRefuses(t *testing.T) {
	f := newFixture(t)
	want := func(refused bool, when string) {
		t.Helper()
		if peer.Refused(t.Context(), f.address) != refused {
			t.Errorf("%s: want refused %t", when, refused)
		}
	}
	heal := f.Impose(&Rule{From: []int32{server}, To: []int32{Clients}})
	want(false, "cut off")
	f.SetProcess(server, 0)
	want(false, "cut off and dead")
	heal()
	want(true, "dead")
	f.SetProcess(server, nobody)
	want(false, "started again")
	f.must(f.Err())
}
