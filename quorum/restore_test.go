package quorum

import (
	"errors"
	"testing"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const restoredGeneration = 1_800_000_000

func (c *cluster) stageGeneration(id int32) {
	c.t.Helper()
	dirs, err := datadir.Open(c.config(id), config.RoleController)
	check(c.t, err)
	check(c.t, errors.Join(dirs.Join(metadata.Generation{Number: restoredGeneration}), dirs.Close()))
}

func TestRestoredStandaloneTakesInEmptyControllersButNoSurvivor(t *testing.T) {
	c := startStandalone(t, 3, nil)
	c.awaitNoLag(2)
	c.kill(101, 102, 103)
	c.reformat(101, datadir.Founding{Standalone: true})
	c.stageGeneration(101)
	c.reformat(102, datadir.Founding{Join: true})
	c.start(101, 102, 103)
	c.awaitLog("is of generation")
	c.awaitMembers([]int32{101}, []int32{102})
	c.awaitLog("controller 102: starting again as a controller of a restored quorum")
	c.changeVoters(wire.VoterChange{Node: 102})
	wantEqual(t, "the voters", len(c.describe().CurrentVoters), 2)
}

func TestControllerThatJoinsAGenerationHangsUpOnBrokersOfTheLast(t *testing.T) {
	c := newCluster(t, 2, nil)
	c.stageGeneration(102)

	// The restore was forgotten on 101, which a broker finds first.
	c.start(101)
	conn, err := peer.Dialer{Timeout: patience}.Dial(c.ctx, c.nodes[101].Address)
	check(t, err)
	defer conn.Close()
	compare := func(to peer.Doer) (restore.Standing, error) {
		return peer.Ask(c.ctx, to, restore.CompareGenerations, restore.Membership{ClusterID: clusterID})
	}
	standing, err := compare(conn)
	check(t, err)
	wantEqual(t, "the generation of a blank controller", standing.Generation, 0)

	c.start(102)
	c.await("the broker's connection to end", func() bool { _, err := compare(conn); return err != nil })
	wantEqual(t, "the voters", len(c.describe().CurrentVoters), 2)
	anew := c.direct(101)
	c.await("101 to answer again", func() bool { standing, err = compare(anew); return err == nil })
	wantEqual(t, "the generation on a new connection", standing.Generation, restoredGeneration)
}
