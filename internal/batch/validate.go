package batch

import (
	"math"
	"time"
)

// Rules are the limits that a produced batch must meet.
type Rules struct {
	// MaxBytes bounds the batch as sent and as stored, and MaxExpandedBytes a
	// compressed batch's records once expanded.
	MaxBytes, MaxExpandedBytes int
	// MaxRecordBytes, unless 0, bounds each record of a batch that is sent compressed.
	MaxRecordBytes int
	// RequireKeys refuses records whose key is null.
	RequireKeys bool
	// Recompress stores a batch that came with another codec under Compression.
	Recompress  bool
	Compression Compression
	Now         time.Time
	// LogAppendTime stamps the batch with Now, whatever its records say.
	LogAppendTime bool
	// TimestampBeforeMax and TimestampAfterMax bound how far a record's time may
	// be from Now (KIP-937). math.MaxInt64 is no limit.
	TimestampBeforeMax, TimestampAfterMax time.Duration
	// AllowZstd is false before Produce v7 (KIP-110).
	AllowZstd bool
	// Allowance, if set, is what the batches of one request may still expand to.
	// Validate takes from it, for a batch that it refuses too.
	Allowance *int
}

// Validate checks the bytes that a client produced to one partition, which must
// be exactly one batch, and returns that batch ready to append. It corrects the
// maximum timestamp and the CRC in place. Only for misnumbered records, or
// another codec, is the result a new batch. Every error is an *Error.
func Validate(records []byte, r Rules) (Batch, error) {
	b, err := onlyBatch(records)
	if err != nil {
		return nil, err
	}
	if err := r.checkEnvelope(b); err != nil {
		return nil, err
	}
	if err := r.checkHeader(b); err != nil {
		return nil, err
	}
	s := r.newSurvey(b)
	if err := r.walk(&s, b); err != nil {
		return nil, err
	}
	if s.misnumbered {
		if b, err = r.renumber(b); err != nil {
			return nil, err
		}
	}
	if r.LogAppendTime {
		s.maxTimestamp = r.Now.UnixMilli()
	}
	b.stamp(s.maxTimestamp, r.LogAppendTime)
	if r.changesCodec(b) {
		return r.Compression.recompress(b, r.MaxBytes, r.MaxExpandedBytes)
	}
	return b, nil
}

func (r *Rules) changesCodec(b Batch) bool { return r.Recompress && b.Codec() != r.Compression.Codec }

func (r *Rules) newSurvey(b Batch) survey {
	s := survey{base: b.baseTimestamp(), maxTimestamp: NoTimestamp, minKeyBytes: math.MinInt, maxRecordBytes: math.MaxInt}
	s.earliest, s.latest = r.timeRange()
	if r.RequireKeys {
		s.minKeyBytes = 0
	}
	if r.MaxRecordBytes > 0 && b.Codec() != None {
		s.maxRecordBytes = r.MaxRecordBytes
	}
	return s
}

// walk keeps a small request of many batches from costing minutes of expansion.
func (r *Rules) walk(s *survey, b Batch) error {
	if r.Allowance == nil || b.Codec() == None {
		return s.walk(b, r.MaxExpandedBytes)
	}
	if *r.Allowance <= 0 {
		return errorf(TooLarge, "the request's earlier batches have expanded past its limit; send this one in another request")
	}
	defer func() { *r.Allowance -= s.expandedBytes }()
	return s.walk(b, r.MaxExpandedBytes)
}

// minLegacyBytes is the size of the smallest message of magic 0. Kafka calls
// a smaller length corrupt, and a well-framed message of an old format invalid.
const minLegacyBytes = 26

func onlyBatch(records []byte) (Batch, error) {
	b := Batch(records)
	switch {
	case len(b) >= atLeaderEpoch && b.Size() < minLegacyBytes:
		return nil, errorf(Corrupt, "the batch claims %d bytes, but its header alone takes %d", b.Size(), HeaderBytes)
	case len(b) <= atMagic:
		return nil, errorf(InvalidRecord, "a partition's records must be one batch, but these %d bytes hold none", len(b))
	case b.Magic() < 0 || b.Magic() > magic:
		return nil, errorf(Corrupt, "the batch has unknown magic %d", b.Magic())
	case b.Size() > len(b):
		return nil, errorf(InvalidRecord, "the batch claims %d bytes, but only %d were sent", b.Size(), len(b))
	case b.Magic() != magic:
		return nil, errorf(InvalidRecord, "the records have magic %d; only %d is accepted", b.Magic(), magic)
	}
	b, rest, err := Next(records)
	if len(rest) > 0 && err == nil {
		// Kafka drops a partial second batch and acknowledges the request, which loses records.
		return nil, errorf(InvalidRecord, "a partition's records must be exactly one batch, but %d bytes follow the first", len(rest))
	}
	return b, err
}

