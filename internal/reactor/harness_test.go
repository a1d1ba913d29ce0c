package reactor

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience only turns a hang into a failure.
const patience = time.Minute

// A test frame's first byte says what the handler does with it.
const (
	echo  = 'e'
	park  = 'p' // the test gets the Request
	bulk  = 'b' // likewise, and it counts as bulk
	stall = 's' // likewise, and Handle waits for rig.unstall
	then  = 't' // it is echoed by its sequel, which the test hears of as it does of a stall
	deny  = 'x' // Admit refuses it
)

type rig struct {
	*Server
	t       testing.TB
	parked  chan *Request
	unstall chan struct{}

	mu  sync.Mutex
	log bytes.Buffer
}

// start serves one listener, TEST, unless o names others. Beneath TestOverTLS they all have TLS.
func start(t testing.TB, o Options) *rig {
	r := &rig{t: t, parked: make(chan *Request, 1000), unstall: make(chan struct{})}
	if o.Listeners == nil {
		o.Listeners = []Listener{{Name: "TEST"}}
	}
	for i := range o.Listeners {
		o.Listeners[i].Address = "127.0.0.1:0"
		if strings.HasPrefix(t.Name(), "TestOverTLS/") {
			o.Listeners[i].TLS = serverTLS()
		}
	}
	o.LoginTimeout = positiveOr(o.LoginTimeout, time.Hour)
	o.Logger = hclog.New(&hclog.LoggerOptions{Output: &r.log, Mutex: &r.mu})
	var err error
	if r.Server, err = Listen(o); err != nil {
		t.Fatal(err)
	}
	r.Serve(r)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) Admit(_ int, head []byte) (bool, error) {
	if len(head) == 0 || head[0] == deny {
		return false, errors.New("not admitted")
	}
	return head[0] == bulk, nil
}

func (r *rig) Handle(req *Request) {
	if len(req.Frame()) == 0 {
		r.parked <- req
		return
	}
	switch req.Frame()[0] {
	case echo:
		req.Reply(replyOf(req.Frame()))
	case then:
		reply := replyOf(req.Frame())
		req.Proceed()
		req.Then(sequel(func() {
			r.parked <- req
			<-r.unstall
			req.Reply(reply)
		}))
	case stall:
		r.parked <- req
		<-r.unstall
	default:
		r.parked <- req
	}
}

type sequel func()

func (s sequel) Run() { s() }

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) wantLog(parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(r.logged(), part) {
			r.t.Errorf("the log lacks %q:\n%s", part, r.logged())
		}
	}
}

// settle returns once a lone processor has acted on all that reached it before.
func (r *rig) settle() {
	c := r.dial()
	defer c.Close()
	for range 8 {
		c.ping()
	}
}

// A gate is a listener by which a test holds a lone processor, so that several things reach it at once.
type gate chan struct{}

func (g gate) listener() Listener {
	return Listener{Name: "GATE", Screen: func(*Conn, int, []byte) error {
		g <- struct{}{}
		<-g
		return errors.New("it was only to hold the processor")
	}}
}

func (g gate) holdDuring(r *rig, meanwhile func()) {
	r.dialPlain("GATE").send("hold")
	await(r.t, g)
	defer close(g)
	meanwhile()
}

func (r *rig) wantNoneStarted() {
	r.t.Helper()
	r.settle()
	if len(r.parked) > 0 {
		r.t.Fatal("a request started out of turn")
	}
}

func await[T any](t testing.TB, ch <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-ch:
	case <-time.After(patience):
		t.Fatal("waited in vain")
	}
	return v
}

// until waits for a state of the reactor that no event announces.
func until(t testing.TB, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain")
		}
	}
}

func (l *lane) inUse() int { return int(l.used.Load()) }

func replyOf[T string | []byte](body T) *Reply {
	reply := NewReply()
	reply.Bytes = append(reply.Bytes, body...)
	return reply
}

