package consumer

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/metadata"
)

// GroupOf returns the group of a record, if it is one of this protocol's.
func GroupOf(key []byte) (id string, ok bool) {
	r := kbin.Reader{Src: key}
	kind := r.Int16()
	return r.String(), epochKey <= kind && kind <= progressKey || kind == patternKey
}

// Replay applies a record whose key GroupOf accepts. Each sets only what its key stands
// for, so it does not matter which earlier ones compaction has removed.
func (g *Group) Replay(key, value []byte) error {
	k := kbin.Reader{Src: key}
	kind, _, name := k.Int16(), k.String(), ""
	if kind == epochKey || kind == oldTopicsKey || kind == assignmentEpochKey {
		g.replayedKeys[kind] = value != nil
	} else {
		name = k.String()
	}
	err := k.Complete()
	switch {
	case err != nil:
	case value == nil:
		g.replayTombstone(kind, name)
	default:
		err = g.replayValue(kind, name, value)
	}
	if err != nil {
		return fmt.Errorf("record of type %d of group %q: %w", kind, g.id, err)
	}
	return nil
}

// IsStored reports whether the records replayed so far leave a group.
func (g *Group) IsStored() bool {
	return slices.Contains(g.replayedKeys[:], true) || len(g.members)+len(g.patterns) > 0
}

func (g *Group) replayTombstone(kind int16, name string) {
	switch kind {
	case epochKey:
		g.epoch, g.epochHash = firstEpoch, 0
	case assignmentEpochKey:
		g.assignmentEpoch, g.assignedAt = firstEpoch, time.Time{}
	case patternKey:
		delete(g.patterns, name)
	case profileKey, targetKey, progressKey:
		m := g.replayed(name)
		switch kind {
		case profileKey:
			m.profile = profile{}
		case targetKey:
			m.target = nil
		case progressKey:
			m.progress = newParticipant(name).progress
		}
		if m.subscription == nil && len(m.target) == 0 && m.progress.equal(newParticipant(name).progress) {
			delete(g.members, name)
		}
	}
}

func (g *Group) replayed(memberID string) *participant {
	if g.members[memberID] == nil {
		g.members[memberID] = newParticipant(memberID)
	}
	return g.members[memberID]
}

func (g *Group) replayValue(kind int16, name string, value []byte) error {
	r := &reader{Reader: kbin.Reader{Src: value}}
	if version := r.Int16(); version != valueVersion {
		return fmt.Errorf("it has version %d, and only %d is known", version, valueVersion)
	}
	switch kind {
	case epochKey:
		g.epoch, g.epochHash = r.Int32(), r.taggedInt64()
	case assignmentEpochKey:
		g.assignmentEpoch, g.assignedAt = r.Int32(), time.UnixMilli(r.taggedInt64())
	case profileKey:
		g.replayed(name).profile = r.profile()
	case targetKey:
		g.replayed(name).target = r.holdings(0).partitions()
		r.tag(nil)
	case progressKey:
		g.replayed(name).progress = r.progress()
	case patternKey:
		g.patterns[name] = &pattern{topics: sortedSet(r.strings())}
		r.Span(2 * 8) // The image's offset and the time matter only to Kafka.
		r.tag(nil)
	}
	return errors.Join(r.Complete(), r.fault)
}

// Start builds what follows from the replayed records, and catches up with the topics.
func (g *Group) Start(step *coordinator.Step) {
	g.epoch = max(g.epoch, g.assignmentEpoch)
	for _, m := range g.sortedMembers() {
		if m.subscription == nil {
			delete(g.members, m.id)
			g.deleteMemberRecords(step, m)
			g.stale = true
			continue
		}
		var compiled *regexp.Regexp
		if regex := m.subscription.regex; regex != "" && (g.patterns[regex] == nil || g.patterns[regex].users == 0) {
			compiled, _ = compile(regex) // A pattern works without it.
		}
		m.subscription = g.subscribe(step, m.subscription.interest, compiled)
		g.index(m)
	}
	for _, regex := range slices.Sorted(maps.Keys(g.patterns)) {
		if g.patterns[regex].users == 0 {
			delete(g.patterns, regex)
			step.Write(g.key(patternKey, regex), nil)
		}
	}
	g.startTimers(step)
	g.advance(step)
}

type reader struct {
	kbin.Reader
	fault error
}

// tag reads the tagged fields that end a struct, and gives the one numbered 0 to read.
func (r *reader) tag(read func(*reader)) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		number := r.Uvarint()
		if field := (reader{Reader: kbin.Reader{Src: r.Span(int(r.Uvarint()))}}); number == 0 && read != nil {
			read(&field)
			r.fault = errors.Join(r.fault, field.Complete(), field.fault)
		}
	}
}

func (r *reader) taggedInt64() (n int64) {
	r.tag(func(field *reader) { n = field.Int64() })
	return n
}

func readList[T any](r *reader, readOne func() T) []T {
	var list []T
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		list = append(list, readOne())
	}
	return list
}

func (r *reader) strings() []string { return readList(r, r.CompactString) }

func (r *reader) optionalString() (text string) {
	setIfGiven(&text, r.CompactNullableString())
	return text
}

func (r *reader) profile() (p profile) {
	p.setInstanceID(r.CompactNullableString())
	p.rack, p.client.ID, p.client.Host = r.optionalString(), r.CompactString(), r.CompactString()
	p.subscription = &subscription{interest: interest{names: sortedSet(r.strings()), regex: r.optionalString()}}
	p.rebalanceTimeoutMillis, p.assignor = r.Int32(), r.optionalString()
	r.tag(func(field *reader) { p.classic = field.classicProfile() })
	return p
}

func (r *reader) classicProfile() *classicProfile {
	if isNull := r.Uvarint() == 0; isNull {
		return nil
	}
	c := &classicProfile{sessionTimeoutMillis: r.Int32()}
	c.protocols = readList(r, func() kmsg.JoinGroupRequestProtocol {
		p := kmsg.JoinGroupRequestProtocol{Name: r.CompactString(), Metadata: bytes.Clone(r.CompactBytes())}
		r.tag(nil)
		return p
	})
	if r.tag(nil); len(c.protocols) == 0 {
		r.fault = errors.New("a classic member has no protocols")
	}
	return c
}

func (r *reader) progress() progress {
	p := progress{epoch: r.Int32(), previousEpoch: r.Int32(), state: memberState(r.Int8())}
	p.assigned, p.revoking = r.holdings(max(p.epoch, 0)), r.holdings(max(p.epoch, 0))
	r.tag(nil)
	return p
}

// holdings takes since for the epoch of partitions that were stored without one.
func (r *reader) holdings(since int32) holdings {
	held := slices.Concat(readList(r, func() holdings {
		topic, indexes := metadata.UUID(r.Uuid()), readList(r, r.Int32)
		var epochs []int32
		r.tag(func(field *reader) { epochs = readList(field, field.Int32) })
		held := make(holdings, len(indexes))
		for i, index := range indexes {
			if held[i] = (holding{metadata.PartitionID{Topic: topic, Index: index}, since}); len(epochs) == len(indexes) {
				held[i].since = epochs[i]
			}
		}
		return held
	})...)
	return slices.CompactFunc(held.with(nil), func(a, b holding) bool { return a.PartitionID == b.PartitionID })
}
