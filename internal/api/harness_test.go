package api

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience  = time.Minute // only turns a hang into a failure
	clusterID = "q1Sh-9_ISia_zwGINzRvyQ"
	nodeID    = 7
)

type rig struct {
	*Server
	t       testing.TB
	address string

	mu     sync.Mutex
	logged bytes.Buffer
}

func start(t testing.TB, role config.Role, routes ...Route) *rig {
	listener, voter := "PLAINTEXT", "101"
	if role == config.RoleController {
		listener, voter = "CONTROLLER", "7"
	}
	cfg, err := config.Parse(map[string]string{
		"process.roles": string(role), "node.id": "7", "log.dirs": t.TempDir(),
		"controller.quorum.voters": voter + "@127.0.0.1:9093", "controller.listener.names": "CONTROLLER",
		"listeners": listener + "://127.0.0.1:0",
	}, role)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t}
	r.Server, err = Listen(cfg, hclog.New(&hclog.LoggerOptions{Output: &r.logged, Mutex: &r.mu}), Options{
		ClusterID: clusterID,
		Features: func() Features {
			return Features{
				Supported: map[string][2]int16{"metadata.version": {7, 30}, "kraft.version": {0, 1}},
				Finalized: map[string]int16{"metadata.version": 30, "kraft.version": 0},
				Epoch:     42,
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	r.Serve(routes...)
	t.Cleanup(r.Close)
	r.address = r.Addr(listener).String()
	return r
}

func (r *rig) wantLog(part string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !strings.Contains(r.logged.String(), part) {
		r.t.Errorf("the log lacks %q:\n%s", part, &r.logged)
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

// client numbers its requests, and checks the number on each reply.
type client struct {
	*net.TCPConn
	t    testing.TB
	sent map[kmsg.Request]int32
}

func (r *rig) dial() *client {
	conn, err := net.Dial("tcp", r.address)
	if err != nil {
		r.t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	r.t.Cleanup(func() { conn.Close() })
	return &client{conn.(*net.TCPConn), r.t, map[kmsg.Request]int32{}}
}

func at[R kmsg.Request](version int16, req R) R {
	req.SetVersion(version)
	return req
}

func encode(req kmsg.Request, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, req, correlationID)
}

func framed(frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

func (c *client) send(requests ...kmsg.Request) {
	c.t.Helper()
	var stream []byte
	for _, req := range requests {
		c.sent[req] = int32(100 + len(c.sent))
		stream = append(stream, encode(req, c.sent[req])...)
	}
	if _, err := c.Write(stream); err != nil {
		c.t.Fatal(err)
	}
}

func (c *client) receive(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		c.t.Fatal(err)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(c, frame); err != nil {
		c.t.Fatal(err)
	}
	resp := req.ResponseKind()
	id, body, err := wire.ParseResponseHeader(frame, req.Key(), req.GetVersion())
	if err = errors.Join(err, resp.ReadFrom(body)); err != nil || id != c.sent[req] {
		c.t.Fatalf("got reply %d, %v; want reply %d", id, err, c.sent[req])
	}
	return resp
}

func (c *client) do(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.send(req)
	return c.receive(req)
}

func (c *client) wantClosed() {
	c.t.Helper()
	if got, err := io.ReadAll(c); len(got) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %.60q, %v; want a closed connection", got, err)
	}
}

func versionsRequest(version int16) *kmsg.ApiVersionsRequest {
	req := at(version, kmsg.NewPtrApiVersionsRequest())
	req.ClientSoftwareName, req.ClientSoftwareVersion = "test-client", "1.0"
	return req
}

// metadataRoute answers with the caller's identity in place of a cluster ID.
func metadataRoute() Route {
	return Quick(0, 13, func(c *Call, _ *kmsg.MetadataRequest) (kmsg.Response, error) {
		resp := kmsg.NewPtrMetadataResponse()
		resp.ClusterID = new(identity(c))
		return resp, nil
	}).Needs(Open)
}

func identity(c *Call) string {
	return strings.Join([]string{c.ClientID, c.Principal, c.Listener, c.Remote.Addr().String()}, " ")
}
