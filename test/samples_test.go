package test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// sampleSettings are what all three of Kafka's sample files set, besides log.dirs.
func sampleSettings(controller string, own ...string) []string {
	return append(own,
		"controller.quorum.bootstrap.servers="+controller, "controller.listener.names=CONTROLLER",
		"num.network.threads=3", "num.io.threads=8", "num.partitions=1", "num.recovery.threads.per.data.dir=2",
		"socket.send.buffer.bytes=102400", "socket.receive.buffer.bytes=102400", "socket.request.max.bytes=104857600",
		"offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1",
		"share.coordinator.state.topic.replication.factor=1", "share.coordinator.state.topic.min.isr=1",
		"log.retention.hours=168", "log.segment.bytes=1073741824", "log.retention.check.interval.ms=300000")
}

// sampleWithBroker is a sample file that has the broker's role.
func sampleWithBroker(controller, roles, id, listeners string) []string {
	return sampleSettings(controller, "process.roles="+roles, "node.id="+id, "listeners="+listeners, "advertised.listeners="+listeners,
		"inter.broker.listener.name=PLAINTEXT",
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL")
}

// runSamples starts the controller first, since a broker without one may rightly warn.
func (s *scenario) runSamples() {
	s.t.Helper()
	s.Start(101)
	s.AwaitLog(101, "ready")
	s.Start(1)
	s.AwaitBrokers(1)
	writeOneRecord(s.t, s.Client(kgo.AllowAutoTopicCreation(), kgo.RecordDeliveryTimeout(rig.Patience)))
	s.operate(0, "cluster health", "Controllers  1 of 1 up, 1 leads", "Brokers      1 of 1 up")
	for _, id := range s.everyNode() {
		s.wantNotLogged(id, "[WARN]")
		s.wantNotLogged(id, "[ERROR]")
	}
}

func TestSettingsOfKafkasCombinedSampleWork(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, oneOfEach)}
	broker, controller := s.Node(1).Address, s.Node(101).Address
	s.refit([]int32{1, 101}, sampleWithBroker(controller, "broker,controller", "1", "PLAINTEXT://"+broker+",CONTROLLER://"+controller), "--standalone")
	s.runSamples()
	s.operate(0, "node list", "1     broker,controller*")

	// Each role restarts while the other holds its lock, and the lone broker does not wait for its controller.
	s.Stop(101)
	s.Start(101)
	s.Stop(1)
	s.StartWith(1, "kontiki.shutdown.timeout.ms=3600000")
	s.AwaitBrokers(1)
	s.Stop(101, 1)
}

func TestSettingsOfKafkasSeparateSamplesWork(t *testing.T) {
	t.Parallel()
	s := &scenario{t: t, Cluster: rig.New(t, oneOfEach)}
	broker, controller := s.Node(1).Address, s.Node(101).Address
	s.refit([]int32{101}, sampleSettings(controller, "process.roles=controller", "node.id=1",
		"listeners=CONTROLLER://"+controller, "advertised.listeners=CONTROLLER://"+controller), "--standalone")
	s.refit([]int32{1}, sampleWithBroker(controller, "broker", "2", "PLAINTEXT://"+broker))
	s.runSamples()
}
