//go:build sim

package sim

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// logger puts a process's log in the trace, for as long as it lives.
func (w *world) logger(p *process) hclog.Logger {
	if w.trace == nil {
		return hclog.NewNullLogger()
	}
	return hclog.New(&hclog.LoggerOptions{Name: p.host.name, Level: hclog.Debug, DisableTime: true, Output: logWriter{w, p}})
}

type logWriter struct {
	w *world
	p *process
}

func (l logWriter) Write(line []byte) (int, error) {
	if !l.p.dead {
		l.w.note("%s", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// describe puts a frame into words. Of Kontiki's own requests it gives only the key.
func (s *stream) describe(frame []byte) string {
	if frame == nil {
		return "closed"
	}
	frame = frame[wire.SizeBytes:]
	if _, isRequest := s.sink.(*session); isRequest {
		header, body, _ := wire.ParseRequestHeader(frame)
		req := kmsg.RequestForKey(header.Key)
		if req == nil {
			return fmt.Sprint("request ", header.Key)
		}
		req.SetVersion(header.Version)
		if s.asked == nil {
			s.asked = map[uint32]kmsg.Request{}
		}
		s.asked[uint32(header.CorrelationID)] = req
		return kmsg.NameForKey(header.Key) + spellBody(req, body)
	}
	req := s.back.asked[binary.BigEndian.Uint32(frame)]
	if req == nil || req.Key() == kmsg.ApiVersions.Int16() {
		return "reply"
	}
	_, body, _ := wire.ParseResponseHeader(frame, req.Key(), req.GetVersion())
	return "reply to " + kmsg.NameForKey(req.Key()) + spellBody(req.ResponseKind(), body)
}

func spellBody(message interface{ ReadFrom([]byte) error }, body []byte) string {
	if err := message.ReadFrom(body); err != nil {
		return err.Error()
	}
	return spell("", reflect.ValueOf(message))
}

// spell leaves out fields that are 0, -1 or empty.
func spell(name string, v reflect.Value) string {
	var parts []string
	switch kind := v.Kind(); {
	case v.IsZero(), v.CanInt() && v.Int() == -1, name == "Version", name == "UnknownTags", strings.HasSuffix(name, "MaxBytes"):
		return ""
	case name == "ErrorCode":
		return kerr.TypedErrorForCode(int16(v.Int())).Message
	case name == "Records", name == "RecordBatches":
		for b, rest, err := batch.Next(v.Bytes()); err == nil; b, rest, err = batch.Next(rest) {
			parts = append(parts, spellBatch(b))
		}
	case kind == reflect.Array:
		return fmt.Sprintf("%.4s", metadata.UUID(v.Convert(reflect.TypeFor[[16]byte]()).Interface().([16]byte)))
	case kind == reflect.Pointer:
		return spell(name, v.Elem())
	case kind == reflect.Struct:
		for field, value := range v.Fields() {
			if text := spell(field.Name, value); text != "" {
				parts = append(parts, field.Name+"="+text)
			}
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return fmt.Sprintf("(%d bytes)", v.Len())
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Int32:
		for _, element := range v.Seq2() {
			parts = append(parts, spell("", element))
		}
		return strings.Join(parts, ",")
	default:
		return fmt.Sprint(v)
	}
	if len(parts) == 0 {
		return ""
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func spellBatch(b batch.Batch) string {
	return fmt.Sprintf("[%d-%d epoch %d, producer %d/%d sequence %d]",
		b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
}

func spellPartition(p *metadata.Partition) string {
	return fmt.Sprintf("leader %d in epoch %d/%d, replicas %v +%v -%v, ISR %v, ELR %v, last known %v",
		p.Leader, p.LeaderEpoch, p.Epoch, p.Replicas, p.Adding, p.Removing, p.ISR, p.ELR, p.LastKnownELR)
}

// describe tells how every partition stands.
func (w *world) describe() string {
	var text strings.Builder
	for topic := range w.image.Topics() {
		for index, p := range topic.Partitions() {
			fmt.Fprintf(&text, "  %s-%d: %s", topic.Name, index, spellPartition(p))
			for _, b := range w.brokers {
				if c := b.copyOf(metadata.PartitionID{Topic: topic.ID, Index: index}); c != nil {
					fmt.Fprintf(&text, "; %s has %v", b.name, c.bounds)
				}
			}
			text.WriteString("\n")
		}
	}
	return text.String()
}
