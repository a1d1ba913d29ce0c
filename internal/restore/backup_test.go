package restore

import (
	"bytes"
	"encoding/hex"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

var update = flag.Bool("update", false, "rewrite the golden file in testdata")

func example(t testing.TB, cluster string) (Backup, []byte) {
	t.Helper()
	img, _, err := metadata.Empty().Apply([]metadata.Record{
		metadata.SetClusterID{ID: cluster},
		metadata.CreateTopic{ID: metadata.UUID{1}, Name: "orders"},
		metadata.SetPartition{Topic: metadata.UUID{1}, State: metadata.Partition{Replicas: []metadata.BrokerID{1}, Leader: metadata.NoBroker}},
	})
	if err != nil {
		t.Fatal(err)
	}
	b := Backup{time.UnixMilli(1_700_000_000_000), img}
	data, err := b.encode()
	if err != nil {
		t.Fatal(err)
	}
	return b, data
}

func decodeBytes(data []byte) (Backup, error) { return decode(bytes.NewReader(data), int64(len(data))) }

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestBackupGoldenBytes(t *testing.T) {
	const path = "testdata/backup.hex"
	want, data := example(t, "first")
	var text strings.Builder
	for line := range slices.Chunk(data, 32) {
		text.WriteString(hex.EncodeToString(line) + "\n")
	}
	if *update {
		if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if golden, err := os.ReadFile(path); err != nil || string(golden) != text.String() {
		t.Fatalf("the encoding differs from %s (%v), so it needs a new version:\n%s", path, err, text.String())
	}
	got, err := decodeBytes(data)
	if err != nil || !got.Taken.Equal(want.Taken) || got.Image.ClusterID() != "first" || got.Image.Topic("orders") == nil {
		t.Errorf("decoded %+v, %v", got, err)
	}
}

func TestNoDamagedBackupIsAccepted(t *testing.T) {
	_, data := example(t, "first")
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 0x10
		if _, err := decodeBytes(flipped); err == nil {
			t.Errorf("accepted a change of byte %d", i)
		}
		if _, err := decodeBytes(data[:i]); i >= len(magic) {
			wantError(t, err, "cut short")
		} else if err == nil {
			t.Errorf("accepted %d bytes", i)
		}
	}
	for text, bad := range map[string][]byte{
		"is empty":                      nil,
		"not a Kontiki metadata backup": []byte("node.id=1\n"),
		"format version 2":              slices.Concat(data[:4], []byte{2}, data[5:]),
		"its checksum is":               slices.Concat(data[:6], []byte{9}, data[7:]),
		"and should have":               append(slices.Clone(data), 0),
	} {
		_, err := decodeBytes(bad)
		wantError(t, err, text)
	}
}

func TestWriteFileReplacesOnlyABackupOfTheSameCluster(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "backup")
	b, data := example(t, "first")
	_, foreign := example(t, "second")
	for refusal, old := range map[string][]byte{"is not a backup": []byte("node.id=1\n"), `cluster "second"`: foreign, "": data[:30]} {
		if err := os.WriteFile(path, old, 0o644); err != nil {
			t.Fatal(err)
		}
		err := b.WriteFile(path)
		if refusal != "" {
			wantError(t, err, refusal)
		} else if info, statErr := os.Stat(path); err != nil || statErr != nil || info.Mode() != 0o600 {
			t.Fatalf("replacing a damaged backup: %v, %v, %v", err, info, statErr)
		} else {
			old = data
		}
		if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, old) {
			t.Errorf("after %q the file has %q, %v", refusal, now, err)
		}
	}
	wantError(t, b.WriteFile(dir), "is not a backup")
	wantError(t, b.WriteFile(filepath.Join(dir, "absent", "backup")), "cannot write the backup")
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the directory holds %v, %v", entries, err)
	}
}

func FuzzDecode(f *testing.F) {
	_, data := example(f, "first")
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := decodeBytes(data); err == nil && b.Image == nil {
			t.Error("no image and no error")
		}
	})
}
