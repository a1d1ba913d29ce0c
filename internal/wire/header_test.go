package wire

import (
	"bytes"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestHeadersOfEveryRequestAndVersion(t *testing.T) {
	requests := []kmsg.Request{WakeFetch.Request(FetchSession{ID: 4})}
	for key := range int16(kmsg.MaxKey + 1) {
		// ControlledShutdown, which only ZooKeeper's brokers sent, has a header of its own.
		if req := kmsg.RequestForKey(key); req != nil && key != int16(kmsg.ControlledShutdown) {
			requests = append(requests, req)
		}
	}
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("me"))
	for _, req := range requests {
		for version := range req.MaxVersion() + 1 {
			req.SetVersion(version)
			h, body, err := ParseRequestHeader(formatter.AppendRequest(nil, req, 7)[SizeBytes:])
			if err != nil || h.Key != req.Key() || h.Version != version || h.CorrelationID != 7 || string(h.ClientID) != "me" || !bytes.Equal(body, req.AppendTo(nil)) {
				t.Fatalf("key %d v%d: header %+v, body %x, error %v", req.Key(), version, h, body, err)
			}
			want := []byte{0, 0, 0, 7}
			if req.IsFlexible() && req.Key() != int16(kmsg.ApiVersions) {
				want = append(want, 0)
			}
			if got := AppendResponseHeader(nil, h); !bytes.Equal(got, want) {
				t.Fatalf("key %d v%d: response header %x, want %x", req.Key(), version, got, want)
			}
			if id, body, err := ParseResponseHeader(append(want, 'x'), h.Key, version); id != 7 || string(body) != "x" || err != nil {
				t.Fatalf("key %d v%d: response %d, %q, %v", req.Key(), version, id, body, err)
			}
		}
	}
}

const metadataV12 = "\x00\x03\x00\x0c\x00\x00\x00\x01"

var headerCases = []struct{ name, frame, body, fault string }{
	{name: "null client ID", frame: metadataV12 + "\xff\xff\x00body", body: "body"},
	{name: "unknown tags", frame: metadataV12 + "\x00\x00\x02\x05\x02ab\x09\x00body", body: "body"},
	{name: "future ApiVersions", frame: "\x00\x12\x00\x63\x00\x00\x00\x01\x00\x00\x00body", body: "body"},
	{name: "unknown key", frame: "\x03\xe7\x00\x00\x00\x00\x00\x01\x00\x00body", body: "body"},
	{name: "negative key", frame: "\xff\xff\x00\x00\x00\x00\x00\x01\x00\x00body", body: "body"},
	{name: "empty", fault: "0 bytes is shorter"},
	{name: "no client ID", frame: metadataV12, fault: "8 bytes is shorter"},
	{name: "long client ID", frame: metadataV12 + "\x7f\xffab", fault: "32767 bytes, but only 2"},
	{name: "no tag count", frame: metadataV12 + "\x00\x00", fault: "tagged fields"},
	{name: "four billion tags", frame: metadataV12 + "\x00\x00\xff\xff\xff\xff\x0f", fault: "tagged fields"},
	{name: "long tag", frame: metadataV12 + "\x00\x00\x01\x00\xff\xff\xff\xff\x0f", fault: "tagged fields"},
}

func TestUnusualRequestHeaders(t *testing.T) {
	for _, c := range headerCases {
		_, body, err := ParseRequestHeader([]byte(c.frame))
		if string(body) != c.body || (err != nil) != (c.fault != "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: body %q, error %v", c.name, body, err)
		}
	}
}

func FuzzHeaders(f *testing.F) {
	for _, c := range headerCases {
		f.Add([]byte(c.frame))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		h, body, err := ParseRequestHeader(frame)
		if err == nil && (!bytes.HasSuffix(frame, body) || 10+len(h.ClientID)+len(body) > len(frame)) {
			t.Errorf("request body %x overlaps header %+v", body, h)
		}
		if _, body, err := ParseResponseHeader(frame, h.Key, h.Version); err == nil && !bytes.HasSuffix(frame[4:], body) {
			t.Errorf("response body %x overlaps its header", body)
		}
	})
}

func TestFrameSizes(t *testing.T) {
	h := RequestHeader{Key: int16(kmsg.Heartbeat), CorrelationID: 9}
	got := AppendResponse([]byte("old"), h, &kmsg.HeartbeatResponse{ErrorCode: 27})
	if want := "old\x00\x00\x00\x06\x00\x00\x00\x09\x00\x1b"; string(got) != want {
		t.Errorf("frame %q, want %q", got, want)
	}
}
