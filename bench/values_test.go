package main

import (
	"bytes"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestValuesInFlightKeepTheirSerialNumbers(t *testing.T) {
	const size, records = 100, 50
	for name, values := range map[string]valueSource{"zero": zeroValues(size), "counting": countingValues(size, records), "event": eventValues(size)} {
		inFlight := map[int64]*kgo.Record{}
		for serial := int64(-1); serial < records; serial++ {
			inFlight[serial] = &kgo.Record{Value: values(nil, serial)}
		}
		for serial, record := range inFlight {
			if serialOf(record) != serial || len(record.Value) != size {
				t.Errorf("%s value %d has the number %d and %d bytes", name, serial, serialOf(record), len(record.Value))
			}
		}
	}
}

func TestEventsCompressAsLogsDo(t *testing.T) {
	batch := []byte(strings.Join(eventTexts(bulkRecordBytes), ""))[:variantBatchBytes]
	for name, codec := range map[string]kgo.CompressionCodec{"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			t.Fatal(err)
		}
		compressed, _ := compressor.Compress(new(bytes.Buffer), batch)
		if times := float64(len(batch)) / float64(len(compressed)); times < 2.5 || times > 6 {
			t.Errorf("%s shrinks a batch %.1f times, want 2.5 to 6", name, times)
		}
	}
}
