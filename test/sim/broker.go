//go:build sim

package sim

import (
	"context"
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

// A broker is a host, its disk, and the process that runs there now, if any.
type broker struct {
	*host
	config *config.Config
	disk   *faultfs.FS
	dirs   []datadir.Dir
	// rotting says that a bit of a segment may have flipped.
	rotting bool
	life    *life
}

// A life is one process of a broker.
type life struct {
	*process
	// server is set once the logs have been recovered.
	server   *server.Simulated
	stopping bool
	// waiting counts the calls that wait for the disk, perhaps with locks held.
	waiting int
	// failing says that a call to the disk has failed.
	failing bool
	// doom strikes before the call that takes fuse to 0, among those that change the disk.
	doom func(faultfs.Op) error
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
		w.replaceDisk(b)
		w.brokers = append(w.brokers, b)
		w.start(b)
	}
}

// start does nothing if the broker runs.
func (w *world) start(b *broker) {
	if b.life != nil {
		return
	}
	w.note("%s starts", b.name)
	l := &life{process: &process{host: b.host, port: &port{listener: brokerListener}}}
	b.life, b.process, b.off = l, l.process, false
	w.mend()
	b.disk.Intercept(func(op faultfs.Op, _ string) error { return w.beforeDiskCall(l, op) })
	options := server.Options{
		Config: b.config, Logger: w.logger(l.process), FS: b.disk,
		Connect: func(ctx context.Context, _, address string) (net.Conn, error) { return w.dial(ctx, l.process, address) },
	}
	dirs := &datadir.Set{ClusterID: clusterID, Dirs: b.dirs}
	killed := make(chan struct{})
	l.bury = func() { close(killed) }
	w.tasks.Go(func() {
		s, err := server.Simulate(options, dirs, l.port)
		if err != nil {
			w.exited(b, l, err)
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

// exited restarts a broker that has stopped, as a supervisor would.
func (w *world) exited(b *broker, l *life, err error) {
	switch {
	case l.dead:
		return
	case l.failing:
		w.crash(b, ofPower)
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

// mayLose lets a broker lose data, if the cluster promises to survive that: one broker
// at a time, and only if two hold every committed record.
func (w *world) mayLose(b *broker) bool {
	if w.plan.minISR >= 2 && w.owing == nil {
		w.owing = b
	}
	return w.owing == b || w.plan.reckless
}

// crash takes less than lost if the cluster could not survive that.
func (w *world) crash(b *broker, lost loss) {
	if lost == ofProcess && b.life != nil && b.life.failing {
		lost = ofPower // The operator reboots a machine whose disk has failed.
	}
	if (lost == ofDisk || lost == ofPower && !w.plan.flushes) && !w.mayLose(b) {
		lost = ofProcess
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
		w.replaceDisk(b)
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
