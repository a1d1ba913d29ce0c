package ctl

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/kontiki-log/kontiki/internal/devcluster"
)

func TestWithoutACluster(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/offline", nil)
}

// runScripts gives the scripts vars, and two addresses of the test's own:
// $REFUSING, where nothing listens, and $SILENT, which accepts and never answers.
func runScripts(t *testing.T, dir string, vars []string) {
	host, release, err := devcluster.ReserveHost()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	silent, err := net.Listen("tcp", hostPort(host, 0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { silent.Close() })
	vars = append(vars, "HOST="+host, "REFUSING="+hostPort(host, 21000), "SILENT="+silent.Addr().String())

	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, vars...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"kctl": scriptKctl, "repeat": scriptRepeat},
	})
}

// scriptKctl runs kctl in this process, with a final "< FILE" as its input. It
// holds every failure to one line on standard error, and a success to status 0.
func scriptKctl(ts *testscript.TestScript, wantFailure bool, args []string) {
	input := ""
	if n := len(args); n >= 2 && args[n-2] == "<" {
		input, args = ts.ReadFile(args[n-1]), args[:n-2]
	}
	var stderr strings.Builder
	status := Main(context.Background(), append([]string{}, args...), strings.NewReader(input), ts.Stdout(), &stderr)
	fmt.Fprint(ts.Stderr(), stderr.String())
	if failed := status != 0; failed != wantFailure {
		ts.Fatalf("exit status %d", status)
	}
	if _, message, _ := strings.Cut(stderr.String(), "kctl: "); wantFailure && strings.Count(message, "\n") != 1 {
		ts.Fatalf("the error is not one line")
	}
}

// scriptRepeat is "repeat FILE N TEXT [END]", where TEXT and END may have Go's escapes.
func scriptRepeat(ts *testscript.TestScript, _ bool, args []string) {
	n, countErr := strconv.Atoi(args[1])
	text, textErr := strconv.Unquote(`"` + args[2] + `"`)
	end, endErr := strconv.Unquote(`"` + strings.Join(args[3:], "") + `"`)
	ts.Check(errors.Join(countErr, textErr, endErr))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Repeat(text, n)+end), 0o644))
}
