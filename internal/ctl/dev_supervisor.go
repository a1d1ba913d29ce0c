package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

const (
	// slowStart is when kctl dev says where to look. It sets no limit, since recovery takes as long as it takes.
	slowStart = 10 * time.Second
	// stopLimit is well past a node's own kontiki.shutdown.timeout.ms.
	stopLimit = time.Minute
)

// supervisor runs the processes of a laid-out cluster, from one goroutine.
type supervisor struct {
	layout    devcluster.Layout
	clusterID string
	programs  map[string]string
	console   devConsole
	out       io.Writer

	running []*devcluster.Process
	exits   chan *devcluster.Process
}

func (s *supervisor) run(ctx context.Context) error {
	err := s.start(ctx)
	if err != nil {
		_ = s.stop() // A node that has barely started dies of the signal, which is no news.
		if errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	consoleLine, stopConsole := s.console.start(ctx, s.layout, s.out)
	s.greet(consoleLine)
	err = s.watch(ctx)
	if stopConsole(); err != nil {
		return err
	}
	fmt.Fprintln(s.out, "\nStopping.")
	if err := s.stop(); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "Stopped. The data stays in %s.\n", s.layout.Dir)
	return nil
}

// start returns once every node serves, or one has failed.
func (s *supervisor) start(ctx context.Context) error {
	nodes := s.layout.Nodes()
	s.exits = make(chan *devcluster.Process, len(nodes))
	for _, n := range nodes {
		p, err := devcluster.StartProcess(n, []string{s.programs[n.Program()], n.ConfigFile})
		if err != nil {
			return err
		}
		s.running = append(s.running, p)
		go func() {
			<-p.Done()
			s.exits <- p
		}()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ready := make(chan error, 1)
	go func() { ready <- s.awaitReady(ctx) }()
	slow := time.After(slowStart)
	for {
		select {
		case err := <-ready:
			return err
		case p := <-s.exits:
			return fmt.Errorf("%v did not start: %s", p.Node, exitCause(p))
		case <-slow:
			fmt.Fprintf(s.out, "Still starting. The nodes' logs are %s/*/server.log.\n", s.layout.Dir)
		}
	}
}

func (s *supervisor) awaitReady(ctx context.Context) error {
	for _, n := range s.layout.Nodes() {
		// Another cluster may hold the port; then our node is about to exit and say so.
		for {
			state, err := voterStatus(ctx, n.Address)
			if err == nil && state.ClusterID == s.clusterID && state.NodeID == n.ID {
				break
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(10 * time.Millisecond):
			}
		}
	}
	return devcluster.AwaitBrokers(ctx, s.layout.Bootstrap(), s.layout.Brokers)
}

func (s *supervisor) greet(consoleLine string) {
	rows := table{{"NODE", "ADDRESS", "PID", "LOG"}}
	for _, p := range s.running {
		rows = append(rows, []any{p.Node, p.Node.Address, p.Pid(), p.Node.LogFile})
	}
	_ = rows.write(s.out) // The cluster is of use even if nobody reads this.

	kctl, address, flag := shellWord(os.Args[0]), s.layout.Bootstrap()[0], ""
	if address != defaultBroker {
		flag = " --bootstrap-server " + shellWord(address)
	}
	fmt.Fprintf(s.out, `
Kontiki is ready. Bootstrap address: %[2]s
%[4]s
Try, in another terminal:
  echo hello | %[1]s produce greetings%[3]s
  %[1]s consume greetings --to-end%[3]s

Ctrl-C stops the cluster.
`, kctl, address, flag, consoleLine)
}

// watch reports each node that exits, until ctx ends or none is left.
func (s *supervisor) watch(ctx context.Context) error {
	for len(s.running) > 0 {
		select {
		case <-ctx.Done():
			return nil
		case p := <-s.exits:
			named := s.firstBroker()
			s.running = slices.DeleteFunc(s.running, func(other *devcluster.Process) bool { return other == p })
			fmt.Fprintf(s.out, "\n%v exited: %s\nTo start it again: %s %s\n",
				p.Node, printable(exitCause(p)), shellWord(s.programs[p.Node.Program()]), shellWord(p.Node.ConfigFile))
			if next := s.firstBroker(); p == named && next != nil {
				fmt.Fprintf(s.out, "Until then %s does not answer; give kctl --bootstrap-server %s\n", p.Node.Address, shellWord(next.Node.Address))
			}
		}
	}
	return fmt.Errorf("every node has exited; their logs are %s/*/server.log", s.layout.Dir)
}

// firstBroker is the running one whose address the user was last given, or nil.
func (s *supervisor) firstBroker() *devcluster.Process {
	for _, p := range s.running {
		if p.Node.Role == config.RoleBroker {
			return p
		}
	}
	return nil
}

// stop ends the brokers first, since they need the quorum to stop cleanly.
func (s *supervisor) stop() error {
	failures := make([]error, len(s.running))
	for _, role := range []config.Role{config.RoleBroker, config.RoleController} {
		ctx, cancel := context.WithTimeout(context.Background(), stopLimit)
		var stopping sync.WaitGroup
		for i, p := range s.running {
			if p.Node.Role != role {
				continue
			}
			stopping.Go(func() {
				if err := p.Stop(ctx); err != nil {
					failures[i] = fmt.Errorf("%v did not stop cleanly (%w); see %s", p.Node, err, p.Node.LogFile)
				}
			})
		}
		stopping.Wait()
		cancel()
	}
	return errors.Join(failures...)
}

// exitCause words the end of p. A node that fails says why in its last line.
func exitCause(p *devcluster.Process) string {
	err := p.Wait()
	if err == nil {
		return "it was asked to stop"
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		if log, err := os.ReadFile(p.Node.LogFile); err == nil {
			text := strings.TrimSpace(string(log))
			return text[strings.LastIndexByte(text, '\n')+1:]
		}
	}
	return fmt.Sprintf("%v (its log is %s)", err, p.Node.LogFile)
}

var plainWord = regexp.MustCompile(`^[\w./:@%+=,-]+$`)

// shellWord quotes text for a command that the user may paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
