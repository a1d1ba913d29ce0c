package replica

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// A world is three Managers on real logs, in a synctest bubble. They cannot reach
// each other: the test plays the controller, and carries each fetch by hand.
type world struct {
	t       *testing.T
	img     *metadata.Image
	topic   metadata.UUID
	brokers map[metadata.BrokerID]*testBroker
	// selector is the replica.selector.class of the brokers that start from now on.
	selector string
	// disk is theirs too, unless it is nil.
	disk vfs.FS
	// donors has, by address, the *Manager of each broker that answers ReadVerified.
	donors sync.Map
	// dials counts the attempts to connect.
	dials atomic.Int32
}

type testBroker struct {
	*Manager
	t         *testing.T
	dir       string
	proposals chan *alterCall
}

type alterCall struct {
	req    *kmsg.AlterPartitionRequest
	answer chan kmsg.Response // closed for a timeout
}

var orders0 = TopicPartition{Topic: "orders"}

// newWorld has topic "orders", whose partitions broker 1 leads with all in sync.
func newWorld(t *testing.T, partitions int32, settings map[string]string) *world {
	w := &world{t: t, img: metadata.Empty(), brokers: map[metadata.BrokerID]*testBroker{}}
	for id := metadata.BrokerID(1); id <= 3; id++ {
		w.commit(metadata.RegisterBroker{Broker: metadata.Broker{
			ID: id, Epoch: metadata.BrokerEpoch(id), Incarnation: metadata.NewUUID(), Rack: "rack" + strconv.Itoa(int(id)), Endpoints: []metadata.Endpoint{endpointOf(id)},
		}})
	}
	w.createTopic(partitions, settings)
	for id := metadata.BrokerID(1); id <= 3; id++ {
		w.start(id, t.TempDir())
	}
	t.Cleanup(func() {
		for id := range w.brokers {
			w.stop(id)
		}
	})
	return w
}

func (w *world) createTopic(partitions int32, settings map[string]string) {
	w.topic = metadata.NewUUID()
	all := map[string]string{"min.insync.replicas": "2"}
	maps.Copy(all, settings)
	records := []metadata.Record{metadata.CreateTopic{ID: w.topic, Name: "orders", Config: all}}
	for index := range partitions {
		replicas := []metadata.BrokerID{1, 2, 3}
		records = append(records, metadata.SetPartition{Topic: w.topic, Index: index, State: metadata.Partition{Replicas: replicas, ISR: replicas, Leader: 1}})
	}
	w.commit(records...)
}

func (w *world) start(id metadata.BrokerID, dir string) *testBroker {
	cfg, err := config.Parse(map[string]string{
		"process.roles": "broker", "node.id": strconv.Itoa(int(id)), "log.dirs": dir, "listeners": "PLAINTEXT://127.0.0.1:1",
		"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "101@127.0.0.1:2",
		"max.incremental.fetch.session.cache.slots": "2", "replica.selector.class": w.selector,
	}, config.RoleBroker)
	w.check(err)
	var started atomic.Pointer[Manager]
	store, err := logstore.Open(logstore.Options{FS: w.disk, Dirs: []string{dir}, OnDamage: func(log *logstore.Log) {
		if m := started.Load(); m != nil {
			m.DamageFound(log)
		}
	}})
	w.check(err)
	b := &testBroker{t: w.t, dir: dir, proposals: make(chan *alterCall)}
	b.Manager = NewManager(Options{Config: cfg, Store: store, Controller: b, Dialer: peer.Dialer{Connect: w.connect}, Logger: hclog.NewNullLogger()})
	started.Store(b.Manager)
	b.Publish(w.img, metadata.Delta{Reset: true})
	w.brokers[id] = b
	return b
}

func (w *world) stop(id metadata.BrokerID) (dir string) {
	b := w.brokers[id]
	delete(w.brokers, id)
	w.donors.Delete(endpointOf(id).Address())
	b.Close()
	w.check(b.store.Close(b.brokerEpoch()))
	return b.dir
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) commit(records ...metadata.Record) {
	w.t.Helper()
	img, delta, err := w.img.Apply(records)
	w.check(err)
	w.img = img
	for _, b := range w.brokers {
		b.Publish(img, delta)
	}
}

// assign sets the leader and ISR of partition 0.
func (w *world) assign(leader metadata.BrokerID, members ...metadata.BrokerID) {
	w.t.Helper()
	state := *w.img.Partition(metadata.PartitionID{Topic: w.topic})
	if state.Leader != leader {
		state.LeaderEpoch++
	}
	state.Leader, state.ISR, state.Epoch = leader, members, state.Epoch+1
	w.commit(metadata.SetPartition{Topic: w.topic, State: state})
}

// Do stands in for the controller.
func (b *testBroker) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	alter, ok := req.(*kmsg.AlterPartitionRequest)
	if !ok {
		return req.ResponseKind(), nil
	}
	call := &alterCall{req: alter, answer: make(chan kmsg.Response)}
	select {
	case b.proposals <- call:
		if resp, ok := <-call.answer; ok {
			return resp, nil
		}
	case <-ctx.Done():
	}
	return nil, kerr.RequestTimedOut
}

func (b *testBroker) partition() *partition {
	b.t.Helper()
	p, err := b.find(orders0)
	if err != nil {
		b.t.Fatal(err)
	}
	return p
}

// sent is a write that may be waiting.
type sent struct {
	writes []Write
	done   chan struct{}
}

