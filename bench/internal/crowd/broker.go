package crowd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/metadata"
)

// A real broker's pace, by default: while it serves, and while it joins or leaves.
const (
	heartbeatInterval = 500 * time.Millisecond
	eagerInterval     = 20 * time.Millisecond
)

// Broker is one node, through all its restarts.
type Broker struct {
	ID metadata.BrokerID

	crowd        *Crowd
	directory    metadata.UUID
	epoch        metadata.BrokerEpoch
	stoppedEpoch metadata.BrokerEpoch // of the last clean stop
	running      bool
	control      *peer.Quorum
	position     position
	stop         func()
	unfollow     func()

	unfenced, leaving, left atomic.Bool
	prompt                  chan struct{}
}

// Start registers a new incarnation, and waits until it has the metadata and is unfenced.
func (b *Broker) Start(ctx context.Context) error {
	port, err := net.Listen("tcp", net.JoinHostPort(b.crowd.Host, "0"))
	if err != nil {
		return err
	}
	life, end := context.WithCancel(b.crowd.life)
	var tasks sync.WaitGroup
	b.control, b.prompt, b.running = peer.Dialer{}.Quorum(b.crowd.Controllers), make(chan struct{}, 1), true
	b.unfenced.Store(false)
	b.leaving.Store(false)
	b.left.Store(false)
	b.follow()
	b.stop = func() {
		port.Close()
		end()
		b.control.Close()
		b.unfollow()
		tasks.Wait()
	}
	tasks.Go(func() { hangUpOnAll(port) })
	if err := b.register(ctx, port.Addr().(*net.TCPAddr).Port); err != nil {
		return fmt.Errorf("registering broker %d: %w", b.ID, err)
	}
	tasks.Go(func() { b.beat(life) })
	return b.crowd.await(ctx, fmt.Sprintf("broker %d to be unfenced", b.ID), b.unfenced.Load)
}

// Crash closes the broker's port and connections.
func (b *Broker) Crash() {
	b.stop()
	b.stop, b.running = func() {}, false
}

// ShutDown asks for a controlled shutdown, and stops when the controller lets it.
func (b *Broker) ShutDown(ctx context.Context) error {
	b.leaving.Store(true)
	b.prompt <- struct{}{}
	if err := b.crowd.await(ctx, fmt.Sprintf("broker %d to be let go", b.ID), b.left.Load); err != nil {
		return err
	}
	b.Crash()
	b.stoppedEpoch = b.epoch
	return nil
}

// hangUpOnAll answers a controller's probes.
func hangUpOnAll(port net.Listener) {
	for {
		conn, err := port.Accept()
		if err != nil {
			return
		}
		conn.Close()
	}
}

func (b *Broker) register(ctx context.Context, port int) error {
	req := kmsg.NewPtrBrokerRegistrationRequest()
	req.BrokerID, req.ClusterID, req.IncarnationID = int32(b.ID), b.crowd.ClusterID, metadata.NewUUID()
	req.LogDirs, req.PreviousBrokerEpoch = [][16]byte{b.directory}, int64(b.stoppedEpoch)
	req.Listeners = []kmsg.BrokerRegistrationRequestListener{{Name: "PLAINTEXT", Host: b.crowd.Host, Port: uint16(port)}}
	for name, levels := range metadata.SupportedFeatures() {
		req.Features = append(req.Features, kmsg.BrokerRegistrationRequestFeature{Name: name, MinSupportedVersion: levels.Min, MaxSupportedVersion: levels.Max})
	}
	resp, err := ask[*kmsg.BrokerRegistrationResponse](ctx, b.control, req)
	if err != nil {
		return err
	}
	b.epoch = metadata.BrokerEpoch(resp.BrokerEpoch)
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (b *Broker) beat(life context.Context) {
	for interval := eagerInterval; !b.left.Load() && pause.For(life, interval, b.prompt); {
		req := kmsg.NewPtrBrokerHeartbeatRequest()
		req.BrokerID, req.BrokerEpoch = int32(b.ID), int64(b.epoch)
		req.CurrentMetadataOffset, req.WantShutdown = b.position.next.Load(), b.leaving.Load()
		resp, err := ask[*kmsg.BrokerHeartbeatResponse](life, b.control, req)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if err != nil {
			if life.Err() == nil {
				b.crowd.end(fmt.Errorf("heartbeat of broker %d: %w", b.ID, err))
			}
			return
		}
		b.unfenced.Store(!resp.IsFenced)
		b.left.Store(resp.ShouldShutdown)
		if interval = heartbeatInterval; resp.IsFenced || req.WantShutdown {
			interval = eagerInterval
		}
	}
}

// follow reads the metadata log from its start.
func (b *Broker) follow() {
	ctx, cancel := context.WithCancel(b.crowd.life)
	var following sync.WaitGroup
	b.position.next.Store(0)
	following.Go(func() { b.crowd.follow(ctx, b.ID, b.directory, &b.position) })
	b.unfollow = func() { cancel(); following.Wait() }
}

func (b *Broker) forget() {
	b.unfollow()
	b.follow()
}

// position is an observer.Sink that keeps only its offset.
type position struct{ next atomic.Int64 }

func (p *position) Image() *metadata.Image { return metadata.Empty().Advance(p.next.Load()) }

func (p *position) Apply(offset int64, _ []byte) error {
	p.next.Store(offset + 1)
	return nil
}

func (p *position) Restore(snapshot io.Reader) error {
	offset, err := metadata.SnapshotOffset(snapshot)
	_, restErr := io.Copy(io.Discard, snapshot)
	if err = errors.Join(err, restErr); err == nil {
		p.next.Store(offset)
	}
	return err
}

func (p *position) Publish() {}

func ask[R kmsg.Response](ctx context.Context, quorum *peer.Quorum, req kmsg.Request) (R, error) {
	resp, err := quorum.Do(ctx, req)
	typed, _ := resp.(R)
	return typed, err
}
