package bank

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"syscall"
)

// shownBytes is how much of a process's log a failed test shows.
const shownBytes = 8 << 10

// process is a run of one of a client's programs.
type process struct {
	name    string
	cmd     *exec.Cmd
	input   io.Writer
	done    chan struct{}
	log     bytes.Buffer // Not to be read before done is closed, and likewise:
	garbled error
}

// start runs cmd as p, and calls hear under the lock for each line that it prints.
func (b *Bank) start(p *process, cmd *exec.Cmd, hear func(line string) error) {
	b.t.Helper()
	p.cmd, p.done = cmd, make(chan struct{})
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Stderr = &p.log
	output, err := cmd.StdoutPipe()
	b.must(err)
	p.input, err = cmd.StdinPipe()
	b.must(err)
	b.must(cmd.Start())
	go func() {
		defer close(p.done)
		lines := bufio.NewReader(output)
		// A line that a kill cut short does not count.
		for line, err := lines.ReadString('\n'); err == nil; line, err = lines.ReadString('\n') {
			b.mu.Lock()
			if err := hear(strings.TrimSuffix(line, "\n")); err != nil {
				p.garbled = fmt.Errorf("%s printed %q: %w", p.name, line, err)
			}
			b.mu.Unlock()
		}
		_ = cmd.Wait() // Only a kill should end it.
	}()
	b.t.Cleanup(func() {
		p.kill()
		if p.garbled != nil {
			b.t.Error(p.garbled)
		}
		if log := p.log.Bytes(); b.t.Failed() {
			b.t.Logf("the end of the log of %s:\n%s", p.name, log[max(0, len(log)-shownBytes):])
		}
	})
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // It may have ended.
	<-p.done
}

func (b *Bank) wantRunning(p *process) {
	b.t.Helper()
	select {
	case <-p.done:
		b.t.Fatalf("%s gave up, with %v", p.name, p.cmd.ProcessState)
	default:
	}
}
