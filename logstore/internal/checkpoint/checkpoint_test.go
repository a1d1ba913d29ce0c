package checkpoint

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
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

var (
	someScrub    = Scrub{Saves: 1, LastBegan: 2, Began: 3, Name: "t", Partition: 4, Offset: 5}
	damagedState = State{Logs: []Log{{
		Name: "t", Unseen: &Unseen{From: 2, To: 3, Doubt: 1, Epochs: true},
		Segments: []Segment{{Size: 9, Holes: []Hole{{From: 2, To: 3, Position: 4, End: 5, Cause: "c", Unreadable: true}}}},
	}}}
)

func TestGoldenBytesOfDamageAndTheScrub(t *testing.T) {
	for want, data := range map[string][]byte{
		"0001e210567b8601020361740405": someScrub.Encode(),
		"000186331d72830000818c6174500000000000000000000000000000000000000000818600090000008186020304056163f5f60000f484020301f5": damagedState.Encode(),
	} {
		if got := hex.EncodeToString(data); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzDecoders(f *testing.F) {
	f.Add(EncodePartitionMetadata(metadata.UUID{1}))
	f.Add(EncodeCleanShutdown(3))
	f.Add(State{}.Encode())
	f.Add(damagedState.Encode())
	f.Add(damagedState.Encode()[headerBytes:])
	f.Add(someScrub.Encode()[headerBytes:])
	f.Fuzz(func(t *testing.T, data []byte) {
		_, notState := Decode(data)
		// Hardly any input has the right CRC, so it is also tried as a body that has.
		sealed := append(binary.BigEndian.AppendUint32([]byte{0, sealVersion}, crc32.Checksum(data, castagnoli)), data...)
		_, notSealedState := Decode(sealed)
		if scrub, err := DecodeScrub(sealed); err == nil && notSealedState == nil && scrub != (Scrub{}) {
			t.Error("the scrub's progress passed for a checkpoint")
		}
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
