//go:build sim

package sim

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/server"
)

const dataDir = "/simulated"

// A broker is a host, its disk, and the process that runs there now, if any.
type broker struct {
	*host
	config *config.Config
	disk   *faultfs.FS
	diskID metadata.UUID
	life   *life
}

// A life is one process of a broker.
type life struct {
	*process
	// server is set once the logs have been recovered.
	server   *server.Simulated
	stopping bool
	// waiting counts the calls that wait for the disk, perhaps with locks held.
	waiting int
	// doom, if set, strikes in place of the call that takes fuse to 0, among those that change the disk.
	doom func()
	fuse int

	copies []*replicaCopy
	// listed is the image in which copies were last listed.
	listed *metadata.Image
}

func (w *world) startBrokers() {
	for _, load := range w.workloads {
		load.settings(w.plan.file)
	}
	for id := int32(1); int(id) <= w.plan.brokers; id++ {
		b := &broker{host: w.addHost(id, fmt.Sprint("b", id))}
		b.config = w.configure(b.host, config.RoleBroker, map[string]string{"process.roles": "broker", "listeners": brokerListener + "://" + b.address})
		b.replaceDisk()
		w.brokers = append(w.brokers, b)
		w.start(b)
	}
}

func (b *broker) replaceDisk() { b.disk, b.diskID = faultfs.InMemory(dataDir), metadata.NewUUID() }

// start does nothing if the broker runs.
func (w *world) start(b *broker) {
	if b.life != nil {
		return
	}
	w.note("%s starts", b.name)
	l := &life{process: &process{host: b.host, port: &port{listener: brokerListener}}}
	b.life, b.process, b.off = l, l.process, false
	w.mend()
	b.disk.Intercept(func(op faultfs.Op, _ string) error {
		if op == faultfs.Allocate {
			return errors.ErrUnsupported // Or every disk would hold megabytes of ballast.
		}
		w.beforeDiskCall(l, op)
		return nil
	})
	options := server.Options{
		Config: b.config, Logger: w.logger(l.process), FS: b.disk,
		Connect: func(ctx context.Context, _, address string) (net.Conn, error) { return w.dial(ctx, l.process, address) },
	}
	dirs := &datadir.Set{ClusterID: clusterID, Dirs: []datadir.Dir{{Path: dataDir, ID: b.diskID}}}
	killed := make(chan struct{})
	l.bury = func() { close(killed) }
	w.tasks.Go(func() {
		s, err := server.Simulate(options, dirs, l.port)
		if err != nil {
			w.fail("%s cannot start: %v", b.name, err)
			return
		}
		l.server = &s
		select {
		case <-killed:
			atOnce, cancel := context.WithCancel(context.Background())
			cancel()
			_ = s.Shutdown(atOnce) // Nothing that it does now is seen.
		case <-s.Done():
			w.exited(b, l, s.Err())
		}
	})
}

func (w *world) beforeDiskCall(l *life, op faultfs.Op) {
	changes := op == faultfs.Write || op == faultfs.Sync || op == faultfs.Truncate || op == faultfs.Rename || op == faultfs.Remove || op == faultfs.Mkdir
	if !changes || l.dead || w.calm {
		return
	}
	if l.fuse--; l.doom != nil && l.fuse <= 0 {
		w.count("crash at a call to the disk")
		l.doom()
	} else if w.mishap(w.plan.slowWrites) {
		l.waiting++
		w.sleep(w.awhile(200 * time.Millisecond))
		l.waiting--
	}
}

// exited restarts a broker that has stopped, as a supervisor would.
func (w *world) exited(b *broker, l *life, err error) {
	switch {
	case l.dead:
		return
	case err == nil:
		w.count("clean stop")
	case strings.Contains(err.Error(), "another process has registered"): // The last request of an earlier one came late.
		w.count("broker superseded")
	default:
		w.fail("%s stopped: %v", b.name, err)
	}
	w.note("%s has stopped: %v", b.name, err)
	w.kill(l.process, false)
	b.life = nil
	w.restartLater(b)
}

func (w *world) restartLater(b *broker) {
	w.after(w.awhile(2500*time.Millisecond), func() { w.start(b) })
}

// stop is SIGTERM.
func (w *world) stop(b *broker) {
	l := b.life
	if l == nil || l.server == nil || l.stopping {
		return
	}
	w.note("FAULT %s is asked to stop", b.name)
	l.stopping = true
	ctx, cancel := context.WithTimeout(w.ctx, 3*time.Second)
	w.tasks.Go(func() {
		defer cancel()
		_ = l.server.Shutdown(ctx) // exited reports it.
	})
}

// A loss is what a crash takes.
type loss string

const (
	ofProcess loss = "kill -9"
	ofPower   loss = "power cut"
	ofDisk    loss = "disk lost"
)

// crash takes no more than the cluster promises to survive: the disk, or what is
// unsynced on it, only of one broker at a time, and only if two hold every committed record.
func (w *world) crash(b *broker, lost loss) {
	if lost == ofDisk || lost == ofPower && !w.plan.flushes {
		if w.plan.minISR < 2 || w.owing != nil && w.owing != b {
			lost = ofProcess
		} else {
			w.owing = b
		}
	}
	w.note("FAULT %s: %s", b.name, lost)
	w.count(string(lost))
	if b.life != nil {
		w.kill(b.process, lost != ofProcess)
		b.life = nil
		w.restartLater(b)
	}
	switch b.off = b.off || lost != ofProcess; lost {
	case ofProcess:
		b.disk = b.disk.Clone()
	case ofPower:
		b.disk = b.disk.Crash(oneOf(w, w.rand, nil))
	case ofDisk:
		b.replaceDisk()
	}
}

// registered reports whether the committed image speaks of the process that runs.
func (w *world) registered(b *broker) bool {
	known := w.image.Broker(metadata.BrokerID(b.id))
	return known != nil && b.life != nil && b.life.server != nil && known.Incarnation == b.life.server.Incarnation()
}

func (w *world) allActive() bool {
	for _, b := range w.brokers {
		if !w.registered(b) || !b.life.server.Image().Broker(metadata.BrokerID(b.id)).Active() {
			return false
		}
	}
	return true
}
