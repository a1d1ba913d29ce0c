package transport

import (
	"net"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// roll is an Owner that only knows its members.
type roll struct {
	Owner
	members      []Member
	disconnected chan int32
}

func (r *roll) Status() Status        { return Status{LastIndex: 9, Leader: NoLeader} }
func (r *roll) Members() []Member     { return r.members }
func (r *roll) Founders() string      { return "1,2,3" }
func (r *roll) Met(Member, bool)      {}
func (r *roll) Disconnected(id int32) { r.disconnected <- id }

func startVoters(t *testing.T) (transports [3]*Transport, rolls [3]*roll) {
	var members []Member
	var ports [3]net.Listener
	for i := range ports {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		m := founder(int32(i + 1))
		m.Address, m.Voter = port.Addr().String(), true
		ports[i], members = port, append(members, m)
	}
	for i, port := range ports {
		rolls[i] = &roll{members: members, disconnected: make(chan int32, 8)}
		log := hclog.NewNullLogger()
		tr := New(Options{ClusterID: "c", Self: members[i], Owner: rolls[i], Lineage: &lineageInMemory{}, Logger: log, RaftLogger: log})
		tr.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(&raft.AppendEntriesResponse{}, nil) })
		transports[i] = tr
		t.Cleanup(func() { port.Close(); tr.Close() })
		go func() {
			for conn, err := port.Accept(); err == nil; conn, err = port.Accept() {
				tr.Receive(conn)
			}
		}()
	}
	return transports, rolls
}

func TestConnectionsToAFormerMemberAreDropped(t *testing.T) {
	transports, rolls := startVoters(t)
	if err := beat(transports[0], "2"); err != nil {
		t.Fatal(err)
	}
	rolls[0].members = []Member{rolls[0].members[0], rolls[0].members[2]}
	if err := beat(transports[0], "3"); err != nil {
		t.Fatal(err)
	}
	// Only an empty pool makes raft dial.
	if err := beat(transports[0], "2"); err == nil || !strings.Contains(err.Error(), "not a member") {
		t.Fatalf("a request to the former member gave %v", err)
	}
	<-rolls[1].disconnected
	transports[0].streams.dropDeparted()
	if kept := len(transports[0].streams.lent); kept != 1 {
		t.Fatalf("%d connections are kept, want the one to the remaining member", kept)
	}
}
