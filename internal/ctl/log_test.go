package ctl

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const firstSegment = "00000000000000000000.log"

// numbered gives the batches consecutive offsets.
func numbered(batches ...batch.Batch) []batch.Batch {
	var next int64
	for _, b := range batches {
		b.Assign(next, 4)
		next = b.NextOffset()
	}
	return batches
}

func oneOfEachCodec() (batches []batch.Batch) {
	for codec := batch.None; codec <= batch.Zstd; codec++ {
		batches = append(batches, batch.Build(batch.BuildOptions{Codec: codec}, batch.Record{Value: []byte(codec.String()), Timestamp: 1000}))
	}
	return numbered(batches...)
}

// expectDump writes data to a file of that name, and checks the dump's standard output followed by standard error.
func expectDump(t *testing.T, name string, data []byte, flags string, wantStatus int, patterns ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	if status := Main(t.Context(), append(strings.Fields("log dump "+flags), path), nil, &output, &output); status != wantStatus {
		t.Fatalf("status %d\n%s", status, &output)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(output.String()) {
			t.Errorf("no match for %q in:\n%s", pattern, &output)
		}
	}
}

func TestDumpShowsEveryCodec(t *testing.T) {
	segment, position := slices.Concat(oneOfEachCodec()...), 0
	for i, b := range oneOfEachCodec() {
		expectDump(t, firstSegment, segment, "", 0, fmt.Sprintf(
			`^batch position=%d bytes=%d offsets=%d\.\.%[3]d records=1 crc=ok codec=%v leader-epoch=4 max-time=1970-01-01T00:00:01.000Z\n`+
				`  record offset=%[3]d time=1970-01-01T00:00:01.000Z key=null value="%[4]v"$`, position, len(b), i, b.Codec()))
		position += len(b)
	}
	expectDump(t, "copy", segment, "--no-records", 0, `\Asegment \S+\n(batch .*\n){5}\z`)
	expectDump(t, firstSegment, nil, "", 0, `\Asegment \S+\n\z`)
}

func TestDumpShowsTransactionsAndAwkwardBytes(t *testing.T) {
	producer := batch.BuildOptions{ProducerID: 7, ProducerEpoch: 2, BaseSequence: 10, Transactional: true}
	data := batch.Build(producer, batch.Record{Key: []byte("null"), Value: []byte("\x1b\xff\u202e"), Headers: []batch.Header{{Key: []byte("h\n")}}})
	producer.Control, producer.BaseSequence = true, -1
	marker := batch.Build(producer, batch.Record{Key: []byte{0, 0, 0, 1}, Value: (&kmsg.EndTxnMarker{CoordinatorEpoch: 3}).AppendTo(nil)})
	segment := slices.Concat(numbered(data, marker)...)
	expectDump(t, firstSegment, segment, "", 0,
		` producer=7 producer-epoch=2 sequences=10\.\.10 transactional$`, regexp.QuoteMeta(` header="h\n":null key="null" value="\x1b\xff\u202e"`),
		` producer-epoch=2 transactional control\n.* decoded=\{"kind":"commit","coordinatorEpoch":3\}$`)
	expectDump(t, firstSegment, segment, "--json", 0,
		`^\{"type":"batch","position":0,.*"crcValid":true,.*"producerId":7,"producerEpoch":2,"baseSequence":10,`,
		`^\{"type":"record","offset":0,.*"key":"null","value":"G//igK4=","valueEncoding":"base64"\}$`)
}

func TestDumpShowsTheDeleteHorizon(t *testing.T) {
	b := batch.Build(batch.BuildOptions{}, batch.Record{Key: []byte("k"), Timestamp: 2000})
	b[22] |= 0x40 // The flag that makes the base timestamp a horizon.
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], crc32.MakeTable(crc32.Castagnoli)))
	expectDump(t, firstSegment, b, "", 0, ` delete-horizon=1970-01-01T00:00:02.000Z$`)
}

func TestDumpDecodesTheOffsetsTopic(t *testing.T) {
	offsetKey := (&kmsg.OffsetCommitKey{Version: 1, Group: "g", Topic: "t", Partition: 2}).AppendTo(nil)
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "t", Partitions: []int32{2}}}}
	group := kmsg.GroupMetadataValue{Version: 3, ProtocolType: "consumer", Generation: 6, Members: []kmsg.GroupMetadataValueMember{{MemberID: "m", Assignment: assignment.AppendTo(nil)}}}
	segment := batch.Build(batch.BuildOptions{},
		batch.Record{Key: offsetKey, Value: (&kmsg.OffsetCommitValue{Version: 3, Offset: 40, LeaderEpoch: 1}).AppendTo(nil)},
		batch.Record{Key: offsetKey},
		batch.Record{Key: (&kmsg.GroupMetadataKey{Version: 2, Group: "g"}).AppendTo(nil), Value: group.AppendTo(nil)},
		batch.Record{Key: []byte{0, 99}, Value: []byte("new")})
	patterns := []string{
		`\{"kind":"offset","group":"g","topic":"t","partition":2,"offset":40,"leaderEpoch":1,`, `"partition":2,"deleted":true\}$`,
		`\{"kind":"group","group":"g",.*"generation":6,.*"assignment":\{"t":\[2\]\}`, `key="\\x00c" value="new"$`,
	}
	expectDump(t, "__consumer_offsets-7/"+firstSegment, segment, "", 0, patterns...)
	expectDump(t, firstSegment, segment, "--offsets-decoder", 0, patterns...)
	expectDump(t, firstSegment, segment, "", 0, `offset=1 \S+ key="\\x00\\x01.* value=null$`)
}

