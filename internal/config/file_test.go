package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestUntidyFilesReadAsCleanOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name, item := rapid.StringMatching(`[a-z][a-z.]{0,12}`), rapid.StringMatching(`[a-zé日0-9/${}][a-zé日0-9:=/${}]{0,8}`)
		blank := rapid.StringMatching(`[ \t]{0,2}`)
		eol := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "eol")
		want := map[string]string{}
		text := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "bom")
		for range rapid.IntRange(0, 5).Draw(t, "lines") {
			key, items := name.Draw(t, "name"), rapid.SliceOfN(item, 1, 3).Draw(t, "items")
			comma := rapid.SampledFrom([]string{",", ",\\" + eol + "   "}).Draw(t, "comma")
			want[key] = strings.Join(items, ",")
			text += blank.Draw(t, "indent") + key + rapid.SampledFrom([]string{"=", " = ", ": "}).Draw(t, "separator") +
				strings.Join(items, comma) + blank.Draw(t, "trailing") + eol +
				rapid.SampledFrom([]string{"", eol, "# caf\xe9" + eol}).Draw(t, "filler")
		}
		if rapid.Bool().Draw(t, "unterminated") {
			text = strings.TrimSuffix(text, eol)
		}
		got, err := ParseProperties([]byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%q: %v\n%s", text, err, diff)
		}
	})
}

func TestFinalBackslashIsDropped(t *testing.T) {
	if got, err := ParseProperties([]byte(`a=1\`)); err != nil || got["a"] != "1" {
		t.Errorf("got %q, %v", got, err)
	}
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesThatAreRefused(t *testing.T) {
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "absent"): "no such file or directory; give the path",
		t.TempDir():                          "is a directory",
		writeFile(t, "#"+strings.Repeat("x", maxFileBytes)): "larger than the limit of 1048576 bytes",
		writeFile(t, "\xff\xfea\x00=\x001\x00"):             "UTF-16",
		writeFile(t, "a=1\nlog.dirs=C:\\users\n"):           "Line 2",
		writeFile(t, brokerFile+"log.dirs=/donn\xe9es\n"):   "not UTF-8",
		writeFile(t, ""): "server.properties: process.roles is not set",
	} {
		_, err := Load(path, nil, RoleBroker)
		wantLine(t, path, err, want)
	}
}

func TestOverridesBeatTheFile(t *testing.T) {
	c, err := Load(writeFile(t, brokerFile), []string{"node.id=5", " broker.rack = a=b ", "node.id=6"}, RoleBroker)
	if err != nil || c.NodeID != 6 || c.Rack != "a=b" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, lines := range []string{"", asController, asCombined, securedFile, securedFile + withTokens, "listeners=PLAINTEXT://[::1]:1", "log.retention.hours=2147483647", "a\\\n\\u12", "=%s", "x\\n=\\n"} {
		f.Add(lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		given, err := ParseProperties([]byte(brokerFile + lines))
		var c *Config
		if err == nil {
			c, err = Parse(given, RoleAny)
		}
		if err != nil {
			wantLine(t, lines, err, "")
			return
		}
		if len(c.Listeners) == 0 || len(c.LogDirs) == 0 || len(c.ControllerAddresses()) == 0 || c.Topic(nil).SegmentAge <= 0 {
			t.Errorf("accepted %+v", c)
		}
		if strings.ContainsAny(strings.Join(c.Warnings, ""), "\r\n") {
			t.Errorf("a warning spans lines: %q", c.Warnings)
		}
	})
}
