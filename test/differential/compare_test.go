//go:build interop

package differential

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

var (
	subscripts           = regexp.MustCompile(`\[[^]]*]`)
	subscriptsWithDigits = regexp.MustCompile(`\[[^]]*\d[^]]*]`)
	briefNoise           = regexp.MustCompile(`,"UnknownTags":\{}|"TopicID":\[(0,){15}0],?|"`)
)

// A comparison is that of the two replies to one request.
type comparison struct {
	session
	req kmsg.Request
}

func (s session) compare(req kmsg.Request, kafka, kontiki kmsg.Response) {
	s.run.compared[apiVersion{kmsg.Key(req.Key()), req.GetVersion()}]++
	c, api := comparison{s, req}, kmsg.NameForKey(req.Key())
	switch {
	case kafka == nil && kontiki == nil:
	case kafka == nil:
		c.differ(api, "closes", "replies")
	case kontiki == nil:
		c.differ(api, "replies", "closes")
	default:
		dropIdleAborts(kafka)
		dropIdleAborts(kontiki)
		sortForbidden(kafka)
		sortForbidden(kontiki)
		c.values(api, reflect.ValueOf(kafka), reflect.ValueOf(kontiki))
	}
}

// differ records a difference, in the form that declared_test.go describes.
func (c comparison) differ(path string, kafka, kontiki any) {
	line := fmt.Sprintf("%s v%d %s: Kafka %v, Kontiki %v", c.label, c.req.GetVersion(), path, kafka, kontiki)
	for _, d := range declared {
		if d.matches(line) {
			c.run.occurred[d.title] = true
			return
		}
	}
	kind := subscripts.ReplaceAllString(path, "")
	if c.undeclared[kind] == nil {
		c.undeclared[kind] = map[string]string{}
	}
	c.undeclared[kind][fmt.Sprint(c.label, subscriptsWithDigits.ReplaceAllString(path, ""), kafka, kontiki)] =
		fmt.Sprintf("%s\n\tto node %d: %s", line, c.node, brief(c.req))
}

func (c comparison) values(path string, kafka, kontiki reflect.Value) {
	plain := subscripts.ReplaceAllString(path, "")
	field := plain[strings.LastIndexByte(plain, '.')+1:]
	switch kind := kafka.Kind(); {
	case slices.Contains(c.ignored, field), nullIsEmpty[field] && kind == reflect.Slice && kafka.Len()+kontiki.Len() == 0:
	case prose[field]:
		if says(kafka) && !says(kontiki) {
			c.differ(path, show(kafka), show(kontiki))
		}
	case (kind == reflect.Pointer || kind == reflect.Slice) && kafka.IsNil() != kontiki.IsNil() && (kind == reflect.Pointer || kafka.Len()+kontiki.Len() == 0):
		c.differ(path, show(kafka), show(kontiki))
	case kind == reflect.Pointer:
		if !kafka.IsNil() {
			c.values(path, kafka.Elem(), kontiki.Elem())
		}
	case field == "RecordBatches" && kafka.Type() == reflect.TypeFor[[]byte]():
		c.lists(path, reflect.ValueOf(decodeBatches(kafka.Bytes())), reflect.ValueOf(decodeBatches(kontiki.Bytes())))
	case kind == reflect.Struct && field != "UnknownTags":
		c.structs(path, kafka, kontiki)
	case kind == reflect.Slice && kafka.Type().Elem().Kind() == reflect.Struct:
		c.lists(path, kafka, kontiki)
	case !c.same(plain, field, kafka.Interface(), kontiki.Interface()):
		c.differ(path, show(kafka), show(kontiki))
	}
}

func (c comparison) same(path, field string, kafka, kontiki any) bool {
	if same := equivalent[path]; same != nil {
		return same(kafka, kontiki)
	}
	if chosen, ok := chosenByServer[field]; ok && reflect.TypeOf(kafka) == reflect.TypeOf(chosen.none) {
		return c.run.aliases.pair(field, kafka, kontiki)
	}
	if text, ok := kafka.(string); ok {
		return strings.NewReplacer(c.kafka.Host, c.kontiki.Host, c.kafka.Dir, c.kontiki.Dir).Replace(text) == kontiki
	}
	return reflect.DeepEqual(kafka, kontiki) || strings.Contains(field, "Time") && c.isRecent(kafka) && c.isRecent(kontiki)
}

func (c comparison) isRecent(value any) bool {
	millis, ok := value.(int64)
	return ok && millis >= c.run.started.UnixMilli() && millis <= time.Now().UnixMilli()
}

