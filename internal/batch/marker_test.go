package batch

import (
	"encoding/hex"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestAMarkerSurvivesBuildingAndStamping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Make[Marker]().Draw(t, "marker")
		b := want.Build(time.UnixMilli(1000))
		stamped, changed, _, err := new(Sifter).Sift(b, 5000, func(Entry) bool { return true })
		if horizon, has := stamped.DeleteHorizon(); err != nil || !changed || !has || horizon != 5000 {
			t.Fatalf("the horizon is %d: %v", horizon, err)
		}
		for _, b := range []Batch{b, stamped} {
			if got, isMarker := b.Marker(); !isMarker || got != want || b.CheckCRC() != nil || b.MaxTimestamp() != 1000 || b.BaseSequence() != -1 {
				t.Fatalf("got %+v from %x", got, b)
			}
		}
	})
}

func TestAMarkersRecordIsKafkas(t *testing.T) {
	b := Marker{ProducerID: 9, Commit: true, CoordinatorEpoch: 0x0102}.Build(time.Now())
	if got, want := hex.EncodeToString(b[HeaderBytes:]), "20000000"+"0800000001"+"0c000000000102"+"00"; got != want || b.flags() != 0x30 {
		t.Errorf("got record %s with attributes %x, want %s", got, b.flags(), want)
	}
}

func TestOtherBatchesHoldNoMarker(t *testing.T) {
	control, value := BuildOptions{ProducerID: 1, Control: true}, make([]byte, markerValueBytes)
	for name, b := range map[string]Batch{
		"data":         Build(BuildOptions{ProducerID: 1, Transactional: true}, Record{Key: []byte{0, 0, 0, 1}, Value: value}),
		"emptied":      new(Sifter).Empty(Marker{}.Build(time.Now())),
		"another type": Build(control, Record{Key: []byte{0, 0, 0, 2}, Value: value}),
		"short key":    Build(control, Record{Key: []byte{0, 0}, Value: value}),
		"short value":  Build(control, Record{Key: []byte{0, 0, 0, 1}}),
	} {
		if m, isMarker := b.Marker(); isMarker {
			t.Errorf("%s: got %+v", name, m)
		}
	}
}
