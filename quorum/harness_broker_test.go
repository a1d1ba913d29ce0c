package quorum

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/observer"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/metadata"
)

// broker is as much of one as a controller can see: a port, a real observer, and
// heartbeats whenever the test sends them.
type broker struct {
	c                      *cluster
	id                     int32
	incarnation, directory metadata.UUID
	epoch                  int64
	port                   net.Listener
	control                *peer.Quorum
	stopObserving          func()

	loader *observer.Loader
	image  atomic.Pointer[metadata.Image]
	resets atomic.Int32
}

// newBroker is a process that has only just started.
func (c *cluster) newBroker(id int32, directory metadata.UUID) *broker {
	b := &broker{
		c: c, id: id, incarnation: metadata.NewUUID(), directory: directory,
		control: peer.Dialer{}.Quorum(c.layout.BootstrapControllers()), stopObserving: func() {},
	}
	b.loader = observer.NewLoader(func(*metadata.Image) bool { return true }, b)
	b.image.Store(metadata.Empty())
	c.t.Cleanup(b.kill)
	return b
}

// startBrokers returns unfenced brokers, indexed by their IDs from 1.
func (c *cluster) startBrokers(n int32) map[int32]*broker {
	brokers := map[int32]*broker{}
	for id := int32(1); id <= n; id++ {
		brokers[id] = c.newBroker(id, metadata.NewUUID())
		brokers[id].join()
	}
	return brokers
}

func (b *broker) Publish(img *metadata.Image, d metadata.Delta) {
	if d.Reset {
		b.resets.Add(1)
	}
	b.image.Store(img)
}

func (b *broker) join() {
	b.c.t.Helper()
	b.listen()
	check(b.c.t, b.register())
	b.observe()
	b.c.await("the broker to be unfenced", func() bool { return !b.heartbeat(false).IsFenced })
}

func (b *broker) listen() {
	var err error
	b.port, err = net.Listen("tcp", b.c.nodes[b.id].Address)
	check(b.c.t, err)
}

// register claims no clean shutdown.
func (b *broker) register() error {
	b.c.t.Helper()
	address, err := net.ResolveTCPAddr("tcp", b.c.nodes[b.id].Address)
	check(b.c.t, err)
	req := kmsg.NewPtrBrokerRegistrationRequest()
	req.BrokerID, req.ClusterID, req.IncarnationID, req.LogDirs = b.id, clusterID, b.incarnation, [][16]byte{b.directory}
	req.Listeners = []kmsg.BrokerRegistrationRequestListener{{Name: "PLAINTEXT", Host: address.IP.String(), Port: uint16(address.Port)}}
	for name, levels := range metadata.SupportedFeatures() {
		req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{Name: name, MinSupportedVersion: levels.Min, MaxSupportedVersion: levels.Max})
	}
	resp := send[*kmsg.BrokerRegistrationResponse](b.c, b.control, req)
	b.epoch = resp.BrokerEpoch
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (b *broker) heartbeat(wantShutdown bool) *kmsg.BrokerHeartbeatResponse {
	b.c.t.Helper()
	return send[*kmsg.BrokerHeartbeatResponse](b.c, b.control, &kmsg.BrokerHeartbeatRequest{
		BrokerID: b.id, BrokerEpoch: b.epoch, CurrentMetadataOffset: b.image.Load().Offset(), WantShutdown: wantShutdown,
	})
}

func (b *broker) follow(ctx context.Context, cluster string) error {
	quorum := peer.Dialer{}.Quorum(b.c.layout.BootstrapControllers())
	quorum.Hold = 200 * time.Millisecond
	defer quorum.Close()
	return observer.Run(ctx, observer.Options{
		Quorum: quorum, Loader: b.loader, ClusterID: cluster,
		BrokerID: metadata.BrokerID(b.id), DirectoryID: b.directory, Logger: b.c.logger(b.id),
	})
}

func (b *broker) observe() {
	ctx, cancel := context.WithCancel(b.c.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := b.follow(ctx, clusterID); err != nil {
			b.c.t.Errorf("broker %d: %v", b.id, err)
		}
	})
	b.stopObserving = func() { cancel(); running.Wait() }
}

func (b *broker) awaitTopic(name string) {
	b.c.t.Helper()
	b.c.await("the broker to publish "+name, func() bool { return b.image.Load().Topic(name) != nil })
}

// kill closes the connection before the port, which is the harder order.
func (b *broker) kill() {
	b.control.Close()
	b.stopObserving()
	if b.port != nil {
		b.port.Close()
	}
}

func (b *broker) fenced() bool { return b.c.image().Broker(metadata.BrokerID(b.id)).Fenced }
