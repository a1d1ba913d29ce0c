package fuzz

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
)

var (
	oddNumbers = []int64{
		-1, -1, -2, -3, -6, 0, 1, 2, 3, 101, 127, -128, 1000, math.MaxInt16 - 1, math.MaxInt16, math.MinInt16,
		math.MaxInt32, math.MinInt32, math.MaxInt32 + 1, math.MaxInt64, math.MaxInt64 - 1, math.MinInt64,
	}
	oddTexts = []string{
		"", " ", ".", "..", "../x", "/", "*", "%s%n", "a\x00b", "a\nb", "\xff\xfe", "ü", "(a*)*(", ".*", "__consumer_offsets",
		"__transaction_state", "__cluster_metadata", strings.Repeat("n", 249), strings.Repeat("n", 250), strings.Repeat("long", 8191),
	}
	settingValues = []string{
		"0", "1", "-1", "14", "1048576", "2147483647", "9223372036854775807", "0.5", "NaN", "true", "false", "compact", "delete",
		"compact,delete", "zstd", "gzip", "LogAppendTime", "0:1", "*", "DEBUG",
	}
	usualNumbers = map[string][]int64{
		"Acks": {-1, -1, 1, 0}, "ResourceType": {2, 2, 2, 3, 4, 5, 8, 32}, "NumPartitions": {-1, 1}, "ReplicationFactor": {-1, 1},
		"SessionTimeoutMillis": {10_000}, "TransactionTimeoutMillis": {10_000}, "RebalanceTimeoutMillis": {1, 20},
		"Partition": {0}, "Partitions": {0, 0, 1}, "CurrentLeaderEpoch": {-1, 0}, "ReplicaID": {-1}, "BrokerID": {1}, "BrokerEpoch": {1},
		"ResourcePatternType": {1, 2, 3, 3, 3, 4}, "Operation": {1, 2, 3, 4, 8}, "PermissionType": {1, 2, 3, 3}, "Mechanism": {1, 2}, "Iterations": {4096},
	}
	// usualTexts are by the first of these words that a field's name contains.
	usualTexts = []struct {
		word   string
		values []string
	}{
		{"TransactionalID", []string{"x", "x", "x", "y"}},
		{"Group", []string{"g", "g", "h"}},
		{"CoordinatorKey", []string{"g", "x"}},
		{"MemberID", []string{"", "m"}},
		{"ProtocolType", []string{"consumer"}},
		{"Assignor", []string{"uniform", "range"}},
		{"Regex", []string{"", "t.*"}},
		{"Topic", []string{"t", "t", "t", "u"}},
		{"ResourceName", []string{"t", "t", "1", "", "g"}},
		{"Value", settingValues},
		{"Feature", []string{"group.version", "transaction.version"}},
		{"Principal", []string{"User:bob", "User:bob", "User:*"}},
		{"Host", []string{"*", "*", "192.0.2.1"}},
		{"Mechanism", []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"}},
		{"Type", []string{"user", "client-id", "ip"}},
		{"Key", []string{"producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate", "connection_creation_rate"}},
		{"", []string{"range", "t"}},
	}
)

// generator fills requests with a mix of likely values, values that replies have held, and extremes.
type generator struct {
	*rand.Rand
	// heard holds the latest values of each field of the replies, by its name.
	heard map[string][]reflect.Value
	// oddity is how many fields in a hundred of the present request get an extreme value.
	oddity int
	// room is how many more elements its lists may have.
	room     int
	sequence int32
}

func newGenerator(seed uint64) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 0)), heard: map[string][]reflect.Value{}}
}

func pick[T any](g *generator, from []T) T { return from[g.IntN(len(from))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) odd() bool { return g.IntN(100) < g.oddity }

// request fills in every field but the version.
func (g *generator) request(req kmsg.Request) {
	g.oddity, g.room = pick(g, []int{0, 0, 3, 10, 40}), 3000
	version := req.GetVersion()
	g.fill(reflect.ValueOf(req).Elem(), "")
	req.SetVersion(version)
	spareTheSession(req)
}

func (g *generator) fill(v reflect.Value, name string) {
	if known, ok := g.recall(name, v.Type()); ok {
		v.Set(known)
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		if d, ok := v.Addr().Interface().(interface{ Default() }); ok {
			d.Default()
		}
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() && (field.IsZero() || !g.oneIn(2)) {
				g.fill(field, v.Type().Field(i).Name)
			}
		}
	case reflect.Pointer:
		if g.oneIn(2) {
			v.Set(reflect.New(v.Type().Elem()))
			g.fill(v.Elem(), name)
		}
	case reflect.Slice:
		g.fillList(v, name)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range g.length() {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			g.fill(key, "Name")
			g.fill(value, "Value")
			v.SetMapIndex(key, value)
		}
	case reflect.Array:
		if !g.oneIn(3) {
			g.fill(v.Index(v.Len()-1), name)
		}
	case reflect.String:
		v.SetString(g.text(name))
	case reflect.Bool:
		v.SetBool(g.oneIn(3))
	default:
		v.Set(reflect.ValueOf(g.number(name)).Convert(v.Type()))
	}
}

func (g *generator) fillList(v reflect.Value, name string) {
	if v.Type().Elem().Kind() == reflect.Uint8 {
		v.SetBytes(g.bytes(name))
		return
	}
	if g.oneIn(10) {
		return
	}
	n := g.length()
	v.Set(reflect.MakeSlice(v.Type(), n, n))
	for i := range n {
		g.fill(v.Index(i), name)
	}
}

func (g *generator) length() int {
	n := pick(g, []int{0, 1, 1, 1, 1, 1, 2, 3})
	if g.odd() {
		n = pick(g, []int{0, 5, 30, 1000})
	}
	n = min(n, g.room)
	g.room -= n
	return n
}

