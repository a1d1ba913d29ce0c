package wire

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Any tag is read as far as it holds whole epochs, and those reach a follower unchanged.
func FuzzFetchEpochs(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte("one epoch...and another.rest"))
	f.Fuzz(func(t *testing.T, value []byte) {
		given, sent := kmsg.NewFetchResponseTopicPartition(), kmsg.NewFetchResponseTopicPartition()
		given.UnknownTags.Set(epochsTag, value)
		SetFetchEpochs(&sent, FetchEpochs(&given))
		resp := &kmsg.FetchResponse{Version: 18, Topics: []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{sent}}}}
		encoded, _ := AppendFetchResponse(nil, resp, func(int, int) int { return 0 }, nil)
		got := kmsg.FetchResponse{Version: 18}
		if err := got.ReadFrom(encoded); err != nil {
			t.Fatal(err)
		}
		var arrived []byte
		got.Topics[0].Partitions[0].UnknownTags.Each(func(_ uint32, v []byte) { arrived = v })
		if want := value[:len(value)/12*12]; !bytes.Equal(arrived, want) {
			t.Errorf("got %x, want %x", arrived, want)
		}
	})
}
