package consumers

import (
	"os"
	"slices"
	"syscall"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// exitOnTerm is the status of a Java program that SIGTERM has ended in good order.
const exitOnTerm = 128 + int(syscall.SIGTERM)

// Member is one run of a client.
type Member struct {
	group    *Group
	protocol Protocol
	life     *Life // Under the group's lock, but for its name.
	child    *rig.Child
}

// Join starts a member, whose name is its client ID. It does not wait for it to join.
func (g *Group) Join(client Client, name string) *Member {
	g.t.Helper()
	m := &Member{group: g, protocol: client.Protocol}
	cmd := client.Command(g.t, Seat{Bootstrap: g.cluster.Bootstrap(), Group: groupID, Topic: topic, ClientID: name, Session: g.session})

	g.mu.Lock()
	m.life = &Life{Name: name, DropsLast: client.DropsLast, Floor: g.fetched}
	g.history.Lives = append(g.history.Lives, m.life)
	g.mu.Unlock()

	m.child = rig.StartChild(g.t, "member "+name, cmd, func(line string) error {
		report, err := client.Parse(line)
		if err == nil {
			m.note(report)
		}
		return err
	})
	g.members = append(g.members, m)
	return m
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
	if state := m.end(syscall.SIGTERM); state.ExitCode() != 0 && state.ExitCode() != exitOnTerm {
		m.group.t.Fatalf("%s left with %v", m.life.Name, state)
	}
}

// kill sends SIGKILL, and waits until the member is gone.
func (m *Member) kill() {
	m.group.t.Helper()
	m.end(syscall.SIGKILL)
}

func (m *Member) end(sig syscall.Signal) *os.ProcessState {
	g := m.group
	g.t.Helper()
	g.members = slices.DeleteFunc(g.members, func(other *Member) bool { return other == m })
	return m.child.End(sig)
}
