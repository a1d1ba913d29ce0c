package api

import (
	"cmp"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	// batchFrameBytes is a batch's offset and length, which the length does not count.
	batchFrameBytes = 12
	// mostFramesRead bounds the reads for one reply. Where it has more batches, one matters little.
	mostFramesRead = 64
)

// limitFetch keeps a reply near what the client can pay for. It still has at least one batch.
func limitFetch(client *quota.Client, req *kmsg.FetchRequest) {
	req.MaxBytes = int32(min(float64(req.MaxBytes), client.Savings(quota.Fetch)+client.Slice(quota.Fetch)+1))
}

// chargeRecords charges what a fetch has found. A limit on size may have cut a last batch short, which the
// client drops and asks for again. One that is at its quota would lose up to half its rate, so it is not sent such pieces.
func chargeRecords(client *quota.Client, records []vfs.Range) {
	if total := totalLength(records); float64(total) > client.Savings(quota.Fetch) {
		reads := mostFramesRead
		for i := range records {
			if r := &records[i]; r.Length > total/mostFramesRead {
				r.Length = wholeBatches(*r, &reads)
			}
		}
	}
	client.Charge(quota.Fetch, float64(totalLength(records)))
}

func totalLength(records []vfs.Range) (total int) {
	for i := range records {
		total += records[i].Length
	}
	return total
}

// wholeBatches is the length of r without a last batch that is cut short. In any doubt it is all of r.
func wholeBatches(r vfs.Range, reads *int) int {
	frame := make([]byte, batchFrameBytes)
	for whole := 0; *reads > 0; *reads-- {
		end := whole + batchFrameBytes
		if end <= r.Length {
			if _, err := r.Source.ReadAt(frame, r.Offset+int64(whole)); err != nil {
				break
			}
			end += int(binary.BigEndian.Uint32(frame[batchFrameBytes-4:]))
		}
		if end > r.Length {
			return cmp.Or(whole, r.Length)
		}
		whole = end
	}
	return r.Length
}
