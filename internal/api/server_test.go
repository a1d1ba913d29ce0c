package api

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func produceRequest(version, acks int16, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: acks, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 3, Records: records}}},
	}}
}

func TestFranzGoNegotiatesAndIsIdentified(t *testing.T) {
	r := start(t, config.RoleBroker, metadataRoute())
	cl, err := kgo.NewClient(kgo.SeedBrokers(r.address), kgo.ClientID("franz"))
	if err != nil {
		t.Fatal(err)
	}
	defer cl.Close()
	resp, err := kmsg.NewPtrMetadataRequest().RequestWith(t.Context(), cl.SeedBrokers()[0])
	if err != nil {
		t.Fatal(err)
	}
	if want := "franz User:ANONYMOUS PLAINTEXT 127.0.0.1"; *resp.ClusterID != want || resp.Version != 13 {
		t.Errorf("got %q at v%d, want %q at v13", *resp.ClusterID, resp.Version, want)
	}
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	fetches, produced := make(chan *Call, 1), make(chan struct{})
	c := start(t, config.RoleBroker, metadataRoute(),
		Parked(4, 18, func(c *Call, _ *kmsg.FetchRequest) { c.Proceed(); fetches <- c }).Needs(Open),
		Parked(3, 13, func(c *Call, _ *kmsg.ProduceRequest) { c.NoReply(); close(produced) }).Needs(Open)).dial()
	versions, old := versionsRequest(0), at(0, kmsg.NewPtrMetadataRequest())
	fetch, metadata := at(12, kmsg.NewPtrFetchRequest()), at(12, kmsg.NewPtrMetadataRequest())
	last := versionsRequest(3)
	c.send(versions, old, fetch, metadata, produceRequest(9, 0, nil), last)
	await(t, produced)
	await(t, fetches).ReplyFetch(kmsg.NewPtrFetchResponse(), nil)
	for _, req := range []kmsg.Request{versions, old, fetch, metadata, last} {
		c.receive(req)
	}
}

func TestAFewStalledRequestsDoNotHoldAProcessorOfALargeMachine(t *testing.T) {
	const processors, stalledOnEach = 8, 3
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2 * processors))
	stalled, unstall := make(chan struct{}, processors*stalledOnEach), make(chan struct{})
	defer close(unstall)
	r := start(t, config.RoleBroker, Parked(3, 13, func(c *Call, _ *kmsg.ProduceRequest) {
		stalled <- struct{}{}
		<-unstall
		c.NoReply()
	}).Needs(Open))
	for range cap(stalled) {
		r.dial().send(produceRequest(9, 0, nil))
		await(t, stalled)
	}
	r.dial().do(versionsRequest(3))
}

func TestUnservableRequestsCloseTheConnection(t *testing.T) {
	truncated := encode(produceRequest(9, 1, []byte("records")), 1)
	for want, stream := range map[string][]byte{
		"API key 11 (JoinGroup) is not served":            encode(kmsg.NewPtrJoinGroupRequest(), 1),
		"API key 9999":                                    framed([]byte{0x27, 0x0f, 0, 0}),
		"Produce v2 is not served, only v3 to v13":        encode(produceRequest(2, 1, nil), 1),
		"Metadata v14 is not served":                      encode(at(14, kmsg.NewPtrMetadataRequest()), 1),
		"3 bytes is too short":                            framed([]byte{0, 3, 0}),
		"5 bytes is too short":                            framed([]byte{0, 18, 0, 99, 0}),
		"malformed header of a Metadata request":          framed([]byte{0, 3, 0, 1, 0, 0, 0, 1, 0x7f, 0}),
		`Produce v9 from client \"tester\"`:               framed(truncated[4 : len(truncated)-6]),
		"16777216 bytes exceeds that API's limit of 1000": {1, 0, 0, 0, 0, 3, 0, 1},
		"Produce failed":                                  encode(produceRequest(9, 0, nil), 1),
	} {
		r := start(t, config.RoleBroker, metadataRoute().MaxFrame(1000),
			Quick(3, 13, func(*Call, *kmsg.ProduceRequest) (kmsg.Response, error) {
				return nil, kerr.UnknownTopicOrPartition
			}).Needs(Open).AdvertisedFrom(0))
		c, earlier := r.dial(), versionsRequest(3)
		c.send(earlier)
		if _, err := c.Write(stream); err != nil {
			t.Fatal(err)
		}
		c.receive(earlier)
		c.wantClosed()
		r.wantLog(want)
		r.dial().do(versionsRequest(3))
	}
}

