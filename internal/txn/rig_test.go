package txn

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/coordinator/coordinatortest"
	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/metadata"
)

type marker = kmsg.WriteTxnMarkersRequestMarker

// A rig is a Service on broker 1 of three, for a synctest bubble. There is one partition of
// transactions, and partition i of topics t and u is led by broker i+1.
type rig struct {
	*Service
	t      *testing.T
	log    *coordinatortest.Log
	img    *metadata.Image
	epoch  metadata.LeaderEpoch
	topics byte
	// lastID is the last producer ID given out, and noIDs holds back the next.
	lastID atomic.Int64
	noIDs  atomic.Bool
	// network stands for every broker. By default it asks onMarker about each marker.
	network  func(ctx context.Context, broker int, req kmsg.Request) (kmsg.Response, error)
	onMarker func(broker int, m marker, p partition) int16
}

func withRig(t *testing.T, settings map[string]string, f func(*testing.T, *rig)) {
	t.Helper()
	given := map[string]string{
		"process.roles": "broker", "node.id": "1", "listeners": "PLAINTEXT://127.0.0.1:1",
		"controller.listener.names": "CONTROLLER", "controller.quorum.voters": "101@127.0.0.1:2",
	}
	maps.Copy(given, settings)
	cfg, err := config.Parse(given, config.RoleBroker)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, log: &coordinatortest.Log{}, img: metadata.Empty(), onMarker: func(int, marker, partition) int16 { return 0 }}
		r.network = r.writeMarkers
		r.Service = New(Options{
			Config: cfg, Logger: hclog.NewNullLogger(), Lead: r.log.Lead, NewProducerID: r.newProducerID,
			Peer: func(address string) Peer { return fakePeer{r, int(address[len(address)-1] - '0')} },
			WriteMarkers: func(req *kmsg.WriteTxnMarkersRequest, done func(*kmsg.WriteTxnMarkersResponse)) {
				resp, _ := r.writeMarkers(t.Context(), 1, req)
				done(resp.(*kmsg.WriteTxnMarkersResponse))
			},
		})
		defer r.Close()
		for id := range metadata.BrokerID(3) {
			r.apply(metadata.RegisterBroker{Broker: metadata.Broker{
				ID: id + 1, Epoch: metadata.BrokerEpoch(id + 1), Endpoints: []metadata.Endpoint{{Listener: "PLAINTEXT", Host: "fake", Port: int(id + 1)}},
			}})
		}
		r.setLevel(2)
		r.createTopic(Topic, 1)
		r.createTopic("t", 3)
		r.createTopic("u", 3)
		f(t, r)
	})
}

func (r *rig) newProducerID() (int64, bool) {
	if r.noIDs.Load() {
		return 0, false
	}
	return r.lastID.Add(1), true
}

type fakePeer struct {
	rig    *rig
	broker int
}

func (p fakePeer) Do(ctx context.Context, req kmsg.Request) (kmsg.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return p.rig.network(ctx, p.broker, req)
}

func (fakePeer) Close() {}

func (r *rig) writeMarkers(_ context.Context, broker int, req kmsg.Request) (kmsg.Response, error) {
	resp := &kmsg.WriteTxnMarkersResponse{}
	for _, m := range req.(*kmsg.WriteTxnMarkersRequest).Markers {
		result := kmsg.WriteTxnMarkersResponseMarker{ProducerID: m.ProducerID}
		for _, p := range flatten(m.Topics) {
			result.Topics = append(result.Topics, kmsg.WriteTxnMarkersResponseMarkerTopic{
				Topic:      p.topic,
				Partitions: []kmsg.WriteTxnMarkersResponseMarkerTopicPartition{{Partition: p.index, ErrorCode: r.onMarker(broker, m, p)}},
			})
		}
		resp.Markers = append(resp.Markers, result)
	}
	return resp, nil
}

func (r *rig) apply(records ...metadata.Record) {
	img, delta, err := r.img.Apply(records)
	if err != nil {
		r.t.Fatal(err)
	}
	r.img = img
	r.Publish(img, delta)
	synctest.Wait()
}

func (r *rig) setLevel(level int) {
	r.apply(metadata.SetFeature{Name: feature.Transaction, Level: int16(level)})
}

func (r *rig) ledBy(leader metadata.BrokerID) metadata.Partition {
	all := []metadata.BrokerID{1, 2, 3}
	return metadata.Partition{Replicas: all, ISR: all, Leader: leader, LeaderEpoch: r.epoch, Epoch: int32(r.epoch)}
}

func (r *rig) createTopic(name string, partitions int32) {
	r.topics++
	id := metadata.UUID{0: 0xaa, 15: r.topics}
	records := []metadata.Record{metadata.CreateTopic{ID: id, Name: name}}
	for index := range partitions {
		records = append(records, metadata.SetPartition{Topic: id, Index: index, State: r.ledBy(metadata.BrokerID(index%3 + 1))})
	}
	r.apply(records...)
}

func (r *rig) lead(p partition, leader int) {
	r.epoch++
	r.apply(metadata.SetPartition{Topic: r.img.Topic(p.topic).ID, Index: p.index, State: r.ledBy(metadata.BrokerID(leader))})
}

// elect gives the partition of transactions a new epoch. With leader 1, it is loaded again.
func (r *rig) elect(leader int) { r.lead(partition{Topic, 0}, leader) }

