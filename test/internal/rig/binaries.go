// Package rig runs Kontiki's real binaries for tests.
//
// A package that uses it calls Main from its TestMain. The methods of a Cluster
// end the test when they fail, so they belong on the test's own goroutine.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because it is only there to turn a hang into a message.
const Patience = 90 * time.Second

var binDir string

// Main runs a package's tests and then removes the binaries that they built.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "kontiki-bin-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	// A binary with the race detector would otherwise linger for a second at every exit.
	if err = os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE")); err != nil {
		panic(err)
	}
	m.Run()
}

// Binary returns the path of kbroker, kcontroller or kctl. The first call builds
// all three, with the race detector if the test has it.
func Binary(t testing.TB, name string) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binDir, name)
}

var build = sync.OnceValue(func() error {
	if binDir == "" {
		return errors.New("the package's TestMain must call rig.Main")
	}
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("finding the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	if err := dependOnSources(root); err != nil {
		return err
	}
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", racing()), "-o", binDir+"/", "./cmd/...")
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the binaries: %w\n%s", err, output)
	}
	return nil
})

// dependOnSources lists the module's directories. Go's test cache notes what a test
// reads, and would otherwise report an old pass after the binaries' sources changed.
func dependOnSources(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata") {
			return fs.SkipDir
		}
		return nil // What cannot be listed cannot be compiled either.
	})
}

func racing() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run runs one of the binaries to its end. Only a hang or a failure to start ends the test.
func Run(t testing.TB, name string, args ...string) Result {
	t.Helper()
	program := Binary(t, name)
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s %q did not run to its end: %v\n%s%s", name, args, err, &stdout, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Eventually calls check until it returns nil, and ends the test with its last error after Patience.
// It is for states of another process, which give no event to wait on.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", Patience, what, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
