package datadir

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kontiki-log/kontiki/metadata"
)

var golden = Identity{"MkU3OEVBNTcwNTJENDM2Qg", 1, metadata.UUID{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}}

func TestGoldenBytes(t *testing.T) {
	want, err := os.ReadFile("testdata/meta.properties")
	must(t, err)
	if got := golden.encode(); string(got) != string(want) {
		t.Errorf("got\n%s", got)
	}
	untidy := "\ufeff#\r\n#Fri Dec 25 2026\r\nextra=1\r\n" + strings.ReplaceAll(string(want), "\n", " \r\n")
	for _, text := range []string{string(want), untidy} {
		if got, err := decodeIdentity([]byte(text)); got != golden {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for length := range len(want) - 1 {
		if got, err := decodeIdentity(want[:length]); err == nil {
			t.Errorf("the first %d bytes were read as %v", length, got)
		}
	}
	for _, damage := range []string{"node.id=-1", "node.id=2147483648", "directory.id=x", "cluster.id=", "version=0"} {
		if got, err := decodeIdentity([]byte(string(want) + damage)); err == nil {
			t.Errorf("%s was read as %v", damage, got)
		}
	}
}

func TestAnyTextIsAClusterID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.StringMatching(`[!-~é日]([ -~é日😀]{0,30}[!-~])?`).Draw(t, "id")
		if err := checkClusterID(id); err != nil {
			t.Fatal(err)
		}
	})
}

func TestClusterIDs(t *testing.T) {
	for id, want := range map[string]string{"": "is empty", "a\x00": "is not text", "\xff": "is not text", strings.Repeat("x", 40000): "the limit is 32767"} {
		_, err := Format(node(t.TempDir(), 1, broker), id, false)
		wantLine(t, "Format", err, want)
	}
	cfg := node(t.TempDir(), 1, broker)
	mustFormat(t, cfg, "from a file\r")
	if got := mustOpen(t, cfg, broker).ClusterID; got != "from a file" {
		t.Errorf("got %q", got)
	}
}

func FuzzDecodeIdentity(f *testing.F) {
	f.Add(golden.encode())
	f.Add([]byte("version=1\ncluster.id=\\u00\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		id, err := decodeIdentity(data)
		if err != nil {
			wantLine(t, "decodeIdentity", err, "it")
		} else if id.ClusterID == "" || id.NodeID < 0 {
			t.Errorf("accepted %v", id)
		}
	})
}