func TestDumpReportsDamageByPosition(t *testing.T) {
	second := len(oneOfEachCodec()[0])
	for name, c := range map[string]struct {
		damage func(s []byte) []byte
		want   string
	}{
		"torn header": {func(s []byte) []byte { return s[:second+20] }, `the tail is torn: the file ends 20 bytes into a batch's header\nkctl`},
		"torn body":   {func(s []byte) []byte { return s[:second+70] }, `the tail is torn: the file ends 70 bytes into a batch of \d+\nkctl`},
		"zeros":       {func(s []byte) []byte { return append(s[:second], make([]byte, 4096)...) }, `zeros stand where a batch should`},
		"magic":       {func(s []byte) []byte { s[second+16] = 9; return s }, `the batch has magic 9`},
		"length":      {func(s []byte) []byte { s[second+8] = 0x7f; return s }, `the batch claims \d{10} bytes, and --max-batch-bytes is 134217728`},
		"crc":         {func(s []byte) []byte { s[second+65]++; return s }, `the batch states CRC (.*\n)+.*value="zstd"`},
		"offset":      {func(s []byte) []byte { binary.BigEndian.PutUint64(s[second:], 0); return s }, `the offsets go back from 1 to 0`},
	} {
		t.Run(name, func(t *testing.T) {
			segment := c.damage(slices.Concat(oneOfEachCodec()...))
			expectDump(t, firstSegment, segment, "", 1,
				fmt.Sprintf(`value="none"\n(batch .*\n)?damage position=%d: %s`, second, c.want), fmt.Sprintf(`^kctl: \S+ is damaged at position %d, .*\n\z`, second))
			expectDump(t, firstSegment, segment, "--json", 1, fmt.Sprintf(`^\{"type":"damage","position":%d,"problem":"`, second))
		})
	}
	large := batch.Build(batch.BuildOptions{Codec: batch.Gzip}, batch.Record{Value: make([]byte, 100_000)})
	expectDump(t, firstSegment, large, "--max-batch-bytes 1000", 1, `^damage position=0: .*the limit is 1000`)
}

func TestDumpRefusesWhatIsNoSegment(t *testing.T) {
	for name, data := range map[string]string{"server.log": strings.Repeat("started\n", 20), "00000000000000000000.index": "", "short": "0\n"} {
		expectDump(t, name, []byte(data), "", 1, `\Akctl: \S+ is not a log segment`)
	}
	var stderr strings.Builder
	status := Main(t.Context(), []string{"log", "dump", t.TempDir(), filepath.Join(t.TempDir(), firstSegment)}, nil, &stderr, &stderr)
	if !regexp.MustCompile(`^kctl: \S+ is a directory; .*/\*\.log; .*no such file or directory\n$`).MatchString(stderr.String()) || status != 1 {
		t.Errorf("status %d, %s", status, &stderr)
	}
}

// dumpJSON checks that every line is JSON, and that the dump fails just if it shows damage.
func dumpJSON(t rapid.TB, d segmentDump, segment []byte) (records int) {
	var out bytes.Buffer
	d.path, d.limit, d.format = firstSegment, 1<<20, dumpFormat{bufio.NewWriter(&out), true}
	failure := d.run(context.Background(), bytes.NewReader(segment))
	if err := d.format.w.Flush(); err != nil {
		t.Fatal(err)
	}
	lines := make(map[string]int)
	for line := range bytes.Lines(out.Bytes()) {
		var object struct{ Type string }
		if err := json.Unmarshal(line, &object); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		lines[object.Type]++
	}
	if (failure != nil) != (lines["damage"] > 0) {
		t.Fatalf("failure %v after:\n%s", failure, &out)
	}
	return lines["record"]
}

func TestDumpPrintsAllThatPrecedesACut(t *testing.T) {
	batches := oneOfEachCodec()
	segment := slices.Concat(batches...)
	rapid.Check(t, func(t *rapid.T) {
		cut, whole := rapid.IntRange(0, len(segment)).Draw(t, "cut"), 0
		for whole < len(batches) && len(slices.Concat(batches[:whole+1]...)) <= cut {
			whole++
		}
		if got := dumpJSON(t, segmentDump{}, segment[:cut]); got != whole {
			t.Fatalf("printed %d records, want %d", got, whole)
		}
	})
}

func FuzzDump(f *testing.F) {
	f.Add([]byte(slices.Concat(oneOfEachCodec()...)), []byte{0, 2, 0, 1, 'g'}, []byte{0, 3})
	f.Fuzz(func(t *testing.T, segment, key, value []byte) {
		sound := batch.Build(batch.BuildOptions{}, batch.Record{Key: key, Value: value})
		d := segmentDump{dumpFlags: dumpFlags{offsetsDecoder: len(segment)%2 == 0, transactionsDecoder: true}}
		if dumpJSON(t, d, append(sound, segment...)) == 0 && len(sound) <= 1<<20 {
			t.Fatal("the sound batch was not printed")
		}
	})
}
