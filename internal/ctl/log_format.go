package ctl

import (
	"bufio"
	"fmt"
	"strconv"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// dumpedBatch is a batch's header, and its JSON.
type dumpedBatch struct {
	Type          string `json:"type"`
	Position      int64  `json:"position"`
	Bytes         int    `json:"bytes"`
	BaseOffset    int64  `json:"baseOffset"`
	LastOffset    int64  `json:"lastOffset"`
	Records       int32  `json:"records"`
	CRCValid      bool   `json:"crcValid"`
	Codec         string `json:"codec"`
	LeaderEpoch   int32  `json:"leaderEpoch"`
	MaxTimestamp  int64  `json:"maxTimestamp"`
	LogAppendTime bool   `json:"logAppendTime"`
	ProducerID    int64  `json:"producerId"`
	ProducerEpoch int16  `json:"producerEpoch"`
	BaseSequence  int32  `json:"baseSequence"`
	LastSequence  int32  `json:"lastSequence"`
	Transactional bool   `json:"transactional"`
	Control       bool   `json:"control"`
	DeleteHorizon *int64 `json:"deleteHorizonTimestamp"` // When compaction may drop the batch's tombstones.
}

func newDumpedBatch(b batch.Batch, position int64, crcValid bool) dumpedBatch {
	var horizon *int64
	if millis, ok := b.DeleteHorizon(); ok {
		horizon = &millis
	}
	return dumpedBatch{
		"batch", position, b.Size(), b.BaseOffset(), b.LastOffset(), b.RecordCount(), crcValid, b.Codec().String(), b.LeaderEpoch(),
		b.MaxTimestamp(), b.IsLogAppendTime(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LastSequence(),
		b.IsTransactional(), b.IsControl(), horizon,
	}
}

// dumpFormat is how log dump prints. The writer keeps its first error, so only a line's last write is checked.
type dumpFormat struct {
	w      *bufio.Writer
	asJSON bool
}

func (f dumpFormat) file(kind, path string) error {
	if f.asJSON {
		return writeJSON(f.w, struct {
			Type string `json:"type"`
			Path string `json:"path"`
		}{kind, path})
	}
	_, err := fmt.Fprintln(f.w, kind, printable(path))
	return err
}

func (f dumpFormat) damage(d *damage) error {
	if f.asJSON {
		return writeJSON(f.w, struct {
			Type string `json:"type"`
			*damage
		}{"damage", d})
	}
	_, err := fmt.Fprintf(f.w, "damage position=%d: %s\n", d.Position, printable(d.Problem))
	return err
}

func (f dumpFormat) batch(b dumpedBatch) error {
	if f.asJSON {
		return writeJSON(f.w, b)
	}
	crc, clock := "ok", "max-time"
	if !b.CRCValid {
		crc = "bad"
	}
	if b.LogAppendTime {
		clock = "append-time"
	}
	fmt.Fprintf(f.w, "batch position=%d bytes=%d offsets=%d..%d records=%d crc=%s codec=%s leader-epoch=%d %s=%s",
		b.Position, b.Bytes, b.BaseOffset, b.LastOffset, b.Records, crc, b.Codec, b.LeaderEpoch, clock, dumpedTime(b.MaxTimestamp))
	if b.ProducerID >= 0 {
		fmt.Fprintf(f.w, " producer=%d producer-epoch=%d", b.ProducerID, b.ProducerEpoch)
	}
	if b.BaseSequence >= 0 {
		fmt.Fprintf(f.w, " sequences=%d..%d", b.BaseSequence, b.LastSequence)
	}
	if b.DeleteHorizon != nil {
		fmt.Fprintf(f.w, " delete-horizon=%s", dumpedTime(*b.DeleteHorizon))
	}
	if b.Transactional {
		fmt.Fprint(f.w, " transactional")
	}
	if b.Control {
		fmt.Fprint(f.w, " control")
	}
	return f.w.WriteByte('\n')
}

// record prints r, with what its key and value mean if that is not nil.
func (f dumpFormat) record(r batch.Record, decoded any) error {
	if f.asJSON {
		headers := make([]jsonPair, len(r.Headers))
		for i, h := range r.Headers {
			headers[i] = newJSONPair(h.Key, h.Value)
		}
		return writeJSON(f.w, struct {
			Type      string     `json:"type"`
			Offset    int64      `json:"offset"`
			Timestamp int64      `json:"timestamp"`
			Headers   []jsonPair `json:"headers"`
			jsonPair
			Decoded any `json:"decoded,omitempty"`
		}{"record", r.Offset, r.Timestamp, headers, newJSONPair(r.Key, r.Value), decoded})
	}
	fmt.Fprintf(f.w, "  record offset=%d time=%s", r.Offset, dumpedTime(r.Timestamp))
	for _, h := range r.Headers {
		fmt.Fprintf(f.w, " header=%s:%s", quoted(h.Key), quoted(h.Value))
	}
	if decoded != nil {
		fmt.Fprint(f.w, " decoded=")
		return writeJSON(f.w, decoded)
	}
	_, err := fmt.Fprintf(f.w, " key=%s value=%s\n", quoted(r.Key), quoted(r.Value))
	return err
}

func dumpedTime(timestamp int64) string {
	if timestamp == batch.NoTimestamp {
		return absent
	}
	return formatTime(time.UnixMilli(timestamp))
}

// quoted escapes all that printable does, and keeps null apart from "null".
func quoted(data []byte) string {
	if data == nil {
		return "null"
	}
	return strconv.Quote(string(data))
}