func framed(bodies ...string) (stream []byte) {
	for _, body := range bodies {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(body))), body...)
	}
	return stream
}

// sized is a frame's body with contents that differ from place to place.
func sized(kind byte, size int) string {
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(i % 251)
	}
	body[0] = kind
	return string(body)
}

type client struct {
	*net.TCPConn
	t      testing.TB
	stream net.Conn // the socket, or TLS on it
}

func (c client) Read(b []byte) (int, error)  { return c.stream.Read(b) }
func (c client) Write(b []byte) (int, error) { return c.stream.Write(b) }

func (r *rig) dial() client {
	r.t.Helper()
	c := r.dialPlain("TEST")
	if r.acceptor("TEST").TLS != nil {
		session := tls.Client(c.TCPConn, clientTLS())
		if err := session.Handshake(); err != nil {
			r.t.Fatal(err)
		}
		c.stream = session
	}
	return c
}

func (r *rig) dialPlain(listener string) client {
	r.t.Helper()
	return r.dialFrom("127.0.0.1", listener)
}

func (r *rig) dialFrom(address, listener string) client {
	r.t.Helper()
	c, err := r.tryDial(address, listener)
	if err != nil {
		r.t.Fatal(err)
	}
	return c
}

func (r *rig) tryDial(address, listener string) (client, error) {
	conn, err := net.DialTCP("tcp", &net.TCPAddr{IP: net.ParseIP(address)}, net.TCPAddrFromAddrPort(r.Addr(listener)))
	if err != nil {
		return client{}, err
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	r.t.Cleanup(func() { conn.Close() })
	return client{conn, r.t, conn}, nil
}

func (c client) write(raw []byte) {
	c.t.Helper()
	if _, err := c.Write(raw); err != nil {
		c.t.Error(err)
	}
}

func (c client) send(bodies ...string) {
	c.t.Helper()
	c.write(framed(bodies...))
}

// awaitDelivery returns once all that was written is in the server's socket.
func (c client) awaitDelivery() {
	c.t.Helper()
	raw, err := c.SyscallConn()
	if err != nil {
		c.t.Fatal(err)
	}
	until(c.t, func() bool {
		var unacknowledged int
		failed := raw.Control(func(fd uintptr) { unacknowledged, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
		if failed != nil || err != nil {
			c.t.Fatal(failed, err)
		}
		return unacknowledged == 0
	})
}

func (c client) want(bodies ...string) {
	c.t.Helper()
	want := framed(bodies...)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || !bytes.Equal(got, want) {
		c.t.Fatalf("got %.60q, %v; want %.60q", got, err, want)
	}
}

func (c client) ping() {
	c.t.Helper()
	c.send("echo")
	c.want("echo")
}

// rest reads until the server closes the connection.
func (c client) rest() []byte {
	c.t.Helper()
	got, err := io.ReadAll(c)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatal("the connection stayed open")
	}
	return got
}

func (c client) wantClosed() {
	c.t.Helper()
	if got := c.rest(); len(got) > 0 {
		c.t.Fatalf("got %.60q before the connection closed", got)
	}
}

// source is a file that counts its pins.
type source struct {
	*os.File
	pins atomic.Int32
}

func newSource(t testing.TB, contents string) *source {
	f, err := os.Create(filepath.Join(t.TempDir(), "segment"))
	if err == nil {
		_, err = f.WriteString(contents)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return &source{File: f}
}

func (s *source) Unpin() {
	if s.pins.Add(-1) < 0 {
		panic("a range was released twice")
	}
}

func (s *source) unpinned() bool { return s.pins.Load() == 0 }

func (s *source) span(offset, length int) vfs.Range {
	s.pins.Add(1)
	return vfs.Range{Source: s, Offset: int64(offset), Length: length}
}

func fileReply(file vfs.Range) *Reply {
	reply := NewReply()
	reply.Splice(len(reply.Bytes), file)
	return reply
}