// checkEnvelope holds the checks that Kafka makes up to the CRC, in its order.
func (r *Rules) checkEnvelope(b Batch) error {
	switch {
	case b.Codec() == Zstd && !r.AllowZstd:
		return errorf(UnsupportedCodec, "zstd needs version 7 or later of the Produce request")
	case b.BaseOffset() != 0:
		return errorf(InvalidRecord, "the batch has base offset %d; a producer must send 0", b.BaseOffset())
	case len(b) > r.MaxBytes:
		return r.tooLarge(b)
	}
	return b.CheckCRC()
}

func (r *Rules) tooLarge(b Batch) error {
	return errorf(TooLarge, "the batch has %d bytes; max.message.bytes is %d", len(b), r.MaxBytes)
}

func (r *Rules) checkHeader(b Batch) error {
	switch {
	case b.RecordCount() <= 0:
		return errorf(InvalidRecord, "the batch counts %d records; it needs at least 1", b.RecordCount())
	case b.NextOffset() != int64(b.RecordCount()):
		return errorf(InvalidRecord, "the batch counts %d records, but its last offset delta is %d", b.RecordCount(), b.LastOffset())
	case b.IsControl():
		return errorf(InvalidRecord, "clients may not write control batches")
	case b.IsTransactional() && b.ProducerID() < 0:
		return errorf(InvalidRecord, "a transactional batch needs a producer ID")
	case b.ProducerID() >= 0 && b.BaseSequence() < 0:
		return errorf(InvalidRecord, "the batch of producer %d has the negative sequence number %d", b.ProducerID(), b.BaseSequence())
	case b.IsLogAppendTime() && (r.LogAppendTime || b.MaxTimestamp() == NoTimestamp):
		// In the other cases Kafka accepts the batch and clears the flag.
		return errorf(InvalidTimestamp, "a producer may not set the timestamp type to LogAppendTime")
	}
	return nil
}

// timeRange is the span of acceptable timestamps, ends included.
func (r *Rules) timeRange() (earliest, latest int64) {
	earliest, latest = math.MinInt64, math.MaxInt64
	if r.LogAppendTime {
		return earliest, latest
	}
	if r.TimestampBeforeMax != math.MaxInt64 {
		earliest = r.Now.UnixMilli() - r.TimestampBeforeMax.Milliseconds()
	}
	if r.TimestampAfterMax != math.MaxInt64 {
		latest = r.Now.UnixMilli() + r.TimestampAfterMax.Milliseconds()
	}
	return earliest, latest
}

// renumber rebuilds an uncompressed batch whose offset deltas do not count up
// from 0. Kafka stores such a batch as sent, so its producer must work here too,
// but consumers would then see repeated or foreign offsets. Like Kafka, we refuse
// a compressed one, unless its codec has to change in any case.
func (r *Rules) renumber(b Batch) (_ Batch, err error) {
	if b.Codec() != None && r.changesCodec(b) {
		if b, err = (Compression{Codec: None}).recompress(b, r.MaxBytes, r.MaxExpandedBytes); err != nil {
			return nil, err
		}
	}
	if b.Codec() != None {
		return nil, errorf(InvalidRecord, "the offset deltas of the batch's %d records do not count up from 0", b.RecordCount())
	}
	b.stamp(b.MaxTimestamp(), false) // Records must give the times that were checked.
	w := builder{options: BuildOptions{
		Transactional: b.IsTransactional(), Idempotent: true,
		ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), BaseSequence: b.BaseSequence(),
	}}
	for record, err := range b.Records(r.MaxBytes) {
		if err != nil {
			return nil, err
		}
		w.add(record)
	}
	if b = w.finish(); len(b) > r.MaxBytes {
		return nil, r.tooLarge(b)
	}
	return b, nil
}
