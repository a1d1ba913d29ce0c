package consumers

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

const (
	// exitOnTerm is the status of a Java program that SIGTERM has ended in good order.
	exitOnTerm = 128 + int(syscall.SIGTERM)
	// shownBytes is how much of a member's log a failed test shows.
	shownBytes = 6 << 10
)

// Member is one run of a client.
type Member struct {
	group    *Group
	protocol Protocol
	life     *Life // Under the group's lock, but for its name.
	cmd      *exec.Cmd
	done     chan struct{}
	log      bytes.Buffer // Not to be read before done is closed, and likewise:
	garbled  error
}

// Join starts a member, whose name is its client ID. It does not wait for it to join.
func (g *Group) Join(client Client, name string) *Member {
	g.t.Helper()
	m := &Member{group: g, protocol: client.Protocol, done: make(chan struct{})}
	m.cmd = client.Command(g.t, Seat{Bootstrap: g.cluster.Bootstrap(), Group: groupID, Topic: topic, ClientID: name, Session: g.session})
	m.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	m.cmd.Stderr = &m.log
	output, err := m.cmd.StdoutPipe()
	g.must(err)

	g.mu.Lock()
	m.life = &Life{Name: name, DropsLast: client.DropsLast, Floor: g.fetched}
	g.history.Lives = append(g.history.Lives, m.life)
	g.mu.Unlock()

	g.must(m.cmd.Start())
	go func() {
		m.follow(output, client.Parse)
		_ = m.cmd.Wait() // Leave looks at the status.
		close(m.done)
	}()
	g.t.Cleanup(m.finish)
	g.members = append(g.members, m)
	return m
}

func (m *Member) follow(output io.Reader, parse func(string) (Report, error)) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return // A line that a kill cut short does not count.
		}
		report, err := parse(strings.TrimSuffix(line, "\n"))
		if err != nil {
			m.garbled = fmt.Errorf("%s printed %q: %w", m.life.Name, line, err)
			continue
		}
		m.note(report)
	}
}

func (m *Member) note(r Report) {
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	m.life.Reads = append(m.life.Reads, r.Reads...)
	m.life.Commits = append(m.life.Commits, r.Commits...)
	m.life.Rebalances += r.Rebalances
	for _, c := range r.Commits {
		g.acknowledged[c.Partition] = max(g.acknowledged[c.Partition], c.Offset)
	}
}

// Rebalances returns how often the member has been told of a change in its assignment.
func (m *Member) Rebalances() int {
	m.group.mu.Lock()
	defer m.group.mu.Unlock()
	return m.life.Rebalances
}

// Leave sends SIGTERM, and requires that the member ends in good order.
func (m *Member) Leave() {
	m.group.t.Helper()
	m.end(syscall.SIGTERM)
	if status := m.cmd.ProcessState.ExitCode(); status != 0 && status != exitOnTerm {
		m.group.t.Fatalf("%s left with %v", m.life.Name, m.cmd.ProcessState)
	}
}

// Kill sends SIGKILL, and waits until the member is gone.
func (m *Member) Kill() {
	m.group.t.Helper()
	m.end(syscall.SIGKILL)
}

func (m *Member) end(sig syscall.Signal) {
	g := m.group
	g.t.Helper()
	m.wantRunning()
	g.must(m.cmd.Process.Signal(sig))
	select {
	case <-m.done:
	case <-time.After(rig.Patience):
		g.t.Fatalf("%s did not end", m.life.Name)
	}
	g.members = slices.DeleteFunc(g.members, func(other *Member) bool { return other == m })
}

func (m *Member) wantRunning() {
	m.group.t.Helper()
	select {
	case <-m.done:
		m.group.t.Fatalf("%s gave up, with %v", m.life.Name, m.cmd.ProcessState)
	default:
	}
}

func (m *Member) finish() {
	_ = m.cmd.Process.Kill() // It may have ended.
	<-m.done
	t, log := m.group.t, m.log.Bytes()
	if m.garbled != nil {
		t.Error(m.garbled)
	}
	if t.Failed() {
		t.Logf("the end of the log of member %s:\n%s", m.life.Name, log[max(0, len(log)-shownBytes):])
	}
}
