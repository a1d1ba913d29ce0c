package checkpoint

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/metadata"
)

func TestAStateSurvivesAndAnyFlippedByteIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		state := State{CleanEpoch: metadata.BrokerEpoch(rapid.Int64().Draw(t, "epoch"))}
		for _, offset := range rapid.SliceOf(rapid.Int64()).Draw(t, "offsets") {
			state.Logs = append(state.Logs, Log{Name: "t", Start: offset, Segments: []Segment{{Base: offset}}, Epochs: []Epoch{{Offset: offset}}})
		}
		data := state.Encode()
		if decoded, err := Decode(data); err != nil || !bytes.Equal(decoded.Encode(), data) {
			t.Fatalf("decoded %+v, %v", decoded, err)
		}
		data[rapid.IntRange(0, len(data)-1).Draw(t, "byte")] ^= rapid.ByteMin(1).Draw(t, "flip")
		if _, err := Decode(data); err == nil {
			t.Fatal("took a garbled checkpoint")
		}
	})
}

func TestAStateHoldsMoreThanCBORsDefaultLimit(t *testing.T) {
	if _, err := Decode(State{Logs: []Log{{Segments: make([]Segment, 140_000)}}}.Encode()); err != nil {
		t.Fatal(err)
	}
}

func TestTextFilesMayComeFromAnEditor(t *testing.T) {
	id := metadata.NewUUID()
	if got, err := DecodePartitionMetadata([]byte("\uFEFFversion: 0 \r\ntopic_id:  " + id.String() + "\r\n")); got != id {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := DecodeCleanShutdown([]byte("\uFEFF{ \"version\": 0, \"brokerEpoch\": 5 }\r\n")); got != 5 {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzDecoders(f *testing.F) {
	f.Add(EncodePartitionMetadata(metadata.UUID{1}))
	f.Add(EncodeCleanShutdown(3))
	f.Add(State{}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		_, notState := Decode(data)
		_, notMetadata := DecodePartitionMetadata(data)
		epoch, notMarker := DecodeCleanShutdown(data)
		if notMarker != nil && epoch != metadata.NoBrokerEpoch {
			t.Errorf("a bad marker gave epoch %d", epoch)
		}
		if notState == nil && (notMetadata == nil || notMarker == nil) {
			t.Error("one file passed for another")
		}
	})
}
