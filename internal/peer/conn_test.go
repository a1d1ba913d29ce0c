package peer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func connect(t *testing.T, d Dialer, address string) *Conn {
	t.Helper()
	c, err := d.Dial(t.Context(), address)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// fills answers a Fetch with MaxBytes copies of the byte MinBytes.
func fills(req kmsg.Request) kmsg.Response {
	fetch := req.(*kmsg.FetchRequest)
	p := kmsg.NewFetchResponseTopicPartition()
	p.RecordBatches = bytes.Repeat([]byte{byte(fetch.MinBytes)}, int(fetch.MaxBytes))
	return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{p}}}}
}

func fetchOf(size int, fill byte) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.MaxBytes, req.MinBytes = int32(size), int32(fill)
	return req
}

func wantFilled(t *testing.T, resp kmsg.Response, size int, fill byte) {
	t.Helper()
	if got := resp.(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches; !bytes.Equal(got, bytes.Repeat([]byte{fill}, size)) {
		t.Errorf("got %d bytes, want %d of %d", len(got), size, fill)
	}
}

func TestHighestCommonVersion(t *testing.T) {
	c := connect(t, pipes(newNode(accepts)), "a")
	for _, req := range []kmsg.Request{kmsg.NewPtrProduceRequest(), kmsg.NewPtrMetadataRequest()} {
		if _, err := c.Do(t.Context(), req); !errors.Is(err, kerr.UnsupportedVersion) || !strings.Contains(err.Error(), nameOf(req)) {
			t.Errorf("%s: %v", nameOf(req), err)
		}
	}
	fetch := kmsg.NewPtrFetchRequest()
	for req, want := range map[kmsg.Request]int16{heartbeat(): 1, fetch: fetch.MaxVersion(), wire.WakeFetch.Request(wire.FetchSession{}): 0} {
		resp, err := c.Do(t.Context(), req)
		if check(t, err); resp.GetVersion() != want {
			t.Errorf("%s went in version %d, want %d", nameOf(req), resp.GetVersion(), want)
		}
	}
}

func TestRepliesOfEverySizeOverTCP(t *testing.T) {
	c := connect(t, Dialer{}, newNode(fills).listen(t))
	var reused kmsg.FetchResponse
	for i, size := range []int{0, 100, initialBytes, 3 << 20, 50, 4 << 20} {
		kept, err := c.Do(t.Context(), fetchOf(size, 0xff))
		check(t, err)
		check(t, c.DoInto(time.Time{}, fetchOf(size, byte(i)), &reused))
		wantFilled(t, &reused, size, byte(i))
		wantFilled(t, kept, size, 0xff)
	}
}

func TestLargeBufferIsKeptOnlyWhileNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := connect(t, pipes(newNode(fills)), "a")
		var resp kmsg.FetchResponse
		check(t, c.DoInto(time.Time{}, fetchOf(1<<20, 1), &resp))
		first := &c.in.bytes[0]
		poll := func(size int) {
			for range 4 {
				time.Sleep(largeLifetime / 3)
				check(t, c.DoInto(time.Time{}, fetchOf(size, 1), &resp))
			}
		}
		if poll(1 << 19); &c.in.bytes[0] != first {
			t.Error("a buffer in use was replaced")
		}
		if poll(10); cap(c.in.bytes) > modestBytes {
			t.Errorf("still holding %d bytes", cap(c.in.bytes))
		}
	})
}

// canned answers each write at once with reply, under the request's correlation ID.
type canned struct {
	net.Conn
	reply, unread []byte
	reads, writes int
}

func (c *canned) SetDeadline(time.Time) error { return nil }

func (c *canned) Write(request []byte) (int, error) {
	copy(c.reply[4:8], request[8:12])
	c.unread = c.reply
	c.writes++
	return len(request), nil
}

func (c *canned) Read(p []byte) (int, error) {
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	c.reads++
	return n, nil
}

func TestDoIntoIsOneWriteOneReadAndNoAllocation(t *testing.T) {
	c, req := connect(t, pipes(newNode(fills)), "a"), fetchOf(200_000, 1)
	var resp kmsg.FetchResponse
	check(t, c.DoInto(time.Time{}, req, &resp))
	socket := &canned{Conn: c.socket, reply: wire.AppendResponse(nil, wire.RequestHeader{Key: req.Key(), Version: req.Version}, &resp)}
	c.socket = socket
	out, body := make([]byte, 0, 1024), resp.AppendTo(nil)
	kmsgs := testing.AllocsPerRun(9, func() { req.AppendTo(out); check(t, resp.ReadFrom(body)) })
	ours := testing.AllocsPerRun(9, func() { check(t, c.DoInto(time.Time{}, req, &resp)) })
	if ours > kmsgs || socket.writes != 10 || socket.reads != 10 {
		t.Errorf("%v allocations a call against kmsg's %v; %d writes and %d reads in 10 calls", ours, kmsgs, socket.writes, socket.reads)
	}
}

