package server_test

import (
	"errors"
	"math"
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/kontikitest"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestSilentBrokerIsKeptFromClientsBeforeItIsFenced(t *testing.T) {
	t.Parallel()
	cluster := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{"broker.session.timeout.ms": "8000"}})
	broker, controller := dial(t, cluster.BootstrapServers()[0]), dial(t, cluster.BootstrapControllers()[0])
	listed := func() *kmsg.MetadataResponse {
		return broker.do(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse)
	}

	// Broker 2 has a port, and sends a heartbeat only when told to.
	port, err := net.Listen("tcp", "127.0.0.1:0")
	want(t, "listening", err, nil)
	defer port.Close()
	registration := &kmsg.BrokerRegistrationRequest{
		Version: 4, BrokerID: 2, ClusterID: *listed().ClusterID, IncarnationID: metadata.NewUUID(), LogDirs: [][16]byte{metadata.NewUUID()},
		Listeners: []kmsg.BrokerRegistrationRequestListener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: uint16(port.Addr().(*net.TCPAddr).Port)}},
	}
	for name, levels := range metadata.SupportedFeatures() {
		registration.Features = append(registration.Features,
			kmsg.BrokerRegistrationRequestFeature{Name: name, MinSupportedVersion: levels.Min, MaxSupportedVersion: levels.Max})
	}
	registered := controller.do(registration).(*kmsg.BrokerRegistrationResponse)
	want(t, "registering", registered.ErrorCode, 0)
	isListedOnAHeartbeat := func() bool {
		controller.do(&kmsg.BrokerHeartbeatRequest{BrokerID: 2, BrokerEpoch: registered.BrokerEpoch, CurrentMetadataOffset: math.MaxInt64})
		return len(listed().Brokers) == 2
	}

	eventually(t, "broker 2 is listed", isListedOnAHeartbeat)
	creation := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: "t", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{2}}},
	}}}
	want(t, "creating a topic", broker.do(creation).(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode, 0)

	var without *kmsg.MetadataResponse
	eventually(t, "broker 2 is left out", func() bool {
		without = listed()
		return len(without.Brokers) == 1 && len(without.Topics) == 1
	})
	if err := kerr.ErrorForCode(without.Topics[0].Partitions[0].ErrorCode); !errors.Is(err, kerr.LeaderNotAvailable) {
		t.Errorf("its partition has the error %v", err)
	}
	// `kctl partition revive` takes a partition that is described without a leader for one that is offline.
	described := broker.do(kmsg.NewPtrDescribeTopicPartitionsRequest()).(*kmsg.DescribeTopicPartitionsResponse)
	want(t, "the leader that operators see", described.Topics[0].Partitions[0].LeaderID, 2)
	want(t, "unfenced brokers", len(broker.do(kmsg.NewPtrDescribeClusterRequest()).(*kmsg.DescribeClusterResponse).Brokers), 2)
	eventually(t, "broker 2 is listed again", isListedOnAHeartbeat)
}