func (c comparison) structs(path string, kafka, kontiki reflect.Value) {
	// With another outcome, the other fields are bound to differ.
	code := kafka.FieldByName("ErrorCode")
	if ours := kontiki.FieldByName("ErrorCode"); code.IsValid() && !code.Equal(ours) {
		c.differ(path+".ErrorCode", codeName(code), codeName(ours))
		return
	}
	for f := range kafka.Type().Fields() {
		theirs, ours := kafka.FieldByIndex(f.Index), kontiki.FieldByIndex(f.Index)
		switch {
		case f.Name != "ProducerID" || !code.IsValid() || code.IsZero():
			c.values(path+"."+f.Name, theirs, ours)
		case !theirs.Equal(ours): // Beside an error it is a filler, which may be 0, and must not be paired.
			c.differ(path+"."+f.Name, theirs, ours)
		}
	}
}

func (c comparison) lists(path string, kafka, kontiki reflect.Value) {
	byPosition := ordered[subscripts.ReplaceAllString(path, "")]
	theirs := identities(kafka, byPosition, c.run.aliases.forKontiki)
	ours := identities(kontiki, byPosition, func(_ string, id any) any { return id })
	for i, id := range theirs {
		if j := slices.Index(ours, id); j >= 0 {
			c.values(path+"["+id+"]", kafka.Index(i), kontiki.Index(j))
		} else {
			c.differ(path+"["+id+"]", "has it", "lacks it")
		}
	}
	for _, id := range ours {
		if !slices.Contains(theirs, id) {
			c.differ(path+"["+id+"]", "lacks it", "has it")
		}
	}
}

// identities names each item of a list. The second item of one name is "name#2".
func identities(list reflect.Value, byPosition bool, translate func(field string, id any) any) (ids []string) {
	seen := map[string]int{}
	for _, item := range list.Seq2() {
		var parts []string
		for _, name := range identifying {
			if f := reflect.Indirect(item.FieldByName(name)); f.IsValid() && f.Interface() != "" {
				parts = append(parts, fmt.Sprint(f))
			}
		}
		if f := item.FieldByName("TopicID"); len(parts) == 0 && f.IsValid() {
			parts = append(parts, fmt.Sprintf("%x", translate("TopicID", f.Interface())))
		}
		if f := item.FieldByName("ProducerID"); f.IsValid() && !item.FieldByName("TransactionalID").IsValid() {
			parts = append(parts, fmt.Sprint(translate("ProducerID", f.Interface())))
		}
		if f := item.FieldByName("MemberID"); f.IsValid() {
			parts = append(parts, fmt.Sprint(translate("MemberID", f.Interface())))
		}
		id := strings.Join(parts, " ")
		if byPosition {
			id = ""
		}
		if seen[id]++; seen[id] > 1 || id == "" {
			id += fmt.Sprint("#", seen[id])
		}
		ids = append(ids, id)
	}
	return ids
}

// says is false for "NONE", which some of Kafka's replies give as the message of no error.
func says(text reflect.Value) bool {
	return !text.IsNil() && text.Elem().Len() > 0 && text.Elem().String() != "NONE"
}

func show(v reflect.Value) string {
	if v = reflect.Indirect(v); !v.IsValid() || v.Kind() == reflect.Slice && v.IsNil() {
		return "null"
	}
	if v.Kind() == reflect.String {
		return fmt.Sprintf("%.200q", v)
	}
	return fmt.Sprintf("%.200s", fmt.Sprint(v))
}

func codeName(code reflect.Value) string {
	if code.Int() == 0 {
		return "NONE"
	}
	return kerr.TypedErrorForCode(int16(code.Int())).Message
}

// A fetchedBatch is compared in place of its bytes, which hold times and producer IDs.
type fetchedBatch struct {
	kmsg.RecordBatch
	CRCMatches bool
	Expanded   []byte // the records, decompressed
	// CutBytes is the length of a last batch that a size limit cut short.
	CutBytes int
}

func decodeBatches(data []byte) (batches []fetchedBatch) {
	for len(data) > 0 {
		var decoded fetchedBatch
		b, rest, err := batch.Next(data)
		if err != nil || decoded.ReadFrom(b) != nil {
			return append(batches, fetchedBatch{RecordBatch: kmsg.RecordBatch{ProducerID: -1}, CutBytes: len(data)})
		}
		decoded.CRC, decoded.CRCMatches = 0, b.CheckCRC() == nil
		if decoded.Expanded, err = kgo.DefaultDecompressor().Decompress(decoded.Records, kgo.CompressionCodecType(b.Codec())); err != nil {
			decoded.Expanded = []byte(err.Error())
		}
		batches, data = append(batches, decoded), rest
	}
	return batches
}
