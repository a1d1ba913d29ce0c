//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kontiki-log/kontiki/internal/devcluster"
	"github.com/kontiki-log/kontiki/internal/kafkapeer"
	"github.com/kontiki-log/kontiki/test/internal/kctldev"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// toolLimit turns a tool that hangs into a failure.
const toolLimit = 3 * time.Minute

var codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"} // In the order of their numbers.

func TestMain(m *testing.M) { rig.Main(m) }

var fetchKafka = sync.OnceValues(func() (*kafkapeer.Kafka, error) { return kafkapeer.Fetch(context.Background()) })

func apacheKafka(t testing.TB) *kafkapeer.Kafka {
	t.Helper()
	kafka, err := fetchKafka()
	if err != nil {
		t.Fatal(err)
	}
	return kafka
}

// tempFile returns the path of a new file that holds text.
func tempFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// cluster is a running kctl dev, and the clients to point at it.
type cluster struct {
	devcluster.Layout
	t      *testing.T
	dev    *kctldev.Run
	broker string
}

func start(t *testing.T, flags ...string) *cluster {
	t.Helper()
	t.Parallel()
	layout := kctldev.NewLayout(t)
	return &cluster{Layout: layout, t: t, dev: kctldev.Start(t, layout, flags...), broker: layout.Bootstrap()[0]}
}

// run returns what a program printed, and ends the test if it fails.
func (c *cluster) run(input string, command func(context.Context) *exec.Cmd) (stdout, stderr string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), toolLimit)
	defer cancel()
	var out, remarks strings.Builder
	cmd := command(ctx)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &out, &remarks
	if err := cmd.Run(); err != nil {
		c.t.Fatalf("%.2000s: %v\n%s%s", cmd, err, &out, &remarks)
	}
	return out.String(), remarks.String()
}

// tool runs one of Kafka's tools, which must log no warning or error.
func (c *cluster) tool(input, script string, args ...string) (stdout, stderr string) {
	c.t.Helper()
	kafka := apacheKafka(c.t)
	stdout, stderr = c.run(input, func(ctx context.Context) *exec.Cmd { return kafka.Command(ctx, script, args...) })
	if regexp.MustCompile(`\] (WARN|ERROR) |Exception`).MatchString(stdout + stderr) {
		c.t.Errorf("%s %q complained:\n%.2000s%s", script, args, stdout, stderr)
	}
	return stdout, stderr
}

// kafka runs a command line of one of Kafka's tools, against the first broker.
func (c *cluster) kafka(line, input string) string {
	c.t.Helper()
	words := strings.Fields(line)
	stdout, _ := c.tool(input, words[0], append([]string{"--bootstrap-server", c.broker}, words[1:]...)...)
	return stdout
}

// refusal is like kafka for a command that may fail. It returns all that the tool printed.
func (c *cluster) refusal(line string) string {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), toolLimit)
	defer cancel()
	words := strings.Fields(line)
	// Some tools exit with 0 after a refusal, so only the text tells.
	output, err := apacheKafka(c.t).Command(ctx, words[0], append(words[1:], "--bootstrap-server", c.broker)...).CombinedOutput()
	if ctx.Err() != nil {
		c.t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) kctl(line, input string) string {
	c.t.Helper()
	stdout, _ := c.run(input, func(ctx context.Context) *exec.Cmd {
		return exec.CommandContext(ctx, rig.Binary(c.t, "kctl"), append(strings.Fields(line), "--bootstrap-server", c.broker)...)
	})
	return stdout
}

func (c *cluster) kcat(line, input string) string {
	c.t.Helper()
	stdout, stderr := c.run(input, func(ctx context.Context) *exec.Cmd {
		// Without -F, kcat would take settings from the home directory.
		return exec.CommandContext(ctx, "kcat", append([]string{"-F", "/dev/null", "-q", "-b", c.broker}, strings.Fields(line)...)...)
	})
	if strings.TrimPrefix(stderr, "% Reading configuration from file /dev/null\n") != "" {
		c.t.Errorf("kcat %s complained:\n%s", line, stderr)
	}
	return stdout
}

func (c *cluster) wantEqual(got, want any) {
	c.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		c.t.Errorf("-want +got:\n%s", diff)
	}
}

// wantMatches requires n matches of pattern, in which ^ and $ are a line's ends.
func (c *cluster) wantMatches(text string, n int, pattern string) [][]string {
	c.t.Helper()
	matches := regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1)
	if len(matches) != n {
		c.t.Fatalf("want %d matches of %q, got %d in:\n%.4000s", n, pattern, len(matches), text)
	}
	return matches
}

// keyedLines returns n distinct lines of the form key:value, which compress well.
func keyedLines(prefix string, n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "%s-%d:%s é %d\n", prefix, i, strings.Repeat("balsa ", 40), i)
	}
	return lines.String()
}
