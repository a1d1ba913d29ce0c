package devcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// Process is a running or finished node. Its methods are safe for concurrent use.
type Process struct {
	Node Node

	cmd  *exec.Cmd
	done chan struct{}
	err  error // Set before done is closed.
}

// StartProcess runs argv and appends its output to n.LogFile. The process is killed
// if this one dies. It has its own process group, so that Ctrl-C reaches only the
// caller, which can then stop the nodes in order.
func StartProcess(n Node, argv []string) (*Process, error) {
	log, err := os.OpenFile(n.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("starting %v: %w", n, err)
	}
	defer log.Close()
	p := &Process{Node: n, cmd: exec.Command(argv[0], argv[1:]...), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	started := make(chan error)
	go p.run(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %v: %w", n, err)
	}
	return p, nil
}

func (p *Process) run(started chan<- error) {
	// Pdeathsig fires when the thread that forked ends, so that thread is kept for the child's life.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := p.cmd.Start()
	started <- err
	if err == nil {
		p.err = p.cmd.Wait()
		close(p.done)
	}
}

// Pid returns the process ID.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig. It returns os.ErrProcessDone if the process has ended.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end. It returns nil for exit status 0, and otherwise an *exec.ExitError.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Stop sends SIGTERM, wakes the process if it is frozen, and returns what Wait returns.
// If ctx ends first, it kills the process and says so.
func (p *Process) Stop(ctx context.Context) error {
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		if err := p.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("stopping %v: %w", p.Node, err)
		}
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("%v did not stop in time and was killed: %w", p.Node, context.Cause(ctx))
	}
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // For our own child, this fails only if it has already ended.
	<-p.done
}
