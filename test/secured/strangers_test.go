package secured

import (
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestOnlyNodesActAsNodes(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Brokers: 2, Controllers: 1, Secured: true})
	admin := c.Client()
	createTopic(t, c, admin, topic)
	c.AwaitFullISRs(topic)
	roundTrip(t, admin)
	topics, err := kadm.NewClient(admin).ListTopics(patient(t), topic)
	check(t, err)
	partition := topics[topic].Partitions[0]

	registers := func(dialer peer.Dialer) error {
		req := kmsg.NewPtrBrokerRegistrationRequest()
		req.BrokerID, req.ClusterID, req.IncarnationID, req.LogDirs = 9, c.ClusterID, metadata.NewUUID(), [][16]byte{metadata.NewUUID()}
		req.Listeners = []kmsg.BrokerRegistrationRequestListener{{Name: c.BrokerListener(), Host: c.Host, Port: 1}}
		resp, err := ask(t, dialer, c.Node(101).Address, req)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(resp.(*kmsg.BrokerRegistrationResponse).ErrorCode)
	}
	follows := func(dialer peer.Dialer) error {
		req, wanted := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		req.ReplicaState.ID, wanted.PartitionMaxBytes = partition.Replicas[1], 1<<20
		req.Topics = []kmsg.FetchRequestTopic{{TopicID: topics[topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
		resp, err := ask(t, dialer, c.Node(partition.Leader).Address, req)
		if err != nil {
			return err
		}
		fetched := resp.(*kmsg.FetchResponse)
		if fetched.ErrorCode != 0 {
			return kerr.ErrorForCode(fetched.ErrorCode)
		}
		return kerr.ErrorForCode(fetched.Topics[0].Partitions[0].ErrorCode)
	}
	// A controller answers any greeting that reaches raft's transport with its own.
	speaksRaft := func(dialer peer.Dialer) error {
		socket, err := dialer.Stream(patient(t), c.Node(101).Address)
		if err != nil {
			return err
		}
		defer socket.Close()
		check(t, socket.SetDeadline(time.Now().Add(rig.Patience)))
		const marker, version = 0xCB, 1
		greeting, err := cbor.Marshal(map[int]any{1: c.ClusterID, 7: true})
		check(t, err)
		_, _ = socket.Write(append([]byte{marker, version, 0, byte(len(greeting))}, greeting...))
		answer := make([]byte, 1)
		if _, err = io.ReadFull(socket, answer); err == nil && answer[0] != marker {
			return errors.New("the answer is no greeting")
		}
		return err
	}
	if err := speaksRaft(c.Security.Dialer(devcluster.NodeUser)); err != nil {
		t.Errorf("a node cannot speak raft: %v", err)
	}

	wrong := `org.apache.kafka.common.security.plain.PlainLoginModule required username="node" password="guessed";`
	for who, dialer := range map[string]peer.Dialer{
		"plain text":       {},
		"no login":         dialerWith(t, c, devcluster.Alice, map[string]string{"security.protocol": config.SSL}),
		"a wrong password": dialerWith(t, c, devcluster.Alice, map[string]string{"sasl.jaas.config": wrong}),
	} {
		for act, try := range map[string]func(peer.Dialer) error{"register": registers, "follow": follows, "speak raft": speaksRaft} {
			err := try(dialer)
			code, answered := errors.AsType[*kerr.Error](err)
			if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || answered && code != kerr.SaslAuthenticationFailed {
				t.Errorf("a peer with %s tries to %s, and gets %v; want its connection ended", who, act, err)
			}
		}
	}

	// Alice may read the topic, which is not enough to move its high watermark.
	created, err := kadm.NewClient(admin).CreateACLs(patient(t), kadm.NewACLs().Allow("User:alice").AllowHosts().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	check(t, err)
	check(t, created[0].Err)
	alice := c.Security.Dialer(devcluster.Alice)
	if err := registers(alice); !errors.Is(err, kerr.ClusterAuthorizationFailed) {
		t.Errorf("a user who tries to register gets %v", err)
	}
	if err := follows(alice); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Errorf("a user who tries to follow gets %v", err)
	}
	if err := speaksRaft(alice); err == nil {
		t.Error("a user may speak raft")
	}
	c.AwaitLog(101, "lacks ClusterAction")
}
