package kafkapeer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// sandbox gives the test an empty cache and a PATH that holds only the given shell scripts.
func sandbox(t *testing.T, scripts map[string]string) (home string) {
	t.Helper()
	home = t.TempDir()
	bin := filepath.Join(home, "bin")
	if err := os.Mkdir(bin, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, body := range scripts {
		if err := os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+body+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin)
	t.Setenv("JAVA_HOME", "")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	return home
}

// fakeJava reports a version, and otherwise prints its arguments.
func fakeJava(version string) string {
	return `if [ "$1" = -version ]; then echo 'openjdk version "` + version + `" 2025-04-15' >&2; else echo "$@"; fi`
}

func TestFetchNamesWhatIsMissing(t *testing.T) {
	for name, tc := range map[string]struct {
		scripts map[string]string
		want    string
	}{
		"no Java":     {nil, "cannot find java; Apache Kafka 4.4.0 needs Java 17 or later"},
		"Java 8":      {map[string]string{"java": fakeJava("1.8.0_402")}, "is Java 1.8.0_402; Apache Kafka 4.4.0 needs Java 17"},
		"Java 11":     {map[string]string{"java": fakeJava("11.0.2")}, "is Java 11.0.2"},
		"no Maven":    {map[string]string{"java": fakeJava("25")}, "mvn is not on PATH"},
		"Maven fails": {map[string]string{"java": fakeJava("25"), "mvn": "echo no such artifact; exit 1"}, "no such artifact"},
	} {
		t.Run(name, func(t *testing.T) {
			sandbox(t, tc.scripts)
			for range 2 { // a failure must leave nothing that passes for a download
				if _, err := Fetch(t.Context()); err == nil || !strings.Contains(err.Error(), tc.want) {
					t.Errorf("Fetch: %v, want an error with %q", err, tc.want)
				}
			}
		})
	}
}

func TestSecondFetchNeedsOnlyJavaHome(t *testing.T) {
	home := sandbox(t, map[string]string{"java": fakeJava("21.0.1"), "mvn": "exit 0"})
	if _, err := Fetch(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", t.TempDir())
	t.Setenv("JAVA_HOME", home)
	kafka, err := Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if kafka.JavaVersion != "21.0.1" {
		t.Errorf("Java version %q, want 21.0.1", kafka.JavaVersion)
	}
}

func TestToolsGoByScriptName(t *testing.T) {
	sandbox(t, map[string]string{"java": fakeJava("17.0.15"), "mvn": "exit 0"})
	kafka, err := Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	output, err := kafka.Run(t.Context(), "kafka-topics", "--list")
	if err != nil || !strings.HasSuffix(output, " org.apache.kafka.tools.TopicCommand --list\n") {
		t.Errorf("kafka-topics ran %q, %v", output, err)
	}
	if _, err := kafka.Run(t.Context(), "kafka-topic"); err == nil || !strings.Contains(err.Error(), `no Kafka tool is named "kafka-topic"`) {
		t.Errorf("an unknown tool gave %v", err)
	}
}

func TestPomsNameTheirVersions(t *testing.T) {
	for version, pom := range map[string][]byte{Version: pom, connectVersion: connectPom} {
		if got, want := strings.Count(string(pom), "<version>"+version+"<"), strings.Count(string(pom), "<groupId>org.apache.kafka<"); got != want {
			t.Errorf("%d of Kafka's %d artifacts are at %s", got, want, version)
		}
	}
}

func TestCompileAddsToTheClassPath(t *testing.T) {
	home := sandbox(t, map[string]string{"java": fakeJava("17.0.15"), "mvn": "exit 0", "javac": `case "$*" in *Bad.java) echo "Bad.java:1: error"; exit 1; esac`})
	kafka, err := Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	classes := filepath.Join(home, "classes")
	if _, err := kafka.Compile(t.Context(), classes, "Bad.java"); err == nil || !strings.Contains(err.Error(), "Bad.java:1: error") {
		t.Errorf("a bad source gave %v", err)
	}
	compiled, err := kafka.Compile(t.Context(), classes, "Good.java")
	if err != nil {
		t.Fatal(err)
	}
	if output, err := compiled.Program(t.Context(), "Good", "x").Output(); err != nil || !strings.HasSuffix(string(output), "*:"+classes+" Good x\n") {
		t.Errorf("Good ran %q, %v", output, err)
	}
}
