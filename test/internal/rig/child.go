package rig

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Child is a run of a client's program, which reports in lines on its standard output.
type Child struct {
	t       testing.TB
	name    string
	cmd     *exec.Cmd
	done    chan struct{}
	log     bytes.Buffer // Not to be read before done is closed, and likewise:
	garbled error
}

// StartChild runs cmd until the test ends. One goroutine calls hear for each line, and an error
// from it fails the test. A test that fails shows the end of the program's standard error.
func StartChild(t testing.TB, name string, cmd *exec.Cmd, hear func(line string) error) *Child {
	t.Helper()
	c := &Child{t: t, name: name, cmd: cmd, done: make(chan struct{})}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stderr = &c.log
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatalf("starting %s: %v", name, err)
	}
	go func() {
		defer close(c.done)
		lines := bufio.NewReader(output)
		// A line that a kill cut short does not count.
		for line, err := lines.ReadString('\n'); err == nil; line, err = lines.ReadString('\n') {
			if err := hear(strings.TrimSuffix(line, "\n")); err != nil {
				c.garbled = fmt.Errorf("%s printed %q: %w", name, line, err)
			}
		}
		_ = cmd.Wait() // End returns the status.
	}()
	t.Cleanup(c.finish)
	return c
}

// WantRunning ends the test if the program has ended.
func (c *Child) WantRunning() {
	c.t.Helper()
	if isClosed(c.done) {
		c.t.Fatalf("%s gave up, with %v", c.name, c.cmd.ProcessState)
	}
}

// Signal requires that the program is running.
func (c *Child) Signal(sig syscall.Signal) {
	c.t.Helper()
	c.WantRunning()
	if err := c.cmd.Process.Signal(sig); err != nil {
		c.t.Fatalf("signalling %s (%v): %v", c.name, sig, err)
	}
}

// End is Signal, and then waits until the program has ended and all its lines are heard.
func (c *Child) End(sig syscall.Signal) *os.ProcessState {
	c.t.Helper()
	c.Signal(sig)
	select {
	case <-c.done:
	case <-time.After(Patience):
		c.t.Fatalf("%s did not end", c.name)
	}
	return c.cmd.ProcessState
}

func (c *Child) finish() {
	_ = c.cmd.Process.Kill() // It may have ended.
	<-c.done
	if c.garbled != nil {
		c.t.Error(c.garbled)
	}
	if c.t.Failed() {
		showLog(c.t, c.name, c.log.String())
	}
}

// Self returns a command that runs the test binary again, with a role in an environment variable.
func Self(t testing.TB, variable string, role any) *exec.Cmd {
	t.Helper()
	text, err := json.Marshal(role)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), variable+"="+string(text))
	return cmd
}

// Role returns what Self gave this process in the variable, if anything.
func Role[T any](variable string) (role T, ok bool) {
	text, ok := os.LookupEnv(variable)
	if ok {
		if err := json.Unmarshal([]byte(text), &role); err != nil {
			log.Fatal(err)
		}
	}
	return role, ok
}
