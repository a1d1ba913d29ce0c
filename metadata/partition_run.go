package metadata

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
)

// A partitionRun is consecutive SetPartition records as stored. They are nearly all of a large
// entry or snapshot, and CBOR maps would take four times the bytes and ten times as long to read.
type partitionRun struct {
	packed []byte
	topic  UUID
	index  int32
}

// The flags that begin each record say which of its parts are there.
const (
	withTopic = 1 << iota
	withISR   // Else it equals the replicas.
	withRareParts
	knownFlags = 1<<iota - 1
)

func (p *Partition) rareLists() [5]*[]BrokerID {
	return [...]*[]BrokerID{&p.ELR, &p.LastKnownELR, &p.Adding, &p.Removing, &p.Offline}
}

func (p *Partition) hasRareParts() bool {
	return p.Moving() || len(p.ELR)+len(p.LastKnownELR)+len(p.Offline) > 0 || p.RemovalEpoch != 0 || p.Throttle != 0 || p.LeastStart != 0
}

func (r *partitionRun) add(topic UUID, index int32, p *Partition) {
	var flags byte
	if topic != r.topic {
		flags |= withTopic
	}
	if !slices.Equal(p.ISR, p.Replicas) {
		flags |= withISR
	}
	if p.hasRareParts() {
		flags |= withRareParts
	}
	out := append(r.packed, flags) //nolint:gocritic // It is assigned back below.
	if flags&withTopic != 0 {
		out, r.topic, r.index = append(out, topic[:]...), topic, 0
	}
	out = appendNumbers(out, index-r.index, int32(p.Leader), int32(p.LeaderEpoch), p.Epoch)
	out = appendList(out, p.Replicas)
	if flags&withISR != 0 {
		out = appendList(out, p.ISR)
	}
	if flags&withRareParts != 0 {
		for _, ids := range p.rareLists() {
			out = appendList(out, *ids)
		}
		out = appendNumbers(out, int64(p.RemovalEpoch), p.Throttle, p.LeastStart)
	}
	r.packed, r.index = out, index
}

func appendNumbers[N ~int32 | ~int64](out []byte, numbers ...N) []byte {
	for _, n := range numbers {
		out = binary.AppendVarint(out, int64(n))
	}
	return out
}

func appendList(out []byte, ids []BrokerID) []byte {
	return appendNumbers(binary.AppendVarint(out, int64(len(ids))), ids...)
}

func decodePartitionRun(body []byte) ([]Record, error) {
	var in runReader
	var records []Record
	in.err = decoding.Unmarshal(body, &in.packed)
	for in.err == nil && len(in.packed) > 0 {
		records = append(records, in.next())
	}
	if in.err != nil {
		return nil, fmt.Errorf("%T: %w", SetPartition{}, in.err)
	}
	return records, nil
}

var errBrokenRun = errors.New("it is cut short, or a number is out of range")

// runReader consumes a run. What it returns means nothing once err is set.
type runReader struct {
	partitionRun
	err error
}

func (in *runReader) next() SetPartition {
	flags := in.packed[0]
	if in.packed = in.packed[1:]; flags&^knownFlags != 0 {
		in.err = fmt.Errorf("flags %#x are unknown to this release", flags)
		return SetPartition{}
	}
	if flags&withTopic != 0 {
		in.packed, in.index = in.packed[copy(in.topic[:], in.packed):], 0
	}
	in.index += in.int32()
	p := Partition{Leader: BrokerID(in.int32()), LeaderEpoch: LeaderEpoch(in.int32()), Epoch: in.int32(), Replicas: in.list()}
	if p.ISR = p.Replicas; flags&withISR != 0 {
		p.ISR = in.list()
	}
	if flags&withRareParts != 0 {
		for _, ids := range p.rareLists() {
			*ids = in.list()
		}
		p.RemovalEpoch, p.Throttle, p.LeastStart = LeaderEpoch(in.int32()), in.int64(), in.int64()
	}
	return SetPartition{in.topic, in.index, p}
}

func (in *runReader) int64() int64 {
	n, size := binary.Varint(in.packed)
	if size <= 0 {
		in.err = errBrokenRun
		return 0
	}
	in.packed = in.packed[size:]
	return n
}

func (in *runReader) int32() int32 {
	n := in.int64()
	if n < math.MinInt32 || n > math.MaxInt32 {
		in.err = errBrokenRun
	}
	return int32(n)
}

func (in *runReader) list() []BrokerID {
	length := in.int64()
	if length < 0 || length > int64(len(in.packed)) {
		in.err = errBrokenRun
	}
	if length == 0 || in.err != nil {
		return nil
	}
	ids := make([]BrokerID, length)
	for i := range ids {
		ids[i] = BrokerID(in.int32())
	}
	return ids
}
