package group

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica"
)

// memoryLog is a partition that commits at once, unless it is told to lag.
type memoryLog struct {
	mu        sync.Mutex
	records   []coordinator.Record
	progress  replica.Progress
	lagging   bool
	largest   int // batch, in bytes
	committed func()
}

func (l *memoryLog) Progress() (replica.Progress, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.progress, nil
}

func (l *memoryLog) Append(b batch.Batch, _ time.Time) (logstore.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for record, err := range b.Records(math.MaxInt32) {
		if err != nil {
			return 0, err
		}
		l.records = append(l.records, coordinator.Record{Offset: int64(len(l.records)), Key: bytes.Clone(record.Key), Value: bytes.Clone(record.Value)})
	}
	l.largest = max(l.largest, len(b))
	if l.progress.End = logstore.Offset(len(l.records)); !l.lagging {
		l.progress.Committed = l.progress.End
	}
	return l.progress.End, nil
}

func (l *memoryLog) Read(dst []byte, from logstore.Offset, _ int) ([]byte, error) {
	record := l.all()[from]
	b := batch.Build(batch.BuildOptions{KeepOffsets: true}, batch.Record{Offset: record.Offset, Key: record.Key, Value: record.Value})
	return append(dst, b...), nil
}

func (l *memoryLog) all() []coordinator.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.records)
}

// lag keeps what is written from committing. If stalled, the coordinator knows that it will not.
func (l *memoryLog) lag(stalled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lagging = true; stalled {
		l.progress.Stalled = kerr.NotEnoughReplicas
	}
}

func (l *memoryLog) catchUp() {
	l.mu.Lock()
	l.lagging, l.progress.Stalled, l.progress.Committed = false, nil, l.progress.End
	l.mu.Unlock()
	l.committed()
	synctest.Wait()
}

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// A rig is a Service on broker 1, for a synctest bubble. There is one partition of
// groups, and topics t and u have three each.
type rig struct {
	*Service
	t      tester
	log    *memoryLog
	img    *metadata.Image
	epoch  metadata.LeaderEpoch
	topics byte
}

func withRig(t *testing.T, settings map[string]string, f func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, settings)
		defer r.Close()
		f(t, r)
	})
}

func newRig(t tester, settings map[string]string) *rig {
	t.Helper()
	given := map[string]string{
		"process.roles": "broker", "node.id": "1", "listeners": "PLAINTEXT://127.0.0.1:1",
		"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "101@127.0.0.1:2",
		"group.initial.rebalance.delay.ms": "0",
	}
	maps.Copy(given, settings)
	cfg, err := config.Parse(given, config.RoleBroker)
	if err != nil {
		t.Fatalf("%v", err)
	}
	r := &rig{t: t, log: &memoryLog{}, img: metadata.Empty()}
	r.Service = New(Options{Config: cfg, Logger: hclog.NewNullLogger(), Lead: func(_ metadata.PartitionID, committed func()) (coordinator.Log, bool) {
		r.log.committed = committed
		return r.log, true
	}})
	r.createTopic(Topic, 1)
	r.createTopic("t", 3)
	r.createTopic("u", 3)
	return r
}

func (r *rig) apply(records ...metadata.Record) {
	img, delta, err := r.img.Apply(records)
	if err != nil {
		r.t.Fatalf("%v", err)
	}
	r.img = img
	r.Publish(img, delta)
	synctest.Wait()
}

func (r *rig) ledBy(leader metadata.BrokerID) metadata.Partition {
	both := []metadata.BrokerID{1, 2}
	return metadata.Partition{Replicas: both, ISR: both, Leader: leader, LeaderEpoch: r.epoch, Epoch: int32(r.epoch)}
}

func (r *rig) createTopic(name string, partitions int32) {
	r.topics++
	id := metadata.UUID{0: 0xaa, 15: r.topics}
	records := []metadata.Record{metadata.CreateTopic{ID: id, Name: name}}
	for index := range partitions {
		records = append(records, metadata.SetPartition{Topic: id, Index: index, State: r.ledBy(1)})
	}
	r.apply(records...)
}

func (r *rig) deleteTopic(name string) { r.apply(metadata.DeleteTopic{ID: r.img.Topic(name).ID}) }

// elect gives the partition of groups a new epoch. With leader 1, it is loaded again.
func (r *rig) elect(leader metadata.BrokerID) {
	r.epoch++
	r.apply(metadata.SetPartition{Topic: r.img.Topic(Topic).ID, State: r.ledBy(leader)})
}

type callerFunc func(kmsg.Response)

func (f callerFunc) Reply(resp kmsg.Response) { f(resp) }

// answered returns the reply to a request that must not wait.
func answered[A kmsg.Response](r *rig, send func(Caller)) A {
	r.t.Helper()
	replies := make(chan kmsg.Response, 2)
	send(callerFunc(func(resp kmsg.Response) { replies <- resp }))
	if synctest.Wait(); len(replies) != 1 {
		r.t.Fatalf("%d replies, want one", len(replies))
	}
	return (<-replies).(A)
}