func TestReplyPastTheLimitIsRefused(t *testing.T) {
	d := pipes(newNode(fills))
	d.MaxReplyBytes = 100_000
	c := connect(t, d, "a")
	err := c.DoInto(time.Time{}, fetchOf(100_000, 1), new(kmsg.FetchResponse))
	if err == nil || !strings.Contains(err.Error(), "the limit is 100000") || cap(c.in.bytes) > initialBytes || !c.closed.Load() {
		t.Errorf("error %v, buffer of %d bytes", err, cap(c.in.bytes))
	}
}

func TestDialNamesAStrangeAnswer(t *testing.T) {
	for answer, want := range map[string]string{
		"HTTP/1.1 400 Bad Request\r\n":                             `starts with "HTTP/1.1"`,
		"\x00\x00\x00\x00\x00\x00\x00\x01":                         "not Kafka's reply",
		"\x7f\xff\xff\xff\x00\x00\x00\x01":                         "2147483647 bytes; the limit is 65536",
		"\x00\x00\x00\x09\x00\x00\x00\x01\x00":                     "unexpected EOF",
		"\x00\x00\x00\x05\x00\x00\x00\x01\x00":                     "malformed",
		"\x00\x00\x00\x0a\x00\x00\x00\x01\x00\x23\x00\x00\x00\x00": "UNSUPPORTED_VERSION",
	} {
		near, far := net.Pipe()
		go func() {
			_, _, _ = readRequest(far)
			_, _ = io.WriteString(far, answer)
			far.Close()
		}()
		d := Dialer{Timeout: time.Minute, Connect: func(context.Context, string, string) (net.Conn, error) { return near, nil }}
		if _, err := d.Dial(t.Context(), "odd:1"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "odd:1") {
			t.Errorf("%q: %v", answer, err)
		}
	}
}

func TestEveryWaitCanEnd(t *testing.T) {
	for name, c := range map[string]struct {
		want error
		wait func(context.Context, *node, *Conn) error
	}{
		"context": {context.DeadlineExceeded, func(ctx context.Context, _ *node, c *Conn) error {
			ctx, cancel := context.WithTimeout(ctx, defaultDialTimeout)
			defer cancel()
			_, err := c.Do(ctx, heartbeat())
			return err
		}},
		"deadline": {os.ErrDeadlineExceeded, func(_ context.Context, _ *node, c *Conn) error {
			return c.DoInto(time.Now().Add(defaultDialTimeout), heartbeat(), heartbeat().ResponseKind())
		}},
		"Close": {io.ErrClosedPipe, func(_ context.Context, _ *node, c *Conn) error {
			time.AfterFunc(defaultDialTimeout, func() { c.Close() })
			return c.DoInto(time.Time{}, heartbeat(), heartbeat().ResponseKind())
		}},
		"dialling a frozen node": {context.DeadlineExceeded, func(ctx context.Context, n *node, c *Conn) error {
			c.Close()
			n.frozen.Store(true)
			_, err := pipes(n).Dial(ctx, "a")
			return err
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, start := newNode(hangs), time.Now()
			conn := connect(t, pipes(n), "a")
			if err := c.wait(t.Context(), n, conn); !errors.Is(err, c.want) || time.Since(start) != defaultDialTimeout || !conn.closed.Load() {
				t.Errorf("%s: %v after %v", name, err, time.Since(start))
			}
		})
	}
}

func TestRefused(t *testing.T) {
	// A port that is bound but not listening refuses, and nobody else can take it.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	check(t, err)
	defer syscall.Close(fd)
	check(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	check(t, err)
	address := (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.(*syscall.SockaddrInet4).Port}).String()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if !Refused(t.Context(), address) || Refused(ended, address) {
		t.Error("a refusal was missed, or seen without connecting")
	}
	check(t, syscall.Listen(fd, 1))
	if Refused(t.Context(), address) {
		t.Error("a port that listens but never accepts counts as refusing")
	}
}

// impatient gives up as soon as a reply begins to arrive.
type impatient struct {
	net.Conn
	giveUp func()
}

func (c impatient) Read(p []byte) (int, error) {
	defer c.giveUp()
	return c.Conn.Read(p)
}

func TestADialThatEndsWithItsLastReplyGivesNoClosedConnection(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	d := pipes(newNode(accepts))
	plain := d.Connect
	d.Connect = func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := plain(ctx, network, address)
		return impatient{socket, cancel}, err
	}
	if _, err := d.Dial(ctx, "a"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}