func (g *generator) text(name string) string {
	if g.odd() {
		return pick(g, oddTexts)
	}
	for _, usual := range usualTexts {
		if strings.Contains(name, usual.word) {
			return pick(g, usual.values)
		}
	}
	return ""
}

func (g *generator) number(name string) int64 {
	switch {
	case g.odd():
		return pick(g, oddNumbers)
	case usualNumbers[name] != nil:
		return pick(g, usualNumbers[name])
	case strings.HasSuffix(name, "Bytes"):
		return pick(g, []int64{0, 1, 1 << 20})
	}
	return pick(g, []int64{-1, 0, 0, 0, 1, 1, 2})
}

func (g *generator) bytes(name string) []byte {
	var data []byte
	switch name {
	case "Records":
		return g.records()
	case "Metadata":
		data = (&kmsg.ConsumerMemberMetadata{Version: int16(g.IntN(4)), Topics: []string{g.text("Topic")}}).AppendTo(nil)
	case "SASLAuthBytes":
		data = []byte(pick(g, loginMessages))
	case "Salt", "SaltedPassword":
		data = make([]byte, pick(g, []int{32, 64}))
	case "MemberAssignment":
		var assignment kmsg.ConsumerMemberAssignment
		g.fill(reflect.ValueOf(&assignment).Elem(), "")
		data = assignment.AppendTo(nil)
	}
	if g.odd() {
		data = g.mangle(data)
	}
	return data
}

// records is one batch. Its checksum mostly holds even if it is mangled, so that the rest is looked at.
func (g *generator) records() []byte {
	o := batch.BuildOptions{Codec: batch.Codec(g.IntN(5)), Control: g.odd()}
	if g.oneIn(2) {
		o.Idempotent, o.Transactional, o.BaseSequence = true, g.oneIn(2), pick(g, []int32{0, g.sequence})
		g.fill(reflect.ValueOf(&o.ProducerID).Elem(), "ProducerID")
		g.fill(reflect.ValueOf(&o.ProducerEpoch).Elem(), "ProducerEpoch")
	}
	records := make([]batch.Record, 1+g.IntN(3))
	g.sequence = o.BaseSequence + int32(len(records))
	for i := range records {
		records[i] = batch.Record{Timestamp: time.Now().UnixMilli(), Key: []byte(g.text("")), Value: []byte(g.text(""))}
		if g.odd() {
			records[i].Timestamp = pick(g, oddNumbers)
		}
	}
	data := batch.Build(o, records...)
	if !g.odd() {
		return data
	}
	return wiretest.EditBatch(data, func(b *kmsg.RecordBatch) {
		if fields := reflect.ValueOf(b).Elem(); g.oneIn(2) {
			g.fill(fields.Field(g.IntN(fields.NumField()-1)), "") // All but the last are numbers.
		} else {
			b.Records = g.mangle(b.Records)
		}
	})
}

// mangle makes a few of the changes that break decoders: cuts, repeats, flipped bits and huge lengths.
func (g *generator) mangle(data []byte) []byte {
	data = slices.Clone(data)
	for range 1 + g.IntN(3) {
		at := g.IntN(len(data) + 1)
		switch rest := data[at:]; g.IntN(6) {
		case 0:
			data = data[:at]
		case 1:
			data = append(data, rest...)
		case 2:
			copy(rest, binary.BigEndian.AppendUint32(nil, uint32(pick(g, oddNumbers))))
		case 3:
			data = slices.Insert(data, at, binary.AppendUvarint(nil, uint64(uint32(pick(g, oddNumbers))))...)
		default:
			if len(rest) > 0 {
				rest[0] ^= 1 << g.IntN(8)
			}
		}
	}
	return data
}

// worthReusing are the fields whose values only the cluster can give, and how many of each to keep.
var worthReusing = map[string]int{
	"TopicID": 2, "MemberID": 1, "Generation": 1, "MemberEpoch": 1, "ProducerID": 1, "ProducerEpoch": 1,
	"SessionID": 1, "Name": 300, "Dir": 1, "ClusterID": 1, "BrokerEpoch": 1,
}

// hear notes a reply's values, leaving out all that concerns the canary.
func (g *generator) hear(v reflect.Value, name string) {
	switch v = reflect.Indirect(v); {
	case !v.IsValid() || v.IsZero() && !v.CanInt() || isAboutCanary(v):
	case v.Kind() == reflect.String && shutsOut(v.String()):
	case v.Kind() == reflect.Struct:
		if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 && !v.FieldByName("MemberID").IsValid() {
			return
		}
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				g.hear(v.Field(i), field.Name)
			}
		}
	case v.Kind() == reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() == reflect.Struct; i++ {
			g.hear(v.Index(i), name)
		}
	case worthReusing[name] > 0 && (!v.CanInt() || v.Int() >= 0):
		values := g.heard[name]
		g.heard[name] = append(values[max(0, len(values)+1-worthReusing[name]):], v)
	}
}

func isAboutCanary(v reflect.Value) bool {
	if v.Kind() == reflect.Struct {
		v = reflect.Indirect(v.FieldByName("Topic"))
	}
	return v.Kind() == reflect.String && v.String() == canary
}

func (g *generator) recall(name string, want reflect.Type) (reflect.Value, bool) {
	values := g.heard[name]
	if len(values) == 0 || g.oneIn(6) {
		return reflect.Value{}, false
	}
	v := pick(g, values)
	if v.Kind() != want.Kind() || !v.CanConvert(want) {
		return reflect.Value{}, false
	}
	return v.Convert(want), true
}
