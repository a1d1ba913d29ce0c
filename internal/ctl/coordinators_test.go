package ctl

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// besideAnAbsentBroker is a client of a mock of broker 1, whose Metadata leaves out the broker 2 that DescribeCluster has.
// A real broker is overdue for only so long, which a slow test would miss.
func besideAnAbsentBroker(t *testing.T, isFenced bool) admin {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	port := int32(listener.Addr().(*net.TCPAddr).Port)
	answers := func() []kmsg.Response {
		return []kmsg.Response{
			&kmsg.MetadataResponse{Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "127.0.0.1", Port: port}}},
			&kmsg.DescribeClusterResponse{Brokers: []kmsg.DescribeClusterResponseBroker{{NodeID: 1}, {NodeID: 2, IsFenced: isFenced}}},
			&kmsg.ListGroupsResponse{Groups: []kmsg.ListGroupsResponseGroup{{Group: "billing"}}},
			&kmsg.ListTransactionsResponse{TransactionStates: []kmsg.ListTransactionsResponseTransactionState{{TransactionalID: "writer"}}},
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answerFrom(conn, answers())
		}
	}()
	client, err := kgo.NewClient(kgo.SeedBrokers(listener.Addr().String()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return newAdmin(client)
}

// answerFrom gives each request the answer that has its key.
func answerFrom(conn net.Conn, answers []kmsg.Response) {
	defer conn.Close()
	versions := &kmsg.ApiVersionsResponse{}
	answers = append(answers, versions)
	for _, a := range answers {
		versions.ApiKeys = append(versions.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: a.Key(), MaxVersion: a.MaxVersion()})
	}
	for size := uint32(0); binary.Read(conn, binary.BigEndian, &size) == nil; {
		request := make([]byte, size)
		if _, err := io.ReadFull(conn, request); err != nil {
			return
		}
		answer := answers[slices.IndexFunc(answers, func(a kmsg.Response) bool { return a.Key() == int16(binary.BigEndian.Uint16(request)) })]
		answer.SetVersion(int16(binary.BigEndian.Uint16(request[2:])))
		reply := slices.Clone(request[4:8]) // The correlation ID.
		if answer.IsFlexible() && answer != versions {
			reply = append(reply, 0)
		}
		reply = answer.AppendTo(reply)
		if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(reply))), reply...)); err != nil {
			return
		}
	}
}

func TestAListWithoutAnOverdueBrokerSaysSo(t *testing.T) {
	t.Parallel()
	a := besideAnAbsentBroker(t, false)
	if groups, err := a.listGroups(t.Context(), nil, nil); len(groups) != 1 || !strings.HasPrefix(fmt.Sprint(err), "broker 2 did not list its groups") {
		t.Errorf("groups %v, %v", groups, err)
	}
	if ids, err := a.listTransactionalIDs(t.Context(), nil); len(ids) != 1 || !strings.HasPrefix(fmt.Sprint(err), "broker 2 did not list its transactions") {
		t.Errorf("transactions %v, %v", ids, err)
	}
	if ids, err := besideAnAbsentBroker(t, true).listTransactionalIDs(t.Context(), nil); len(ids) != 1 || err != nil {
		t.Errorf("beside a fenced broker, transactions %v, %v", ids, err)
	}
}
