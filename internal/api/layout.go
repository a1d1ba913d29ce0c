package api

import (
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kmsg turns two bytes of a frame into a struct, and three into a map. So the
// requests that may be large are measured before they are decoded.
const (
	maxDecodedBytes = 64 << 20
	// A request may decode to freeDecodedBytes, plus maxExpansion times its size.
	freeDecodedBytes = 64 << 10
	maxExpansion     = 32

	// Upper estimates of what kmsg allocates.
	structBytes    = 96
	stringBytes    = 24 // besides the text
	tagBytes       = 512
	worstExpansion = 160
)

// layout is as much of a struct's encoding as it takes to find its arrays.
type layout []field

type field struct {
	kind     fieldKind
	size     int // of a fixed field, or of each number in an array
	from, to int16
	element  layout
	ownTags  uint32 // tags below this are plain fields of the element
}

type fieldKind uint8

const (
	kindFixed fieldKind = iota
	kindText
	kindBytes
	kindNumbers
	kindQuestions // numbers that are each answered with a struct
	kindTexts
	kindStructs
)

var (
	text   = field{kind: kindText, to: math.MaxInt16}
	texts  = field{kind: kindTexts, to: math.MaxInt16}
	blob   = field{kind: kindBytes, to: math.MaxInt16}
	int32s = field{kind: kindNumbers, size: 4, to: math.MaxInt16}

	partitionsAsked = field{kind: kindQuestions, size: 4, to: math.MaxInt16}
	// topic is a name before version 13 of Produce and Fetch, and an ID from then on.
	topicName, topicID = text.until(12), fixed(16).since(13)
	// aclFields are those of an ACL, and of a filter for ACLs.
	aclFields = layout{fixed(1), text, fixed(1).since(1), text, text, fixed(2)}
)

func fixed(size int) field { return field{kind: kindFixed, size: size, to: math.MaxInt16} }
func structs(element ...field) field {
	return field{kind: kindStructs, element: element, to: math.MaxInt16}
}
func (f field) since(v int16) field   { f.from = v; return f }
func (f field) until(v int16) field   { f.to = v; return f }
func (f field) tagged(n uint32) field { f.ownTags = n; return f }

var layouts = map[kmsg.Key]layout{
	kmsg.Produce: {text.since(3), fixed(6), structs(topicName, topicID, structs(fixed(4), blob))},
	kmsg.Fetch: {
		fixed(4).until(14), fixed(8), fixed(4).since(3), fixed(1).since(4), fixed(8).since(7),
		structs(topicName, topicID, structs(fixed(16), fixed(8).since(5), fixed(4).since(9), fixed(4).since(12)).tagged(2)),
		structs(topicName, topicID, int32s).since(7), text.since(11),
	},
	kmsg.ListOffsets: {
		fixed(4), fixed(1).since(2), structs(text, structs(fixed(12), fixed(4).since(4), fixed(4).until(0))), fixed(4).since(10),
	},
	kmsg.Metadata:             {structs(fixed(16).since(10), text), fixed(1).since(4), fixed(1).since(8).until(10), fixed(1).since(8)},
	kmsg.OffsetForLeaderEpoch: {fixed(4).since(3), structs(text, structs(fixed(8), fixed(4).since(2)))},
	kmsg.CreateTopics:         {structs(text, fixed(6), structs(fixed(4), int32s), structs(text, text)), fixed(4), fixed(1).since(1)},
	kmsg.DeleteTopics:         {texts.until(5), structs(text, fixed(16)).since(6), fixed(4)},
	kmsg.DeleteRecords:        {structs(text, structs(fixed(12))), fixed(4)},
	kmsg.DescribeProducers:    {structs(text, partitionsAsked)},
	kmsg.WriteTxnMarkers:      {structs(fixed(11), structs(text, partitionsAsked), fixed(4), fixed(1).since(2))},
	kmsg.CreatePartitions:     {structs(text, fixed(4), structs(int32s)), fixed(5)},
	kmsg.DescribeConfigs:      {structs(fixed(1), text, texts), fixed(1).since(1), fixed(1).since(3)},
	kmsg.ElectLeaders:         {fixed(1).since(1), structs(text, partitionsAsked), fixed(4)},
	kmsg.AlterPartition: {fixed(12), structs(text.until(1), fixed(16).since(2),
		structs(fixed(8), int32s.until(2), structs(fixed(12)).since(3), fixed(1).since(1), fixed(4)))},
	kmsg.Envelope: {blob, blob, blob},

	kmsg.AlterPartitionAssignments:  {fixed(4), fixed(1).since(1), structs(text, structs(fixed(4), int32s))},
	kmsg.ListPartitionReassignments: {fixed(4), structs(text, int32s)},
	kmsg.AlterReplicaLogDirs:        {structs(text, structs(text, partitionsAsked))},
	kmsg.DescribeLogDirs:            {structs(text, int32s)},

	kmsg.FindCoordinator: {text.until(3), fixed(1).since(1), texts.since(4)},
	kmsg.JoinGroup:       {text, fixed(4), fixed(4).since(1), text, text.since(5), text, structs(text, blob), text.since(8)},
	kmsg.SyncGroup:       {text, fixed(4), text, text.since(3), text.since(5), text.since(5), structs(text, blob)},
	kmsg.LeaveGroup:      {text, text.until(2), structs(text, text, text.since(5)).since(3)},
	kmsg.DescribeGroups:  {texts, fixed(1).since(3)},
	kmsg.DeleteGroups:    {texts},
	kmsg.OffsetDelete:    {text, structs(text, structs(fixed(4)))},
	kmsg.TxnOffsetCommit: {
		text, text, fixed(10), fixed(4).since(3), text.since(3), text.since(3),
		structs(text.until(5), fixed(16).since(6), structs(fixed(12), fixed(4).since(2), text)),
	},
	kmsg.OffsetCommit: {
		text, fixed(4).since(1), text.since(1), text.since(7), fixed(8).since(2).until(4),
		structs(text.until(9), fixed(16).since(10), structs(fixed(12), fixed(8).since(1).until(1), fixed(4).since(6), text)),
	},
	kmsg.OffsetFetch: {
		text.until(7), structs(text, int32s).until(7),
		structs(text, text.since(9), fixed(4).since(9), structs(text.until(9), fixed(16).since(10), int32s)).since(8), fixed(1).since(7),
	},

	kmsg.AddPartitionsToTxn: {
		text.until(3), fixed(10).until(3), structs(text, partitionsAsked).until(3),
		structs(text, fixed(11), structs(text, partitionsAsked)).since(4),
	},
	kmsg.DescribeTransactions: {texts},

	kmsg.ConsumerGroupHeartbeat: {text, text, fixed(4), text, text, fixed(4), texts, text.since(1), text, structs(fixed(16), int32s)},
	kmsg.ConsumerGroupDescribe:  {texts, fixed(1)},

	kmsg.DescribeACLs:                 aclFields,
	kmsg.CreateACLs:                   {structs(aclFields...)},
	kmsg.DeleteACLs:                   {structs(aclFields...)},
	kmsg.DescribeUserSCRAMCredentials: {structs(text)},
	kmsg.AlterUserSCRAMCredentials:    {structs(text, fixed(1)), structs(text, fixed(5), blob, blob)},
	kmsg.DescribeClientQuotas:         {structs(text, fixed(1), text), fixed(1)},
	kmsg.AlterClientQuotas:            {structs(structs(text, text), structs(text, fixed(9))), fixed(1)},
}

// decodedSize estimates the memory that decoding body takes, and refuses a body
// that is cut short or would take too much.
func (l layout) decodedSize(body []byte, version int16, flexible bool) (int, error) {
	m := measure{Reader: kbin.Reader{Src: body}, version: version, flexible: flexible}
	m.walk(l, 0)
	if err := m.Complete(); err != nil {
		return 0, err
	}
	if limit := min(maxDecodedBytes, freeDecodedBytes+maxExpansion*len(body)); m.total > limit {
		return 0, fmt.Errorf("its %d bytes would decode to about %d, over the limit of %d; send fewer entries at a time", len(body), m.total, limit)
	}
	return m.total, nil
}

type measure struct {
	kbin.Reader
	version  int16
	flexible bool
	total    int
}

func (m *measure) walk(l layout, ownTags uint32) {
	for i := range l {
		if f := &l[i]; f.from <= m.version && m.version <= f.to {
			m.field(f)
		}
	}
	if !m.flexible {
		return
	}
	for n := m.Uvarint(); n > 0 && m.Ok(); n-- {
		tag := m.Uvarint()
		if value := m.Span(int(m.Uvarint())); tag >= ownTags {
			m.total += tagBytes + len(value)*worstExpansion // It may hold tags in turn.
		}
	}
}

func (m *measure) field(f *field) {
	switch f.kind {
	case kindFixed:
		m.Span(f.size)
	case kindText:
		m.text()
	case kindBytes:
		m.Span(m.length())
	case kindNumbers:
		m.total += 2 * len(m.Span(m.length()*f.size))
	case kindQuestions:
		m.total += structBytes * (len(m.Span(m.length()*f.size)) / f.size)
	case kindTexts:
		for n := m.length(); n > 0 && m.Ok(); n-- {
			m.text()
		}
	case kindStructs:
		for n := m.length(); n > 0 && m.Ok(); n-- {
			m.total += structBytes
			m.walk(f.element, f.ownTags)
		}
	}
}

func (m *measure) text() {
	var n int
	if m.flexible {
		n = m.length()
	} else {
		n = max(int(m.Int16()), 0)
	}
	m.total += stringBytes + len(m.Span(n))
}

// length reads the length of an array or of bytes. Null counts as empty.
func (m *measure) length() int {
	if m.flexible {
		return max(int(m.Uvarint())-1, 0)
	}
	return max(int(m.Int32()), 0)
}
