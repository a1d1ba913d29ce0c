package wire

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOwnRequestBytes(t *testing.T) {
	req := WakeFetch.Request(FetchSession{ID: 7})
	if got := req.AppendTo([]byte("x")); string(got) != "x\xa1\x01\x07" || req.Key() != 10004 {
		t.Errorf("key %d, body %x", req.Key(), got)
	}
	if got := req.Reply(struct{}{}, Errorf(kerr.NotController, "no")).AppendTo(nil); string(got) != "\xa3\x01\x18\x29\x02\x62no\x03\xa0" {
		t.Errorf("reply %x", got)
	}
	if err := req.ReadFrom([]byte("\xa2\x01\x08\x09\x01")); err != nil || req.Body.ID != 8 {
		t.Errorf("with a later release's field: %+v, %v", req.Body, err)
	}
}

func TestOwnReplyCarriesBodyOrRefusal(t *testing.T) {
	req := Own[struct{}, []string]{Key: 10099}.Request(struct{}{})
	// CBOR's default decoder refuses both this length and this text.
	body := slices.Repeat([]string{"\xff"}, 140_000)
	got := req.ResponseKind().(*OwnResponse[struct{}, []string])
	if err := got.ReadFrom(req.Reply(body, nil).AppendTo(nil)); err != nil || got.Err() != nil || !slices.Equal(got.Body, body) {
		t.Errorf("%d strings, errors %v and %v", len(got.Body), err, got.Err())
	}
	if err := got.ReadFrom(req.Reply(nil, kerr.StaleBrokerEpoch).AppendTo(nil)); err != nil || !errors.Is(got.Err(), kerr.StaleBrokerEpoch) {
		t.Errorf("errors %v and %v", err, got.Err())
	}
	if err := got.ReadFrom(req.Reply(nil, nil).AppendTo(nil)); err != nil || got.Err() != nil {
		t.Errorf("a reused reply kept its refusal: %v, %v", err, got.Err())
	}
	if key := got.RequestKind().Key(); key != 10099 {
		t.Errorf("the reply belongs to key %d", key)
	}
}

func TestMalformedOwnRequestIsRefused(t *testing.T) {
	for _, body := range []string{"", "\xa1\x03\x9a\x7f\xff\xff\xff", "\xa1\x01\x61x", "\xa0\x00"} {
		if err := ReportLogs.Request(LogReports{}).ReadFrom([]byte(body)); err == nil {
			t.Errorf("%x was accepted", body)
		}
	}
}
