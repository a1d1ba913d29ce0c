//go:build interop

package differential

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
)

type alias struct {
	kind  string
	value any
}

// aliases pairs, one to one, the values that Kafka made up with those that Kontiki did.
type aliases struct{ inKontiki, inKafka map[alias]any }

func newAliases() aliases { return aliases{map[alias]any{}, map[alias]any{}} }

// pair reports whether two values of a field stand for each other, as any two new ones do.
func (a aliases) pair(field string, kafka, kontiki any) bool {
	chosen := chosenByServer[field]
	if kafka == chosen.none || kontiki == chosen.none {
		return kafka == kontiki
	}
	theirs, ours := alias{chosen.kind, kafka}, alias{chosen.kind, kontiki}
	if a.inKontiki[theirs] == nil && a.inKafka[ours] == nil {
		a.inKontiki[theirs], a.inKafka[ours] = kontiki, kafka
	}
	return a.inKontiki[theirs] == kontiki
}

// forKontiki returns a value that has no alias as it is.
func (a aliases) forKontiki(field string, kafka any) any {
	if ours := a.inKontiki[alias{chosenByServer[field].kind, kafka}]; ours != nil {
		return ours
	}
	return kafka
}

// translate copies a request that is in Kafka's terms into Kontiki's.
func (a aliases) translate(req kmsg.Request) kmsg.Request {
	return a.copy("", reflect.ValueOf(req)).Interface().(kmsg.Request)
}

func (a aliases) copy(field string, v reflect.Value) reflect.Value {
	out := reflect.New(v.Type()).Elem()
	out.Set(v)
	switch {
	case v.Kind() == reflect.Struct:
		for f := range v.Type().Fields() {
			if f.IsExported() {
				out.FieldByIndex(f.Index).Set(a.copy(f.Name, v.FieldByIndex(f.Index)))
			}
		}
	case v.Kind() != reflect.Pointer && v.Kind() != reflect.Slice:
		out.Set(reflect.ValueOf(a.forKontiki(field, v.Interface())))
	case v.IsNil():
	case v.Kind() == reflect.Pointer:
		out.Set(a.copy(field, v.Elem()).Addr())
	case v.Type() == reflect.TypeFor[[]byte]():
		if field == "Records" {
			out.SetBytes(a.translateBatch(v.Bytes()))
		}
	default:
		out.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		for i := range v.Len() {
			out.Index(i).Set(a.copy(field, v.Index(i)))
		}
	}
	return out
}

func (a aliases) translateBatch(records []byte) []byte {
	b, rest, err := batch.Next(records)
	if err != nil || len(rest) > 0 || b.CheckCRC() != nil {
		return records
	}
	return wiretest.EditBatch(b, func(b *kmsg.RecordBatch) { b.ProducerID = a.forKontiki("ProducerID", b.ProducerID).(int64) })
}
