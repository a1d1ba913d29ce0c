package test

import (
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// floodVersion is the last version of Produce whose reply has the short header.
const floodVersion = 8

// finishWrite sends the rest of a Produce request, and returns the offset that it is given.
func finishWrite(conn net.Conn, rest []byte) (int64, error) {
	if _, err := conn.Write(rest); err != nil {
		return 0, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return 0, err
	}
	reply, resp := make([]byte, size), kmsg.ProduceResponse{Version: floodVersion}
	if _, err := io.ReadFull(conn, reply); err != nil {
		return 0, err
	}
	if err := resp.ReadFrom(reply[4:]); err != nil {
		return 0, err
	}
	answer := resp.Topics[0].Partitions[0]
	return answer.BaseOffset, kerr.ErrorForCode(answer.ErrorCode)
}

// Every write has begun before any ends, so a broker that took them all in would pass its cap and crash.
func TestABrokerThatIsOfferedMoreThanItsMemoryServesAllInTurn(t *testing.T) {
	t.Parallel()
	const writes, writeBytes, begunBytes, memoryCap = 256, 1_000_000, 8 << 10, 192 << 20
	s := newScenario(t, 3, rig.Options{Controllers: 1, Properties: map[string]string{
		"queued.max.request.bytes": "16777216", "socket.request.max.bytes": "16777216",
	}})
	s.createTopic("flood", 1)
	s.AwaitFullISRs("flood")
	s.CapMemory(memoryCap, 1)
	records := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, writeBytes)})
	frame := kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ProduceRequest{
		Version: floodVersion, Acks: -1, TimeoutMillis: int32(rig.Patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: "flood", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}},
	}, 0)
	conns := make([]net.Conn, writes)
	for i := range conns {
		conn, err := net.Dial("tcp", s.Node(1).Address)
		s.must(err)
		defer conn.Close()
		s.must(conn.SetDeadline(time.Now().Add(rig.Patience)))
		conns[i] = conn
	}
	for _, conn := range conns {
		_, err := conn.Write(frame[:begunBytes])
		s.must(err)
	}
	var flood errgroup.Group
	offsets := make([]int64, writes)
	for i, conn := range conns {
		flood.Go(func() (err error) {
			offsets[i], err = finishWrite(conn, frame[begunBytes:])
			return err
		})
	}
	s.must(flood.Wait())

	slices.Sort(offsets)
	if len(slices.Compact(offsets)) != writes || offsets[writes-1] != writes-1 {
		t.Errorf("the writes were given the offsets %v", offsets)
	}
	s.awaitProgress()
	s.verify()
	s.must(s.checkPartitions(s.BrokerIDs(), func(p partitionView) bool { return p.LeaderEpoch == 0 }))
}