// load starts over from a log of these records.
func (r *rig) load(records ...coordinator.Record) {
	r.elect(2)
	r.log.Replace(records)
	r.elect(1)
}

// idleAt is the record of an ID whose producer has a fresh ID and this epoch.
func (r *rig) idleAt(name string, epoch int16) coordinator.Record {
	idle := record{
		producer: producer{r.lastID.Add(1), epoch}, previousID: none, nextID: none, lastEpoch: none,
		timeoutMillis: 60_000, started: none, updated: time.Now().UnixMilli(),
	}
	return coordinator.Record{Key: encodeKey(name), Value: idle.encode(2)}
}

type callerFunc func(kmsg.Response)

func (f callerFunc) Reply(resp kmsg.Response) { f(resp) }

// A result is any reply: the producer that it names, if any, and its codes.
type result struct {
	producer
	codes []int16
}

func (r result) String() string {
	var words []string
	for _, code := range r.codes {
		if code == 0 {
			words = append(words, "ok")
		} else {
			words = append(words, kerr.TypedErrorForCode(code).Message)
		}
	}
	if r.producer != nobody {
		words = append(words, r.producer.String())
	}
	return strings.Join(words, " ")
}

func (p producer) String() string  { return fmt.Sprintf("%d/%d", p.id, p.epoch) }
func (p partition) String() string { return fmt.Sprintf("%s-%d", p.topic, p.index) }

func parsePartition(text string) partition {
	topic, number, _ := strings.Cut(text, "-")
	index, _ := strconv.Atoi(number)
	return partition{topic, int32(index)}
}

// A call is a request of any kind.
type call struct {
	verb, name string
	from       producer
	version    int16
	timeout    int32
	partitions partitionSet
}

// send calls done once, on any goroutine.
func (r *rig) send(c call, done func(result)) {
	caller := callerFunc(func(resp kmsg.Response) { done(resultOf(resp)) })
	switch c.verb {
	case "init", "bump":
		if c.verb == "init" {
			c.from = nobody
		}
		r.InitProducer(caller, &kmsg.InitProducerIDRequest{
			Version: c.version, TransactionalID: &c.name, TransactionTimeoutMillis: c.timeout, ProducerID: c.from.id, ProducerEpoch: c.from.epoch,
		})
	case "commit", "abort":
		r.End(caller, &kmsg.EndTxnRequest{Version: c.version, TransactionalID: c.name, ProducerID: c.from.id, ProducerEpoch: c.from.epoch, Commit: c.verb == "commit"})
	case "add":
		r.AddPartitions(caller, &kmsg.AddPartitionsToTxnRequest{
			Version: min(c.version, 3), TransactionalID: c.name, ProducerID: c.from.id, ProducerEpoch: c.from.epoch,
			Topics: byTopic[kmsg.AddPartitionsToTxnRequestTopic](c.partitions),
		})
	case "offsets":
		r.AddOffsets(caller, &kmsg.AddOffsetsToTxnRequest{Version: min(c.version, 4), TransactionalID: c.name, ProducerID: c.from.id, ProducerEpoch: c.from.epoch}, "u", 0)
	case "enlist", "verify":
		var ids []metadata.PartitionID
		for _, p := range c.partitions {
			ids = append(ids, metadata.PartitionID{Topic: r.img.Topic(p.topic).ID, Index: p.index})
		}
		r.Enlist(c.name, c.from.id, c.from.epoch, ids, c.verb == "enlist", func(errs []error) {
			res := result{producer: nobody}
			for _, err := range errs {
				res.codes = append(res.codes, codeFor(err, true))
			}
			done(res)
		})
	default:
		r.t.Fatalf("there is no request %q", c.verb)
	}
}

func resultOf(resp kmsg.Response) result {
	res := result{producer: nobody}
	switch resp := resp.(type) {
	case *kmsg.InitProducerIDResponse:
		return result{producer{resp.ProducerID, resp.ProducerEpoch}, []int16{resp.ErrorCode}}
	case *kmsg.EndTxnResponse:
		return result{producer{resp.ProducerID, resp.ProducerEpoch}, []int16{resp.ErrorCode}}
	case *kmsg.AddOffsetsToTxnResponse:
		res.codes = []int16{resp.ErrorCode}
	case *kmsg.AddPartitionsToTxnResponse:
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				res.codes = append(res.codes, p.ErrorCode)
			}
		}
	}
	return res
}

// start sends a request, and lets all happen that can without time passing.
func (r *rig) start(c call) <-chan result {
	results := make(chan result, 2)
	r.send(c, func(res result) { results <- res })
	synctest.Wait()
	return results
}

// must sends a request of the newest version, which has to succeed at once.
func (r *rig) must(verb, name string, from producer, partitions ...partition) producer {
	r.t.Helper()
	results := r.start(call{verb, name, from, 5, 60_000, partitions})
	if len(results) != 1 {
		r.t.Fatalf("%s: %d replies, want one", verb, len(results))
	}
	res := <-results
	if res.codes[0] != 0 {
		r.t.Fatalf("%s: %v", verb, res)
	}
	return res.producer
}

func (r *rig) stateOf(name string) string {
	return r.Describe([]string{name}).TransactionStates[0].State
}