func (b *testBroker) send(tp TopicPartition, replicated bool, o batch.BuildOptions, value string) *sent {
	records := batch.Build(o, batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
	s := &sent{writes: []Write{{TopicPartition: tp, Records: records}}, done: make(chan struct{})}
	b.Produce(s.writes, ProduceOptions{Replicated: replicated, Timeout: time.Hour, Appended: func() {}, Done: func() { close(s.done) }})
	return s
}

func (b *testBroker) acksAll(value string) *sent {
	return b.send(orders0, true, batch.BuildOptions{}, value)
}
func (b *testBroker) acksOne(value string) *sent {
	return b.send(orders0, false, batch.BuildOptions{}, value)
}

func (s *sent) String() string {
	select {
	case <-s.done:
	default:
		return "waiting"
	}
	if err := s.writes[0].Err; err != nil {
		return codeName(wire.Code(err))
	}
	return "offset " + strconv.Itoa(int(s.writes[0].Offset))
}

func codeName(code int16) string {
	if code == 0 {
		return "NONE"
	}
	return kerr.TypedErrorForCode(code).Message
}

// reader receives a fetch's reply as a client would, through its encoding.
type reader struct {
	ctx     context.Context
	replies chan *kmsg.FetchResponse
}

func (r reader) Context() context.Context { return r.ctx }

func (reader) ListenerName() string { return endpointOf(1).Listener }

func (r reader) ReplyFetch(resp *kmsg.FetchResponse, records []vfs.Range) {
	decoded := &kmsg.FetchResponse{Version: resp.Version}
	if err := decoded.ReadFrom(resp.AppendTo(nil)); err != nil {
		panic(err)
	}
	for _, topic := range decoded.Topics {
		for i := range topic.Partitions {
			if file := records[0]; file.Length > 0 {
				topic.Partitions[i].RecordBatches = make([]byte, file.Length)
				if _, err := file.Source.ReadAt(topic.Partitions[i].RecordBatches, file.Offset); err != nil {
					panic(err)
				}
			}
			records[0].Release()
			records = records[1:]
		}
	}
	r.replies <- decoded
}

func (b *testBroker) poll(req *kmsg.FetchRequest) chan *kmsg.FetchResponse {
	r := reader{b.t.Context(), make(chan *kmsg.FetchResponse, 1)}
	b.Fetch(req, r)
	return r.replies
}

// consumerFetch asks for partition i from offsets[i], without a session or a wait.
func (w *world) consumerFetch(offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes, req.SessionEpoch = 18, 1, 1<<20, noSession
	if len(offsets) > 0 {
		req.Topics = []kmsg.FetchRequestTopic{{TopicID: w.topic}}
	}
	for index, offset := range offsets {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = int32(index), offset, 1<<20
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, asked)
	}
	return req
}

// inTransit is a leader's reply on its way to a follower.
type inTransit struct {
	to    *partition
	asked position
	reply *kmsg.FetchResponseTopicPartition
}

func (w *world) ask(follower, leader metadata.BrokerID) inTransit {
	p := w.brokers[follower].partition()
	asked := position{p.epoch, p.log.End()}
	req := w.consumerFetch(int64(asked.offset))
	req.ReplicaState.ID, req.ReplicaState.Epoch = int32(follower), int64(w.img.Broker(follower).Epoch)
	req.Topics[0].Partitions[0].CurrentLeaderEpoch = int32(asked.epoch)
	req.Topics[0].Partitions[0].LogStartOffset = p.syncedStart.Load()
	req.Topics[0].Partitions[0].LastFetchedEpoch = int32(p.log.LastBatchEpoch())
	return inTransit{p, asked, only(<-w.brokers[leader].poll(req))}
}

func (w *world) deliver(r inTransit) {
	w.t.Helper()
	wakeups := newWakeups()
	defer wakeups.run()
	w.check(w.apply(wakeups, r))
}

// apply does with a reply what a fetcher does.
func (w *world) apply(wakeups *wakeups, r inTransit) error {
	err := r.to.replicate(wakeups, r.asked, r.reply, time.Now())
	if errors.Is(err, errDoubtful) {
		return r.to.replicateVouched(wakeups, r.asked, r.reply, w.brokers[r.to.leaderID].ReadVerified)
	}
	return err
}

// catchUp fetches until the follower has told the leader that it holds everything.
func (w *world) catchUp(follower, leader metadata.BrokerID) {
	w.t.Helper()
	for {
		start := w.brokers[follower].partition().syncedStart.Load()
		r := w.ask(follower, leader)
		w.deliver(r)
		if synctest.Wait(); r.to.log.End() == r.asked.offset && r.to.syncedStart.Load() == start {
			return
		}
	}
}

func only(resp *kmsg.FetchResponse) *kmsg.FetchResponseTopicPartition {
	return &resp.Topics[0].Partitions[0]
}

// values joins the values of the records in data.
func values(t *testing.T, data []byte) (joined string) {
	t.Helper()
	for b, rest, err := batch.Next(data); err == nil; b, rest, err = batch.Next(rest) {
		for record, err := range b.Records(1 << 20) {
			if err != nil {
				t.Fatal(err)
			}
			joined += string(record.Value)
		}
	}
	return joined
}

// holds is all of partition 0's log, committed or not.
func (b *testBroker) holds() string {
	b.t.Helper()
	log := b.partition().log
	file, err := log.Read(log.Start(), log.End(), 1<<20, true)
	if err != nil {
		b.t.Fatal(err)
	}
	defer file.Release()
	data := make([]byte, file.Length)
	if len(data) > 0 {
		if _, err := file.Source.ReadAt(data, file.Offset); err != nil {
			b.t.Fatal(err)
		}
	}
	return values(b.t, data)
}

func (b *testBroker) highWatermark() int { return int(b.partition().log.HighWatermark()) }

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
