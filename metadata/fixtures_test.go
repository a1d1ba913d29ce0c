package metadata

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite the golden files in testdata")

// failer is what testing.T, testing.B and rapid.T have in common.
type failer interface {
	Helper()
	Fatal(args ...any)
}

func uuid(n int) (id UUID) {
	binary.BigEndian.PutUint64(id[:], uint64(n)*0x9e3779b97f4a7c15)
	return id
}

func apply(t failer, img *Image, batch ...Record) (*Image, Delta) {
	t.Helper()
	next, delta, err := img.Apply(batch)
	if err != nil {
		t.Fatal(err)
	}
	return next, delta
}

func snapshotOf(t failer, img *Image) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := img.WriteSnapshot(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func healthy() Partition {
	return Partition{Replicas: []BrokerID{1, 2, 3}, ISR: []BrokerID{1, 2, 3}, Leader: 1}
}

func topicWith(id UUID, name string, partitions int32) []Record {
	records := []Record{CreateTopic{ID: id, Name: name}}
	for i := range partitions {
		records = append(records, SetPartition{id, i, healthy()})
	}
	return records
}

// everyKind uses each kind of record and each of their fields.
func everyKind() Entry {
	return Entry{ID: uuid(1), Time: time.UnixMilli(1_700_000_000_000), Cause: "example", Records: []Record{
		SetClusterID{"q1Sh-9_ISia_zwGINzRvyQ"},
		SetFeature{formatFeature, 1},
		SetVoter{101, uuid(2), "c1:9093"},
		RemoveVoter{102},
		RegisterBroker{Broker{
			ID: 1, Epoch: 7, Incarnation: uuid(3), Rack: "east", Endpoints: []Endpoint{{"SSL", "b1", 9093, 1}},
			Directories: []UUID{uuid(4)}, Features: map[string]VersionRange{formatFeature: {1, 1}},
			Fenced: true, ShuttingDown: true, RegisteredAt: 3, LostDirectory: true,
		}},
		ChangeBroker{1, 7, true, true},
		SetNodeConfig{NoBroker, "min.insync.replicas", new("2")},
		CreateTopic{uuid(5), "orders", map[string]string{"segment.ms": "9", "retention.ms": "5"}},
		SetTopicConfig{uuid(5), "segment.ms", nil},
		SetPartition{uuid(5), 0, Partition{[]BrokerID{1, 2, 3}, []BrokerID{2}, []BrokerID{1}, []BrokerID{3}, 2, 4, 6, 3, []BrokerID{1}, []BrokerID{3}, 5000, []BrokerID{3}, 77}},
		SetOfflineDirs{1, 7, []string{"/disk2"}},
		RegisterBroker{Broker{ID: 4, Epoch: 6}},
		UnregisterBroker{4},
		CreateTopic{ID: uuid(6), Name: "gone"},
		DeleteTopic{uuid(6)},
		ReserveProducerIDs{1000},
		SetGeneration{Generation{1_700_000_000, true, 1_000_004}, []UUID{uuid(25)}},
		SetUnconfirmed{uuid(5), true},
		SetGroupConfig{"billing", "consumer.session.timeout.ms", new("50000")},
		CordonDirectories{1, []UUID{uuid(4)}},
		SetPlan{&Plan{
			uuid(19), PlanRunning, []BrokerID{3}, "ops@admin", 1_700_000_000_000, 5000, 4, MoveCount{5, 50}, MoveCount{2, 20}, MoveCount{1, 10},
			[]PlannedMove{{uuid(5), 0, []BrokerID{2, 3}, []BrokerID{1, 2}, 10}},
		}},
		QueueMoves{[]PlannedMove{{uuid(5), 1, []BrokerID{3}, []BrokerID{1}, 10}, {uuid(5), 2, []BrokerID{3}, []BrokerID{2}, 10}}},
		DequeueMoves{[]int{0}},
		SetLease{Lease{1, true, true, uuid(3), uuid(7), "ops@admin", 1_700_000_000_000}},
		SetLease{Lease{Node: 101}},
		EndLease{101},
		SetRoll{&Roll{uuid(8), "ops@admin", 1_700_000_000_000, []BrokerID{101}}},
		AddACL{ACL{2, prefixed, "ord", "User:alice", "10.0.0.0/8", 3, 3}},
		RemoveACL{ACL{3, literal, "billing", "User:*", "*", 2, 2}},
		SetScramCredential{"alice", ScramSHA512, &ScramCredential{[]byte("salt"), []byte("stored"), []byte("server"), 4096}},
		SetScramCredential{"bob", ScramSHA256, nil},
		SetClientQuota{QuotaEntity{User: QuotaName{Named: true, Name: "alice"}, ClientID: QuotaName{Default: true}}, "request_percentage", new(12.5)},
		SetClientQuota{QuotaEntity{IP: QuotaName{Named: true, Name: "10.0.0.1"}}, "connection_creation_rate", nil},
		SetRemote{uuid(5), 0, Remote{3, uuid(34), 4, 10, 70, 1, 3, 2, 5000, 1_700_000_000_000}},
	}}
}

// golden returns the bytes that testdata/name holds as hexadecimal, having checked that got equals them.
func golden(t *testing.T, name string, got []byte) []byte {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		var text strings.Builder
		for line := range slices.Chunk(got, 32) {
			text.WriteString(hex.EncodeToString(line) + "\n")
		}
		if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want := must(hex.DecodeString(strings.Join(strings.Fields(string(must(os.ReadFile(path)))), "")))
	if !bytes.Equal(got, want) {
		t.Errorf("the encoding differs from %s, so it needs a new version:\n got %x\nwant %x", path, got, want)
	}
	return want
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}
