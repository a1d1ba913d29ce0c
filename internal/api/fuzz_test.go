package api

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func refusing[R kmsg.Request](maxVersion int16) Route {
	return Quick(0, maxVersion, func(*Call, R) (kmsg.Response, error) { return nil, kerr.RequestTimedOut }).Needs(Open)
}

// FuzzFrame checks that any frame gets one whole reply with its own correlation
// ID, or a closed connection, and that other connections go on.
// Coverage varies with scheduling, so fuzz with -fuzzminimizetime 1x.
func FuzzFrame(f *testing.F) {
	r := start(f, config.RoleController, Envelope(func() error { return nil }).Needs(Open),
		refusing[*kmsg.ProduceRequest](13), refusing[*kmsg.FetchRequest](18), refusing[*kmsg.ListOffsetsRequest](11),
		refusing[*kmsg.MetadataRequest](13), refusing[*kmsg.OffsetForLeaderEpochRequest](4), refusing[*kmsg.InitProducerIDRequest](5),
		refusing[*kmsg.CreateTopicsRequest](7), refusing[*kmsg.DeleteTopicsRequest](6), refusing[*kmsg.CreatePartitionsRequest](3),
		refusing[*kmsg.DescribeTopicPartitionsRequest](0), refusing[*kmsg.DescribeConfigsRequest](4), refusing[*kmsg.ElectLeadersRequest](2),
		refusing[*kmsg.DescribeClusterRequest](2), refusing[*kmsg.DescribeQuorumRequest](2), refusing[*kmsg.BrokerRegistrationRequest](4),
		refusing[*kmsg.BrokerHeartbeatRequest](2), refusing[*kmsg.AlterPartitionRequest](3), refusing[*kmsg.AllocateProducerIDsRequest](0))
	for key := range refusals {
		for _, version := range []int16{0, key.Request().MaxVersion()} {
			frame := encode(fullRequest(key, version), 1)[wire.SizeBytes:]
			f.Add(frame)
			f.Add(append(frame, make([]byte, 500)...)) // Long enough to be measured.
			f.Add(encode(&kmsg.EnvelopeRequest{RequestData: frame, RequestPrincipal: []byte(anonymous)}, 2)[wire.SizeBytes:])
		}
	}
	f.Add(encode(versionsRequest(5), 1)[wire.SizeBytes:])
	bystander := r.dial()
	f.Fuzz(func(t *testing.T, frame []byte) {
		conn, err := net.Dial("tcp", r.address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, _ = conn.Write(framed(frame)) // The server may refuse it halfway.
		_ = conn.(*net.TCPConn).CloseWrite()
		reply, err := io.ReadAll(conn)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the connection stayed open")
		}
		if len(reply) > 0 && (int(binary.BigEndian.Uint32(reply)) != len(reply)-4 || !bytes.Equal(reply[4:8], frame[4:8])) {
			t.Fatalf("got %x", reply)
		}
		bystander.t = t
		clear(bystander.sent)
		_ = bystander.SetDeadline(time.Now().Add(patience))
		bystander.do(versionsRequest(0))
	})
}
