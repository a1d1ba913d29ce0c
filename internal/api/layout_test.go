package api

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/config"
)

// fill sets every field of v from number, which returns a value from 0 to most.
func fill(v reflect.Value, number func(most int) int) {
	if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
		if number(1) == 1 {
			tags.Set(50, make([]byte, number(3)))
		}
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, number)
		}
	case reflect.Pointer:
		if number(1) == 1 {
			v.Set(reflect.New(v.Type().Elem()))
			fill(v.Elem(), number)
		}
	case reflect.Slice:
		if n := number(3) - 1; n >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
			for i := range n {
				fill(v.Index(i), number)
			}
		}
	case reflect.Array:
		fill(v.Index(0), number)
	case reflect.String:
		v.SetString(strings.Repeat("t", number(5)))
	case reflect.Bool:
		v.SetBool(number(1) == 1)
	case reflect.Float64:
		v.SetFloat(float64(number(100)))
	case reflect.Uint8, reflect.Uint16:
		v.SetUint(uint64(number(100)))
	default:
		v.SetInt(int64(number(100)))
	}
}

// fullRequest has two of everything, and 100 for each number.
func fullRequest(key kmsg.Key, version int16) kmsg.Request {
	req := key.Request()
	fill(reflect.ValueOf(req).Elem(), func(most int) int { return most })
	return at(version, req)
}

func TestLayoutsAgreeWithKmsg(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for key := range kmsg.Key(kmsg.MaxKey) {
			if layouts[key] == nil {
				continue
			}
			req := key.Request()
			fill(reflect.ValueOf(req).Elem(), func(most int) int { return rapid.IntRange(0, most).Draw(t, "") })
			for version := range req.MaxVersion() + 1 {
				m := measure{Reader: kbin.Reader{Src: at(version, req).AppendTo(nil)}, version: version, flexible: req.IsFlexible()}
				if m.walk(layouts[key], 0); !m.Ok() || len(m.Src) > 0 {
					t.Fatalf("%s v%d: ok is %v, with %d bytes left", key.Name(), version, m.Ok(), len(m.Src))
				}
			}
		}
	})
}

func allocatedBy(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// taggedTopics is the request that kmsg multiplies most.
func taggedTopics(n int) kmsg.Request {
	var topic kmsg.MetadataRequestTopic
	topic.UnknownTags.Set(1, nil)
	req := &kmsg.MetadataRequest{Version: 9}
	for range n {
		req.Topics = append(req.Topics, topic)
	}
	return req
}

func TestEstimatesCoverWhatKmsgAllocates(t *testing.T) {
	const copies = 200
	// kmsg makes its arrays in this way, which takes them twice under the race detector.
	var probe []byte
	size := 1 << 20
	times := allocatedBy(func() { probe = append(probe, make([]byte, size)...) }) / size
	requests := []kmsg.Request{taggedTopics(50)}
	for key := range layouts {
		requests = append(requests, fullRequest(key, 0), fullRequest(key, key.Request().MaxVersion()))
	}
	for _, req := range requests {
		key, body := kmsg.Key(req.Key()), req.AppendTo(nil)
		estimate, err := layouts[key].decodedSize(body, req.GetVersion(), req.IsFlexible())
		var blanks []kmsg.Request
		for range copies {
			blanks = append(blanks, at(req.GetVersion(), key.Request()))
		}
		actual := allocatedBy(func() {
			for _, blank := range blanks {
				_ = blank.ReadFrom(body)
			}
		}) / copies
		if err != nil || actual > times*estimate+64 || actual > times*len(body)*worstExpansion {
			t.Errorf("%s v%d: %d bytes took %d; the estimate was %d, %v", key.Name(), req.GetVersion(), len(body), actual, estimate, err)
		}
	}
}

func TestRequestsThatWouldBalloonAreRefusedUndecoded(t *testing.T) {
	for want, req := range map[string]kmsg.Request{
		"over the limit of 3265760":  taggedTopics(25000),
		"over the limit of 67108864": &kmsg.MetadataRequest{Version: 1, Topics: make([]kmsg.MetadataRequestTopic, 1_100_000)},
	} {
		r := start(t, config.RoleBroker, metadataRoute())
		c, stream := r.dial(), encode(req, 1)
		spent := allocatedBy(func() {
			if _, err := c.Write(stream); err != nil {
				t.Fatal(err)
			}
			c.wantClosed()
		})
		if spent > 2*len(stream)+1<<20 {
			t.Errorf("a request of %d bytes cost %d", len(stream), spent)
		}
		r.wantLog(want)
	}
}

func TestRequestsOfALargeClusterAreServed(t *testing.T) {
	fetch := at(18, kmsg.NewPtrFetchRequest())
	metadata := at(1, kmsg.NewPtrMetadataRequest())
	for range 100_000 {
		fetch.Topics = append(fetch.Topics, kmsg.FetchRequestTopic{Partitions: []kmsg.FetchRequestTopicPartition{{HighWatermark: 5, ReplicaDirectoryID: [16]byte{1}}}})
		metadata.Topics = append(metadata.Topics, kmsg.MetadataRequestTopic{Topic: new("t12345")})
	}
	c := start(t, config.RoleBroker, metadataRoute(),
		Quick(4, 18, func(_ *Call, req *kmsg.FetchRequest) (kmsg.Response, error) {
			return &kmsg.FetchResponse{SessionID: int32(len(req.Topics))}, nil
		}).Needs(Open)).dial()
	c.do(metadata)
	if got := c.do(fetch).(*kmsg.FetchResponse).SessionID; got != 100_000 {
		t.Errorf("the handler saw %d topics", got)
	}
}

func TestElectLeadersIsMeasuredByItsResults(t *testing.T) {
	for partitions, served := range map[int]bool{500_000: true, 1_000_000: false} {
		req := &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: make([]int32, partitions)}}}
		if _, err := layouts[kmsg.ElectLeaders].decodedSize(req.AppendTo(nil), req.Version, true); (err == nil) != served {
			t.Errorf("%d partitions: %v", partitions, err)
		}
	}
}