func TestBlockingKeepsItsRequestAndEndsWithTheConnection(t *testing.T) {
	started, intact := make(chan struct{}), make(chan bool, 1)
	records := bytes.Repeat([]byte("r"), 100)
	r := start(t, config.RoleBroker, Blocking(3, 13, func(c *Call, req *kmsg.ProduceRequest) (kmsg.Response, error) {
		if req.Acks == 1 {
			return nil, errors.New("no code")
		}
		started <- struct{}{}
		<-c.Context().Done()
		intact <- bytes.Equal(req.Topics[0].Partitions[0].Records, records)
		return nil, c.Context().Err()
	}).Needs(Open))
	c, other := r.dial(), r.dial()
	c.send(produceRequest(9, -1, records))
	await(t, started)
	for range 20 { // These would reuse its buffer.
		resp := other.do(produceRequest(9, 1, make([]byte, len(records)))).(*kmsg.ProduceResponse)
		if code := resp.Topics[0].Partitions[0].ErrorCode; code != kerr.UnknownServerError.Code {
			t.Fatalf("got error %d", code)
		}
	}
	r.wantLog("no code")
	c.Close()
	if !await(t, intact) {
		t.Error("the request changed under its handler")
	}

	other.send(produceRequest(9, -1, records))
	await(t, started)
	r.Close()
	if len(intact) == 0 {
		t.Error("Close did not wait for the handler")
	}
	other.wantClosed()
}

func TestOwnRouteCarriesBodiesAndRefusals(t *testing.T) {
	double := wire.Own[int, int]{Key: 10999, Name: "Double"}
	r := start(t, config.RoleController, OwnRoute(double, func(_ *Call, n int) (int, error) {
		if n < 0 {
			return 0, wire.Errorf(kerr.InvalidRequest, "negative")
		}
		return 2 * n, nil
	}).Needs(Open))
	cl := peer.Dialer{}.Client(r.address)
	defer cl.Close()
	if got, err := peer.Ask(t.Context(), cl, double, 21); got != 42 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
	if _, err := peer.Ask(t.Context(), cl, double, -1); !errors.Is(err, kerr.InvalidRequest) {
		t.Errorf("got %v", err)
	}
}

type pinnedFile struct {
	*os.File
	pins atomic.Int32
}

func (f *pinnedFile) Unpin() { f.pins.Add(-1) }

func TestReplyFetchSplicesRecordsAtEveryVersion(t *testing.T) {
	contents := bytes.Repeat([]byte("0123456789abcdefg"), 10000)
	f, err := os.Create(filepath.Join(t.TempDir(), "segment"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := f.Write(contents); err != nil {
		t.Fatal(err)
	}
	file, lengths := &pinnedFile{File: f}, []int{10, 0, 100000, 0, 300, 5}
	r := start(t, config.RoleBroker, Parked(4, 18, func(c *Call, _ *kmsg.FetchRequest) {
		resp := &kmsg.FetchResponse{Topics: make([]kmsg.FetchResponseTopic, 2)}
		var records []vfs.Range
		for i, length := range lengths {
			resp.Topics[i/3].Partitions = append(resp.Topics[i/3].Partitions, kmsg.NewFetchResponseTopicPartition())
			records = append(records, vfs.Range{Source: file, Offset: int64(i), Length: length})
			file.pins.Add(1)
		}
		c.ReplyFetch(resp, records)
	}).Needs(Open))
	c := r.dial()
	for version := int16(4); version <= 18; version++ {
		resp := c.do(at(version, kmsg.NewPtrFetchRequest())).(*kmsg.FetchResponse)
		for i, length := range lengths {
			if got := resp.Topics[i/3].Partitions[i%3].RecordBatches; got == nil || !bytes.Equal(got, contents[i:i+length]) {
				t.Errorf("v%d, partition %d: got %.20q, want %d bytes of the file", version, i, got, length)
			}
		}
	}
	r.Close()
	if pins := file.pins.Load(); pins != 0 {
		t.Errorf("%d ranges are still pinned", pins)
	}
}

// BenchmarkProduce includes a client that allocates nothing.
func BenchmarkProduce(b *testing.B) {
	resp := ErrorReply(produceRequest(13, 1, nil), nil)
	c := start(b, config.RoleBroker, Parked(3, 13, func(c *Call, _ *kmsg.ProduceRequest) { c.Reply(resp) }).Needs(Open)).dial()
	request, reply := encode(produceRequest(13, 1, make([]byte, 200)), 1), make([]byte, 1000)
	b.ReportAllocs()
	for b.Loop() {
		_, _ = c.Write(request)
		if _, err := c.Read(reply); err != nil {
			b.Fatal(err)
		}
	}
}
