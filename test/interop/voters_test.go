//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestKafkaAddsAndRemovesControllers(t *testing.T) {
	t.Parallel()
	nodes := rig.Start(t, rig.Options{Brokers: 1})
	c := &cluster{Layout: nodes.Layout, t: t, broker: nodes.Bootstrap()[0]}
	type replica struct {
		ID          int32
		DirectoryID string
	}
	var quorum struct {
		LeaderID          int32
		Voters, Observers []replica
	}
	describe := func() {
		c.must(json.Unmarshal([]byte(c.kctl("quorum describe --status --json --timeout 1m", "")), &quorum))
	}
	tool := func(format string, args ...any) string {
		stdout, _ := c.tool("", "kafka-metadata-quorum", strings.Fields(fmt.Sprintf(format, args...))...)
		describe()
		return stdout
	}
	describe()
	leader := quorum.Voters[slices.IndexFunc(quorum.Voters, func(v replica) bool { return v.ID == quorum.LeaderID })]
	node := nodes.Node(leader.ID)

	const remove = "remove-controller --controller-id %d --controller-directory-id=%s"
	c.wantMatches(tool("--bootstrap-controller %s "+remove, node.Address, leader.ID, leader.DirectoryID), 1, "^Removed +KRaft controller")
	c.wantEqual([]bool{slices.Contains(quorum.Voters, leader), slices.Contains(quorum.Observers, leader)}, []bool{false, true})

	c.wantMatches(tool("--bootstrap-server %s --command-config %s add-controller", c.broker, node.ConfigFile), 1, "^Added controller .*"+leader.DirectoryID)
	c.wantEqual(slices.Contains(quorum.Voters, leader), true)

	nodes.Stop(leader.ID)
	c.wantMatches(tool("--bootstrap-server %s "+remove+" --unregister", c.broker, leader.ID, leader.DirectoryID), 1, "(?i)^unregistered")
	c.wantEqual(slices.Contains(slices.Concat(quorum.Voters, quorum.Observers), leader), false)
}
