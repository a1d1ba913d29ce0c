package logstore

import (
	"encoding/hex"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// TestFormatsAreGolden pins every byte of a log directory after a clean shutdown.
func TestFormatsAreGolden(t *testing.T) {
	c := smallSegments()
	c.SegmentBytes, c.IndexIntervalBytes = 210, 100
	r := newRig(t, c)
	for i := range int32(4) {
		b := batch.Build(batch.BuildOptions{ProducerID: 9, BaseSequence: i}, batch.Record{Timestamp: 1000 + int64(i), Value: []byte("v")})
		appendBatch(t, r.log, b, metadata.LeaderEpoch(i/2))
	}
	for i := range int32(2) {
		o := batch.BuildOptions{Transactional: true, ProducerID: 10 + int64(i)}
		appendBatch(t, r.log, batch.Build(o, batch.Record{Timestamp: 1004 + int64(i), Value: []byte("t")}), 1)
	}
	_, err := r.log.AppendMarker(batch.Marker{ProducerID: 10, ProducerEpoch: 1, CoordinatorEpoch: 5}, 2, 1, time.UnixMilli(1006))
	ok(t, err)
	r.log.SetHighWatermark(3)
	ok(t, r.log.AdvanceStart(1))
	ok(t, r.store.Close(cleanEpoch))

	var got strings.Builder
	files := os.DirFS(r.disk.Dir())
	ok(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		fmt.Fprintf(&got, "== %s\n%s", path, hex.Dump(data))
		return err
	}))
	const golden = "testdata/directory.txt"
	if *update {
		ok(t, os.WriteFile(golden, []byte(got.String()), 0o644))
	}
	want, err := os.ReadFile(golden)
	ok(t, err)
	if diff := cmp.Diff(string(want), got.String()); diff != "" {
		t.Errorf("the files have changed (-want +got):\n%s", diff)
	}
}
