package fuzz

import (
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
)

// session talks to one node, on a new connection whenever the last is closed or kept waiting.
type session struct {
	*generator
	t       *testing.T
	address string
	conn    *wiretest.Conn
	// security is nil on a cluster without any, where the caller does not count.
	security *devcluster.Security
	caller   string

	answered, closed, waiting int
}

func (s *session) connect() *wiretest.Conn {
	if s.conn == nil {
		var err error
		if s.conn, err = wiretest.Dial(s.address); err != nil {
			s.t.Fatal(err)
		}
		s.logIn()
	}
	return s.conn
}

func (s *session) hangUp() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

// ask is for a request that must be answered.
func (s *session) ask(req kmsg.Request) kmsg.Response {
	resp, err := s.connect().Do(req)
	if err != nil {
		s.t.Fatalf("%T: %v", req, err)
	}
	s.hear(reflect.ValueOf(resp), "")
	return resp
}

// learnTheCluster has the generator hear of topic IDs, the names of settings and the log directory.
func (s *session) learnTheCluster() {
	s.ask(&kmsg.MetadataRequest{Version: 12})
	s.ask(&kmsg.DescribeLogDirsRequest{Version: 4})
	s.ask(&kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	s.ask(&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorKey: "x", CoordinatorType: 1})
	s.ask(&kmsg.DescribeConfigsRequest{Version: 1, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}, {ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"},
	}})
}

func (s *session) replaceTopic() {
	s.ask(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 1000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 2, ReplicationFactor: 1}}})
	delete(s.heard, "TopicID")
	s.ask(&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("t")}}})
}

// family is APIs that work on the same state.
type family []kmsg.Key

var related = []family{
	{kmsg.Produce, kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.DeleteRecords, kmsg.OffsetForLeaderEpoch, kmsg.IncrementalAlterConfigs},
	{kmsg.Produce, kmsg.Fetch, kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.WriteTxnMarkers},
	{kmsg.JoinGroup, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.OffsetCommit, kmsg.LeaveGroup, kmsg.DescribeGroups},
	{kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe, kmsg.JoinGroup, kmsg.OffsetCommit, kmsg.OffsetFetch},
	access,
}

func (f family) of(kinds []func() kmsg.Request) (members []func() kmsg.Request) {
	for _, key := range f {
		if i := slices.IndexFunc(kinds, func(kind func() kmsg.Request) bool { return kind().Key() == key.Int16() }); i >= 0 {
			members = append(members, kinds[i])
		}
	}
	return members
}

// advertised makes a request of each API that the node lists, at any of its versions.
func (s *session) advertised() (kinds []func() kmsg.Request) {
	for _, api := range s.ask(&kmsg.ApiVersionsRequest{}).(*kmsg.ApiVersionsResponse).ApiKeys {
		kinds = append(kinds, func() kmsg.Request {
			req := kmsg.RequestForKey(api.ApiKey)
			req.SetVersion(max(api.MinVersion, api.MaxVersion-int16(s.IntN(2)*s.IntN(int(api.MaxVersion)+1))))
			return req
		})
	}
	return kinds
}

func (s *session) send(req kmsg.Request) {
	conn := s.connect()
	giveUp := time.AfterFunc(glance, func() { conn.Close() })
	err := conn.Send(req)
	var resp kmsg.Response
	if err == nil && wiretest.ExpectsReply(req) {
		resp, err = conn.Receive()
	}
	switch {
	case !giveUp.Stop():
		s.waiting++
		s.hangUp()
	case errors.Is(err, wiretest.ErrClosed):
		s.closed++
		s.hangUp()
	case err != nil:
		s.t.Fatalf("the reply to %T version %d is malformed: %v", req, req.GetVersion(), err)
	case resp != nil && !s.mayBeAnswered(req):
		s.t.Fatalf("%T version %d was answered before any login: %+v", req, req.GetVersion(), resp)
	default:
		s.answered++
		s.hear(reflect.ValueOf(resp), "")
	}
}

func (s *session) sendMangled(req kmsg.Request) {
	frame := s.mangle(new(kmsg.RequestFormatter).AppendRequest(nil, req, 0)[wire.SizeBytes:])
	size := int64(len(frame))
	if s.oneIn(10) {
		size = pick(s.generator, oddNumbers)
	}
	s.hangUp()
	conn := s.connect()
	_ = conn.SetDeadline(time.Now().Add(glance))
	_, _ = conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(size)), frame...)) // The node may refuse it halfway.
	_, _ = conn.Read(make([]byte, 1))
	s.hangUp()
}
