package peer

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// handler answers a request. With nil the node hangs up; with silence it never answers.
type handler func(kmsg.Request) kmsg.Response

var silence kmsg.Response = new(kmsg.HeartbeatResponse)

// node is a scripted server.
type node struct {
	down, frozen atomic.Bool
	stranger     atomic.Bool // it serves no API
	dials, calls atomic.Int32

	mu      sync.Mutex
	handle  handler
	sockets []net.Conn
}

func newNode(h handler) *node { return &node{handle: h} }

func (n *node) become(h handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handle = h
}

func (n *node) hangUp() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, socket := range n.sockets {
		socket.Close()
	}
}

var served = []kmsg.ApiVersionsResponseApiKey{
	{ApiKey: int16(kmsg.Fetch), MinVersion: 4, MaxVersion: 99},
	{ApiKey: int16(kmsg.BrokerHeartbeat), MaxVersion: 1},
	{ApiKey: int16(kmsg.Envelope)},
	{ApiKey: int16(kmsg.SASLHandshake), MaxVersion: 1},
	{ApiKey: int16(kmsg.SASLAuthenticate), MaxVersion: 1},
	{ApiKey: int16(kmsg.DescribeQuorum)},
	{ApiKey: int16(kmsg.Produce), MinVersion: 98, MaxVersion: 99},
}

func readRequest(socket net.Conn) (wire.RequestHeader, kmsg.Request, error) {
	var size uint32
	if err := binary.Read(socket, binary.BigEndian, &size); err != nil {
		return wire.RequestHeader{}, nil, err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(socket, frame); err != nil {
		return wire.RequestHeader{}, nil, err
	}
	h, body, err := wire.ParseRequestHeader(frame)
	if err != nil {
		return h, nil, err
	}
	req := kmsg.RequestForKey(h.Key)
	if h.Key == wire.KeyWakeFetch {
		req = wire.WakeFetch.Request(wire.FetchSession{})
	}
	req.SetVersion(h.Version)
	return h, req, req.ReadFrom(body)
}

func (n *node) serve(socket net.Conn) {
	defer socket.Close()
	n.mu.Lock()
	n.sockets = append(n.sockets, socket)
	n.mu.Unlock()
	for {
		h, req, err := readRequest(socket)
		if err != nil {
			return
		}
		resp := n.answer(req)
		if resp == nil {
			return
		}
		if resp != silence {
			resp.SetVersion(h.Version)
			_, _ = socket.Write(wire.AppendResponse(nil, h, resp))
		}
	}
}

func (n *node) answer(req kmsg.Request) kmsg.Response {
	if n.frozen.Load() {
		return silence
	}
	if req.Key() == int16(kmsg.ApiVersions) {
		if n.stranger.Load() {
			return new(kmsg.ApiVersionsResponse)
		}
		return &kmsg.ApiVersionsResponse{ApiKeys: served}
	}
	n.calls.Add(1)
	n.mu.Lock()
	handle := n.handle
	n.mu.Unlock()
	return handle(req)
}

// pipes reaches the nodes in memory, at the addresses a, b, c and so on.
func pipes(nodes ...*node) Dialer {
	return Dialer{Connect: func(_ context.Context, _, address string) (net.Conn, error) {
		n := nodes[address[0]-'a']
		if n.dials.Add(1); n.down.Load() {
			return nil, syscall.ECONNREFUSED
		}
		near, far := net.Pipe()
		go n.serve(far)
		return near, nil
	}}
}

// listen serves n on a loopback port.
func (n *node) listen(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			n.dials.Add(1)
			go n.serve(socket)
		}
	}()
	return listener.Addr().String()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func heartbeat() kmsg.Request { return kmsg.NewPtrBrokerHeartbeatRequest() }

func accepts(req kmsg.Request) kmsg.Response { return req.ResponseKind() }
func crashes(kmsg.Request) kmsg.Response     { return nil }
func hangs(kmsg.Request) kmsg.Response       { return silence }

func refuses(kind *kerr.Error) handler {
	return func(req kmsg.Request) kmsg.Response {
		switch req := req.(type) {
		case *kmsg.EnvelopeRequest:
			return &kmsg.EnvelopeResponse{ErrorCode: kind.Code}
		case *wire.OwnRequest[wire.FetchSession, struct{}]:
			return req.Reply(struct{}{}, wire.Errorf(kind, "session %d", req.Body.ID))
		case *kmsg.DescribeQuorumRequest:
			partitions := []kmsg.DescribeQuorumResponseTopicPartition{{ErrorCode: kerr.NotLeaderForPartition.Code}}
			return &kmsg.DescribeQuorumResponse{Topics: []kmsg.DescribeQuorumResponseTopic{{Partitions: partitions}}}
		}
		return &kmsg.BrokerHeartbeatResponse{ErrorCode: kind.Code}
	}
}

var follows = refuses(kerr.NotController)
